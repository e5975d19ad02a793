"""Arrays, modules and kernels on their way to other processes, and to later releases."""

import copy
import pickle
import threading

import numpy as np
import pytest

import cudrv
from cudrv import sim
from cudrv.kernels.loaded_module import LoadedModule
from cudrv.runtime import pickles
from support import KERNELS, SLOW_MS, TESTS, noise, python

VALUES = noise((4, 6), "f4")
STORED = TESTS / "stored"


def again(thing, protocol=pickle.DEFAULT_PROTOCOL):
    return pickle.loads(pickle.dumps(thing, protocol))


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("values", [VALUES, np.array(3 + 1j), np.zeros((0, 2), "?"), np.array([(1, 2.0)], "i2,f8")])
def test_array_keeps_its_values_shape_and_dtype(values, protocol):
    back = again(cudrv.to_device(values).T, protocol)
    assert (type(back), back.contiguous, back.readonly) == (cudrv.DeviceArray, True, False)
    np.testing.assert_array_equal(back.to_host(), values.T, strict=True)


def test_array_is_pickled_after_its_work_and_arrives_in_the_receivers_context(common, second_device):
    x, y = cudrv.to_device(VALUES), cudrv.zeros(VALUES.shape, "f4")
    common.kernel("slow_copy")(x, y, x.size, SLOW_MS, threads=x.size, stream=cudrv.Stream())
    stored = pickle.dumps(y)
    with second_device:
        back = pickle.loads(stored)
    assert back.context is second_device
    np.testing.assert_array_equal(back.to_host(), VALUES)


def test_array_travels_in_read_only_buffers_beside_the_pickle():
    buffers = []
    stored = pickle.dumps(cudrv.to_device(VALUES), 5, buffer_callback=buffers.append)
    back = pickle.loads(stored, buffers=[bytes(buffer) for buffer in buffers])
    assert (len(buffers), back.readonly) == (1, False)
    np.testing.assert_array_equal(back.to_host(), VALUES)


def test_read_only_arrays_and_mirrors_keep_their_kind():
    mirror = cudrv.Mirrored(0 * VALUES)
    cudrv.memcpy(mirror, cudrv.to_device(VALUES))
    table, back = again((cudrv.context().constant(VALUES), mirror))
    assert (table.readonly, type(back), back.location) == (True, cudrv.Mirrored, "host")
    np.testing.assert_array_equal(back.host(), VALUES)


def test_kernel_and_module_arrive_as_one_image_and_need_no_sources(tmp_path):
    (tmp_path / "step.cuh").write_text("#define STEP 3")
    (tmp_path / "a.cu").write_text(
        '#include "step.cuh"\n__device__ int v;\ntemplate <int K> __global__ void add() { v += K * STEP; }'
    )
    module = cudrv.compile_file(tmp_path / "a.cu", instances=["add<2>"])
    stored = pickle.dumps((module, module.kernel("add<2>")))
    (tmp_path / "step.cuh").unlink()
    back, kernel = pickle.loads(stored)
    kernel(threads=1)
    assert (back.name, back.kernel_names, back.image) == (module.name, ("add<2>",), module.image)
    assert (back.variable("v", "i4").to_host()[0], module.variable("v", "i4").to_host()[0]) == (6, 0)


@pytest.mark.simulator("it counts calls")
def test_worker_loads_a_kernel_once_however_often_it_arrives(common):
    stored, counter = pickle.dumps(cudrv.compile_file(KERNELS / "common.cu").kernel("increment")), cudrv.zeros(1, "i4")
    before = sim.calls()
    for _ in range(3):
        pickle.loads(stored)(counter, threads=1)
    assert ((sim.calls() - before)["cuModuleLoadData"], counter.to_host()[0]) == (1, 3)


def test_work_travels_to_spawned_workers_and_back(tmp_path):
    (tmp_path / "pool.py").write_text(f"""
import multiprocessing
import cudrv

def work(axpy, a, x):
    y = cudrv.zeros(4, "f4")
    axpy(a, x, y, 4, threads=4)
    return y

if __name__ == "__main__":
    axpy, x = cudrv.compile_file({str(KERNELS / "common.cu")!r}).kernel("axpy"), cudrv.full(4, 2, "f4")
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print([float(y.to_host()[3]) for y in pool.starmap(work, [(axpy, a, x) for a in range(4)])])
""")
    assert python(tmp_path / "pool.py").stdout.splitlines()[-1] == "[0.0, 2.0, 4.0, 6.0]"


def test_kernel_is_unpickled_with_no_gpu(common, tmp_path):
    (tmp_path / "axpy.pickle").write_bytes(pickle.dumps(common.kernel("axpy")))
    script = f"import pickle; print(pickle.load(open({str(tmp_path / 'axpy.pickle')!r}, 'rb')).signature)"
    output = python("-c", script, gpu=False, env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    assert output.strip() == "float, const float*, float*, int"


@pytest.mark.parametrize("version", range(2, pickles.VERSION + 1))
def test_stored_pickle_of_each_format_opens_whole(version):
    """Each file has these objects. The module is of `scale.cu` beside it, compiled for sm_80 and not fixed to that."""
    stored = pickle.loads((STORED / f"format{version}.pickle").read_bytes())
    array, module, kernel = stored["array"], stored["module"], stored["kernel"]
    assert (stored["table"].readonly, stored["table"].to_host().tolist()) == (True, [1, 2, 3])
    assert stored["mirror"].host().tolist() == [[True], [False]]
    assert (module.name, kernel.name, kernel.signature) == ("scale.cu", "scale<float>", "float*, Step")
    if version == 2:
        module.variable("offset", "f4").fill(1)
    kernel(array, np.array(2, "f4").tobytes(), grid=1, block=4)
    np.testing.assert_array_equal(array.to_host(), np.array([[1, 7], [13, 19]], "f4"), strict=True)
    # A linked kernel, by the macro that names it, and a loaded one with a declared signature.
    x = cudrv.zeros(2, "i4")
    module.kernel("NAME")(x, grid=1, block=1)
    stored["loaded"](x[1:], 9, grid=1, block=1)
    assert x.to_host().tolist() == [4, 9]


def test_pickle_from_a_later_release_says_so():
    with pytest.raises(pickle.UnpicklingError, match="needs a newer cudrv"):
        pickles.restore(pickles.VERSION + 1, "array", {})


def test_private_kernels_and_variables_open_on_another_card():
    source = """namespace { __device__ int seen; __global__ void hidden(int* p) { *p = ++seen; } }
static __global__ void local(int* p) { *p = 5; }"""
    module, out = cudrv.compile(source, arch="sm_80"), cudrv.zeros(1, "i4")
    # As if it had been compiled with no arch, on a card that is not this one.
    program = module._program
    program.fixed_arch, program.binaries = None, {"sm_80": program.first}
    module = pickle.loads(pickle.dumps(module))
    module.variable("seen", "i4").fill(6)
    for name, expected in (("hidden", 7), ("local", 5)):
        module.kernel(name)(out, grid=1, block=1)
        assert out.to_host()[0] == expected


COUNTING = """__constant__ int gain = 1;
__device__ int count, *place = &count;
__global__ void step(int* out) { *out = gain * ++*place; }"""


def step(kernel):
    out = cudrv.zeros(1, "i4")
    kernel(out, grid=1, block=1)
    return out.to_host()[0]


@pytest.mark.parametrize("duplicate", [again, copy.copy, copy.deepcopy, lambda kernel: again(again(kernel))])
def test_copy_starts_with_the_current_variables_and_shares_none(duplicate):
    module = cudrv.compile(COUNTING)
    module.variable("gain", "i4").fill(3)
    kernel = module.kernel("step")
    assert step(kernel) == 3
    first, second = duplicate(kernel), duplicate(kernel)
    assert [step(first), step(first), step(second), step(kernel), step(duplicate(first))] == [6, 9, 6, 6, 12]


def test_no_launch_comes_between_the_reads_of_two_variables(monkeypatch):
    module = cudrv.compile("__device__ int a, b; __global__ void k() { ++a; ++b; }")
    kernel, read, threads = module.kernel("k"), LoadedModule._read, []

    def launch_and_wait():
        kernel(grid=1, block=1, stream=(stream := cudrv.Stream()))
        stream.synchronize()

    def read_then_race(loaded, symbol):
        data = read(loaded, symbol)
        threads.append(threading.Thread(target=launch_and_wait))
        threads[-1].start()
        threads[-1].join(0.3)
        return data

    launch_and_wait()
    with monkeypatch.context() as patch:
        patch.setattr(LoadedModule, "_read", read_then_race)
        stored = pickle.dumps(module)
    for thread in threads:
        thread.join()
    copied = pickle.loads(stored)
    assert [each.variable(name).to_host()[0] for each in (copied, module) for name in "ab"] == [1, 1, 3, 3]


def test_kernels_in_one_pickle_share_their_modules_variables():
    module = cudrv.compile(COUNTING)
    module, kernel = again((module, module.kernel("step")))
    module.variable("gain", "i4").fill(5)
    assert step(kernel) == 5


@pytest.mark.parametrize("where", ["in an array", "before a variable", "packed"])
def test_variable_that_was_given_an_address_is_refused(where):
    module, x = cudrv.compile("__device__ char place[20];"), cudrv.zeros(1, "i4")
    place, start = module.variable("place", "u1"), 3 * (where == "packed")
    address = x.ptr if where == "in an array" else place.ptr - 4
    cudrv.memcpy(place[start : start + 8], address.to_bytes(8, "little"))
    with pytest.raises(pickle.PicklingError, match="place holds a device address"):
        pickle.dumps(module)


@pytest.mark.parametrize("kind", ["kernel", "array"])
def test_flipped_bit_is_refused_and_the_intact_pickle_still_works(kind):
    kernel = cudrv.compile("__global__ void seven(int* out) { *out = 7; }").kernel("seven")
    whole = pickle.dumps(kernel if kind == "kernel" else cudrv.to_device(VALUES))
    payload = kernel._program.first.image if kind == "kernel" else VALUES.tobytes()
    start = whole.index(payload)
    for place in range(start, start + len(payload), 29):
        with pytest.raises(pickle.UnpicklingError, match="checksum is wrong"):
            pickle.loads(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    if kind == "kernel":
        with pytest.raises(pickle.UnpicklingError, match="checksum is wrong"):
            pickle.loads(whole.replace(b"seven", b"sevel"))
        assert step(pickle.loads(whole)) == 7


@pytest.mark.parametrize("is_pickled", [False, True])
def test_a_variable_that_has_another_type_on_another_card_is_refused(is_pickled):
    module = cudrv.compile(
        """#if __CUDA_ARCH__ == 750
__device__ float g;
#else
__device__ int g;
#endif
__global__ void k(float* out) { *out = g; }""",
        arch="compute_75",
    )
    if cudrv.context().device.compute_capability <= (7, 5):
        pytest.skip("needs a later card")
    if is_pickled:
        module.variable("g").fill(5.0)
        module = pickle.loads(pickle.dumps(module))
    # As if it had been compiled with no arch, on a card that is not this one.
    module._program.fixed_arch = None
    with pytest.raises(cudrv.CompileError, match=r"variable g .* another type"):
        module.kernel("k")(cudrv.zeros(1, "f4"), threads=1) if is_pickled else module.variable("g")
