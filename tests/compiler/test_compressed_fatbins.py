"""Compressed fatbins, which nvcc makes for PTX, with -G and with -rdc, are read like any other."""

import pickle
import struct

import pytest

import cudrv
from cudrv.compiler.source.link_inputs import read_link_inputs
from cudrv.runtime import pickles
from support import TESTS


@pytest.fixture(params=["speed", "size"])
def image(request):
    return (TESTS / "stored" / f"counter_{request.param}.fatbin").read_bytes()


def test_kernels_and_variables_of_all_architectures_are_listed(image):
    module = cudrv.load(image)
    assert sorted(module.kernel_names) == ["advance", "only_new"]
    with pytest.raises(ValueError, match=r"it has (\w+, ){2}\w+\.") as refusal:
        module.variable("missing", "i4")
    assert all(name in str(refusal.value) for name in ("steps", " count", "old_count"))


@pytest.mark.hardware("the simulator runs no fatbin")
def test_pickle_carries_what_a_kernel_has_written(image):
    module = cudrv.load(image)
    module.kernel("advance")(threads=1)
    copied = pickle.loads(pickle.dumps(module))
    copied.kernel("advance")(threads=1)
    assert [each.variable("count", "i4").to_host()[0] for each in (module, copied)] == [5, 11]


def test_pickle_of_format_2_gets_the_variables_that_it_did_not_list(image):
    state = pickles._program_state(cudrv.load(image)._program)
    del state["variables"]
    state["binaries"]["loaded"]["variables"] = []
    assert "count" in [variable.name for variable in pickles.restore(2, "program", state).first.variables]


def test_damaged_or_huge_contents_are_refused(image):
    # The first member follows a header of 16 bytes. Its own gives the packed size at 16, and the unpacked one at 56.
    for offset, size, words in (
        (32, struct.pack("<I", 40), "cannot be unpacked"),
        (72, struct.pack("<Q", 2**40), "MiB"),
    ):
        with pytest.raises(ValueError, match=words):
            cudrv.load(image[:offset] + size + image[offset + len(size) :])


def test_lto_ir_goes_to_the_linker_as_it_is_and_cannot_be_loaded():
    image = (TESTS / "stored" / "counter_lto.fatbin").read_bytes()
    assert [(kind, data) for _, kind, data in read_link_inputs([image])] == [("fatbin", image)]
    with pytest.raises(ValueError, match=r"no cubin or PTX.*link="):
        cudrv.load(image)
