import pytest

import cudrv
from cudrv.fft.native import rows


@pytest.fixture
def own_kernels(monkeypatch):
    """Have the row kernel take arrays of any size."""
    monkeypatch.setattr(rows, "_LEAST_BYTES", 1)
    cudrv.fft.clear_cache()
    yield
    cudrv.fft.clear_cache()


@pytest.fixture(params=["cufft", "rows"])
def each_engine(request):
    if request.param == "rows":
        request.getfixturevalue("own_kernels")
    return request.param
