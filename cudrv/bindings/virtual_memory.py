"""The driver's virtual memory calls, for device memory that a file descriptor passes between processes."""

import contextlib
import os
from typing import Any

from cudrv.bindings import driver


def _properties(device: int) -> Any:
    cuda = driver._cuda()
    properties = cuda.CUmemAllocationProp()
    properties.type = cuda.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.requestedHandleTypes = _descriptor_type()
    properties.location.type, properties.location.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, device
    return properties


def _descriptor_type() -> Any:
    return driver._cuda().CUmemAllocationHandleType.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


def granularity(device: int) -> int:
    """Return the number of bytes that every size must be a multiple of."""
    least = driver._cuda().CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
    return driver.query("cuMemGetAllocationGranularity", _properties(device), least)


def device_uuid(device: int) -> bytes:
    """Return what names a device in every process, whichever devices are visible there."""
    return bytes(driver.result("cuDeviceGetUuid", device).bytes)


def create(device: int, nbytes: int) -> tuple[int, int]:
    """Allocate and map memory. Return its address, and a file descriptor that the caller must close."""
    handle = driver.query("cuMemCreate", nbytes, _properties(device), 0)
    with contextlib.ExitStack() as always, contextlib.ExitStack() as undo:
        # The mapping and the descriptor each keep the memory alive.
        always.callback(driver.call, "cuMemRelease", handle)
        descriptor = driver.query("cuMemExportToShareableHandle", handle, _descriptor_type(), 0)
        undo.callback(os.close, descriptor)
        os.set_inheritable(descriptor, False)
        address = _map(handle, device, nbytes)
        undo.pop_all()
    return address, descriptor


def open_descriptor(descriptor: int, device: int, nbytes: int) -> int:
    """Map another process's memory, and return its address here."""
    handle = driver.query("cuMemImportFromShareableHandle", descriptor, _descriptor_type())
    try:
        return _map(handle, device, nbytes)
    finally:
        driver.call("cuMemRelease", handle)


def _map(handle: int, device: int, nbytes: int) -> int:
    cuda = driver._cuda()
    access = cuda.CUmemAccessDesc()
    access.location.type, access.location.id = cuda.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, device
    access.flags = cuda.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    with contextlib.ExitStack() as undo:
        address = driver.query("cuMemAddressReserve", nbytes, 0, 0, 0)
        undo.callback(driver.call, "cuMemAddressFree", address, nbytes)
        driver.call("cuMemMap", address, nbytes, 0, handle, 0)
        undo.callback(driver.call, "cuMemUnmap", address, nbytes)
        driver.call("cuMemSetAccess", address, nbytes, [access], 1)
        undo.pop_all()
    return address


def unmap(address: int, nbytes: int) -> None:
    driver.call("cuMemUnmap", address, nbytes)
    driver.call("cuMemAddressFree", address, nbytes)
