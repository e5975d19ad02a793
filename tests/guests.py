"""Small array libraries on the raw driver, each speaking one protocol. They share no code with cudrv's own side."""

import contextlib
import ctypes
import threading
import time
from ctypes import POINTER, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

import cudrv
from cudrv.bindings._driver_table import CurrentContext

CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
GLOBAL, THREAD_LOCAL, RELAXED = (driver.CUstreamCaptureMode(mode) for mode in range(3))


def call(name, *arguments):
    """A driver call in device 0's primary context."""
    with CurrentContext(cudrv.context(0)._raw):
        status, *results = getattr(driver, name)(*arguments)
    assert not status, f"{name}: {status.name}"
    return results[0] if results else None


@contextlib.contextmanager
def own_context():
    """A context that is not a primary one, and is current."""
    cudrv.device_count()
    parameters = (None,) if hasattr(driver, "cuCtxGetDevice_v2") else ()
    status, handle = driver.cuCtxCreate(*parameters, 0, 0)
    assert not status
    try:
        yield int(handle)
    finally:
        assert not driver.cuCtxDestroy(handle)[0]


def launch(kernel, stream, *arguments, threads=1):
    """Behind cudrv's back. An argument is a NumPy scalar, or has `ptr`."""
    values = [np.array(value.ptr, "u8") if hasattr(value, "ptr") else np.array(value) for value in arguments]
    pointers = np.array([value.ctypes.data for value in values], "u8")
    call("cuLaunchKernel", kernel.handle, 1, 1, 1, threads, 1, 1, 0, stream, pointers.ctypes.data, 0)


def slow_copy(common, stream, source, target, count, ms):
    launch(common.kernel("slow_copy"), stream, source, target, np.int32(count), np.int32(ms), threads=count)


class Raw(contextlib.ExitStack):
    """Makes raw streams and memory, and at its end waits and releases them."""

    def __exit__(self, *exception):
        cudrv.context(0).synchronize()
        return super().__exit__(*exception)

    def stream(self, blocking=False):
        stream = int(call("cuStreamCreate", 0 if blocking else 1))
        self.callback(call, "cuStreamDestroy", stream)
        return stream

    def memory(self, values):
        values = np.ascontiguousarray(values)
        ptr = int(call("cuMemAlloc", max(values.nbytes, 1)))
        self.callback(call, "cuMemFree", ptr)
        call("cuMemcpyHtoD", ptr, values.ctypes.data, values.nbytes)
        call("cuStreamSynchronize", 0)
        return ptr

    def pinned(self, values):
        ptr = call("cuMemHostAlloc", values.nbytes, 3)
        self.callback(call, "cuMemFreeHost", ptr)
        array = np.frombuffer((ctypes.c_char * values.nbytes).from_address(ptr), values.dtype)
        array[:] = values
        return array

    def array(self, kind, values, **fields):
        return kind(self.memory(values), np.shape(values), np.asarray(values).dtype, **fields)


class RawGraph:
    """`with RawGraph(stream) as graph:` captures as another library would."""

    def __init__(self, stream, mode=GLOBAL):
        self.stream, self.mode = stream, mode

    def __enter__(self):
        call("cuStreamBeginCapture", self.stream, self.mode)
        return self

    def __exit__(self, *exception):
        graph = call("cuStreamEndCapture", self.stream)
        self.executable = call("cuGraphInstantiate", graph, 0)
        call("cuGraphDestroy", graph)

    def replay(self):
        call("cuGraphLaunch", self.executable, self.stream)
        call("cuStreamSynchronize", self.stream)

    def destroy(self):
        call("cuGraphExecDestroy", self.executable)


def released(allocator, by=lambda: cudrv.context().synchronize()):
    """The driver tells of a graph's end from a thread of its own, so it may take a moment."""
    for _ in range(500):
        by()
        if not allocator.stats().live and not lent:
            return True
        time.sleep(0.01)
    return False


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("manager", c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def _python(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python("PyCapsule_New", py_object, c_void_p, ctypes.c_char_p, c_void_p)
_capsule_name = _python("PyCapsule_GetName", ctypes.c_char_p, py_object)
_capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, py_object, ctypes.c_char_p)
_rename_capsule = _python("PyCapsule_SetName", c_int, py_object, ctypes.c_char_p)
# A capsule keeps only a pointer to its name.
NAMES = {name: name for name in (b"dltensor", b"dltensor_versioned", b"dlpack_exchange_api")}
USED = {name: b"used_" + name for name in NAMES}

lent = {}
"""What has been handed out and not yet deleted, by address."""


@Deleter
def _delete(address):
    del lent[address]


class Plain:
    """An array that speaks no protocol."""

    readonly = False
    device = (2, 0)
    offset = 0
    strides = None
    major = 1

    def __init__(self, ptr, shape, dtype, **fields):
        self.ptr, self.shape, self.dtype = ptr, tuple(shape), np.dtype(dtype)
        self.code = CODES.get(self.dtype.kind)
        vars(self).update(fields)

    def values(self, stream=1):
        """As its library would read it: after the work of `stream` alone."""
        values = np.empty(self.shape, self.dtype)
        call("cuMemcpyDtoHAsync", values.ctypes.data, self.ptr, values.nbytes, stream)
        call("cuStreamSynchronize", stream)
        return values

    def tensor(self):
        dims = c_int64 * len(self.shape)
        self._dims = dims(*self.shape), dims(*self.strides) if self.strides else None
        kind = (self.code, 8 * self.dtype.itemsize, 1)
        return DLTensor(self.ptr - self.offset, *self.device, len(self.shape), *kind, *self._dims, self.offset)

    def lend(self, versioned):
        tensor = self.tensor()
        managed = (
            Versioned(self.major, 0, 0, _delete, self.readonly, tensor) if versioned else Legacy(tensor, 0, _delete)
        )
        lent[ctypes.addressof(managed)] = managed, self, self._dims
        return ctypes.addressof(managed)


class OldPacker(Plain):
    """DLPack before version 1. Its values are ready after `stream`."""

    stream = 1

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        return self._capsule(stream, False)

    def _capsule(self, stream, versioned):
        assert stream != 0
        if stream != -1 and self.device[0] == 2:
            event = call("cuEventCreate", 2)
            call("cuEventRecord", event, self.stream)
            call("cuStreamWaitEvent", stream or 1, event, 0)
            call("cuEventDestroy", event)
        return _new_capsule(self.lend(versioned), NAMES[b"dltensor_versioned" if versioned else b"dltensor"], None)


class Packer(OldPacker):
    def __dlpack__(self, *, stream=None, max_version=None):
        return self._capsule(stream, max_version is not None)


class Interfaced(Plain):
    stream = None

    @property
    def __cuda_array_interface__(self):
        strides = self.strides and tuple(step * self.dtype.itemsize for step in self.strides)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self.ptr, self.readonly),
            "strides": strides,
            "stream": self.stream,
        }


_state = threading.local()


@contextlib.contextmanager
def current(stream):
    """Set this thread's current stream for `Tensor`."""
    before, _state.stream = getattr(_state, "stream", 0), stream
    try:
        yield
    finally:
        _state.stream = before


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _take(array, out):
    out[0] = array.lend(True)
    return 0


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(DLTensor))
def _view(array, out):
    out[0] = array.tensor()
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _current_stream(kind, device, out):
    out[0] = getattr(_state, "stream", 0)
    return 0


_functions = [ctypes.cast(function, c_void_p).value for function in (_take, _view, _current_stream)]
_table = (c_uint64 * 7)(1 | 3 << 32, 0, 0, _functions[0], 0, *_functions[1:])


class Tensor(Plain):
    """Like PyTorch's: an exchange table, a current stream, and lazy conjugation and negation."""

    __module__ = "torch"
    __dlpack_c_exchange_api__ = _new_capsule(ctypes.addressof(_table), NAMES[b"dlpack_exchange_api"], None)
    conjugated = negated = False

    def is_conj(self):
        return self.conjugated

    def is_neg(self):
        return self.negated


class StoredTensor(Tensor):
    """A 1-d tensor with a storage and a version. It needs `sys.modules["torch"]` to be `TORCH`."""

    __module__ = "torch"
    version = 0

    def __init__(self, ptr, shape, dtype):
        super().__init__(ptr, shape, dtype)
        self.address, self.size = ptr, self.numel() * self.element_size()

    def untyped_storage(self):
        return SimpleNamespace(data_ptr=lambda: self.address, nbytes=lambda: self.size)

    def numel(self):
        return self.shape[0]

    def element_size(self):
        return self.dtype.itemsize

    def storage_offset(self):
        return 0

    def stride(self):
        return (1,)


class TensorWithNoTable(Tensor):
    """Like PyTorch's before 2.10."""

    __module__ = "torch"
    __dlpack_c_exchange_api__ = None

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, stream=None):
        raise RuntimeError("Can't export tensors that require gradient")


def torch_with(tensor_type):
    """A module `torch` that has graphs."""
    return SimpleNamespace(
        Tensor=tensor_type,
        cuda=SimpleNamespace(CUDAGraph=RawGraph, is_initialized=bool),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda device: getattr(_state, "stream", 0)),
        utils=SimpleNamespace(
            dlpack=SimpleNamespace(to_dlpack=lambda tensor: _new_capsule(tensor.lend(False), NAMES[b"dltensor"], None))
        ),
    )


def _increment_version(tensors):
    for tensor in tensors:
        tensor.version += 1


TORCH = SimpleNamespace(
    _C=SimpleNamespace(_increment_version=_increment_version), cuda=SimpleNamespace(is_initialized=bool)
)


class Consumed(Plain):
    """What a consumer makes of a capsule. `release` calls the deleter, without the GIL."""

    def __init__(self, capsule):
        self.name = _capsule_name(capsule)
        self.address = _capsule_pointer(capsule, self.name)
        self.managed = (Legacy if self.name == b"dltensor" else Versioned).from_address(self.address)
        _rename_capsule(capsule, USED[self.name])
        tensor = self.managed.tensor
        self.type = tensor.code, tensor.bits, tensor.lanes
        kind = {code: kind for kind, code in CODES.items()}.get(tensor.code, "u")
        super().__init__(
            (tensor.data or 0) + tensor.byte_offset, tensor.shape[: tensor.ndim], f"{kind}{tensor.bits // 8}"
        )
        self.strides = tuple(tensor.strides[: tensor.ndim])
        self.device = tensor.device_type, tensor.device_id

    def release(self):
        self.managed.deleter(self.address)
