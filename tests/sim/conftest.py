import pytest

import cudrv.sim
from sim.raw import Cuda


@pytest.fixture
def cuda():
    """The driver that is present. On the simulator, a test must take each report that it causes."""
    with Cuda() as session:
        yield session
        if cudrv.sim.installed():
            cudrv.sim.clear_faults()
    if cudrv.sim.installed():
        assert cudrv.sim.take_reports() == []
