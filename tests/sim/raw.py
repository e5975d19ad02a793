"""The driver through raw cuda.bindings, with NumPy conveniences. It works on a real GPU and on the simulator."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver, nvrtc

import cudrv.sim

KERNELS = Path(__file__).with_name("kernels")
SLOW_NS = np.uint64(200_000_000)


class StatusError(Exception):
    """Its text starts with the name of the status."""


def call(name, *arguments):
    """Call the driver, and return what it gives besides its status."""
    status, *values = getattr(driver, name)(*arguments)
    if status:
        raise StatusError(f"{status.name} from {name}")
    return values[0] if len(values) == 1 else tuple(values)


def status_of(name, *arguments):
    return getattr(driver, name)(*arguments)[0].name.removeprefix("CUDA_ERROR_").removeprefix("CUDA_")


@functools.cache
def compile_ptx(file, *options):
    """A file of `kernels/`, compiled for the older of compute capability 9.0 and the device's."""
    path = KERNELS / file
    folders = {pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl")} - {None}
    words = [f"-arch=compute_{architecture()}", "--no-cache", *(f"-I{folder}" for folder in sorted(folders)), *options]
    _, program = nvrtc.nvrtcCreateProgram(path.read_bytes(), str(path).encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(words), [word.encode() for word in words])
    size, fetch = (
        (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        if status
        else (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    )
    text = bytearray(size(program)[1])
    fetch(program, text)
    nvrtc.nvrtcDestroyProgram(program)
    assert not status, text.decode()
    return bytes(text)


def architecture():
    call("cuInit", 0)
    major, minor = (
        call(
            "cuDeviceGetAttribute",
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}"),
            0,
        )
        for part in ("MAJOR", "MINOR")
    )
    return min(10 * major + minor, 90)


@functools.cache
def primary_context(device):
    """Retained for good: the last release would destroy what other tests hold in it."""
    call("cuInit", 0)
    return call("cuDevicePrimaryCtxRetain", device)


def _triple(extent):
    return (*np.atleast_1d(extent).tolist(), 1, 1)[:3]


class Cuda(contextlib.ExitStack):
    """Makes device 0 current, and on exit waits and releases all that it made."""

    def __enter__(self):
        call("cuCtxPushCurrent", primary_context(0))
        self.callback(call, "cuCtxPopCurrent")
        self._modules = {}
        return self

    def __exit__(self, *exception):
        driver.cuCtxSynchronize()
        return super().__exit__(*exception)

    def own(self, handle, release):
        self.callback(getattr(driver, release), handle)
        return handle

    def stream(self, blocking=False):
        return self.own(call("cuStreamCreate", 0 if blocking else 1), "cuStreamDestroy")

    def event(self, stream=None):
        event = self.own(call("cuEventCreate", 0), "cuEventDestroy")
        if stream is not None:
            call("cuEventRecord", event, stream)
        return event

    def empty(self, nbytes):
        return self.own(int(call("cuMemAlloc", nbytes)), "cuMemFree")

    def pinned(self, count, dtype):
        nbytes = count * np.dtype(dtype).itemsize
        address = self.own(call("cuMemHostAlloc", nbytes, 0), "cuMemFreeHost")
        return np.frombuffer((ctypes.c_char * nbytes).from_address(address), dtype)

    def upload(self, array):
        array = np.ascontiguousarray(array)
        address = self.empty(array.nbytes)
        call("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)
        call("cuStreamSynchronize", 0)
        return address

    def download(self, address, shape, dtype):
        array = np.empty(shape, dtype)
        call("cuCtxSynchronize")
        call("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)
        return array

    def load(self, image):
        if image not in self._modules:
            self._modules[image] = self.own(call("cuModuleLoadData", image + b"\0"), "cuModuleUnload")
        return self._modules[image]

    def kernel(self, file, name, *options):
        return call("cuModuleGetFunction", self.load(compile_ptx(file, *options)), name.encode())

    def launch(self, kernel, *arguments, grid=1, block=1, shared=0, stream=0, cooperative=False):
        """Python integers are addresses, and other arguments NumPy scalars."""
        values = [np.array(value, np.uint64 if type(value) is int else None) for value in arguments]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        shape = (*_triple(grid), *_triple(block), shared)
        if cooperative:
            call("cuLaunchCooperativeKernel", kernel, *shape, stream, pointers.ctypes.data)
        else:
            call("cuLaunchKernel", kernel, *shape, stream, pointers.ctypes.data, 0)

    def run(self, kernel, *arguments, **shape):
        """Launch with copies of the arrays among `arguments`, and give them their new contents."""
        passed = [self.upload(value) if isinstance(value, np.ndarray) else value for value in arguments]
        self.launch(kernel, *passed, **shape)
        call("cuCtxSynchronize")
        for value, address in zip(arguments, passed, strict=True):
            if isinstance(value, np.ndarray):
                value[...] = self.download(address, value.shape, value.dtype)


def python(*arguments, simulated=(), **options):
    """Run Python in a new process that can import these helpers: under the launcher, unless `simulated` is None."""
    path = [str(Path(__file__).parents[1]), str(Path(cudrv.sim.__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))}
    if simulated is None:
        environment = {name: value for name, value in environment.items() if name not in ("LD_PRELOAD", "CUDRV_SIM")}
    launcher = [] if simulated is None else ["-m", "cudrv.sim", *simulated]
    command = [sys.executable, *launcher, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False, **options)
