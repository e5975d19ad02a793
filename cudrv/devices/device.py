"""Counting GPUs and reading their properties."""

import functools
import operator

from cudrv.bindings import driver
from cudrv.devices.profile import Profile
from cudrv.errors import UnavailableError


class Device:
    """One GPU. Reading its properties creates no context.

    Args:
        index: The device's ordinal among the visible GPUs.

    Raises:
        TypeError: `index` is not an integer.
        ValueError: There is no device with that index.
        UnavailableError: There is no driver or no GPU.
    """

    def __init__(self, index: int = 0) -> None:
        self.index = checked_index(index)
        """The device's ordinal among the visible GPUs."""
        self.handle = driver.query("cuDeviceGet", self.index)
        """The raw `CUdevice`."""

    @functools.cached_property
    def name(self) -> str:
        """The device's name, such as "NVIDIA H200"."""
        return driver.device_name(self.handle)

    @functools.cached_property
    def compute_capability(self) -> tuple[int, int]:
        """The compute capability, as (major, minor)."""
        return self.attribute("compute_capability_major"), self.attribute("compute_capability_minor")

    @functools.cached_property
    def total_memory(self) -> int:
        """The device's memory, in bytes."""
        return driver.query("cuDeviceTotalMem", self.handle)

    @property
    def profile(self) -> Profile:
        """The default arena size and chunk size for a GPU with this much memory."""
        return Profile.for_memory(self.total_memory)

    def attribute(self, name: str) -> int:
        """Return a value of `cuDeviceGetAttribute`.

        Args:
            name: A `CU_DEVICE_ATTRIBUTE_` constant, with or without that prefix and in any letter case, such as
                "multiprocessor_count".

        Returns:
            The attribute's value.

        Raises:
            ValueError: No attribute has that name.
            UnavailableError: The attribute is newer than the driver.
        """
        return driver.device_attribute(self.handle, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.index == self.index

    def __hash__(self) -> int:
        return hash(self.index)

    def __repr__(self) -> str:
        return f"<cudrv.Device {self.index}: {self.name}>"


def visible_devices() -> int:
    """Return the number of GPUs. If there is none, raise `UnavailableError` with the cause."""
    if count := driver.query("cuDeviceGetCount"):
        return count
    raise UnavailableError(driver.NO_GPU)


def device_count() -> int:
    """Count the visible GPUs.

    Returns:
        The number of GPUs, which is 0 with no driver or no GPU.
    """
    try:
        return visible_devices()
    except UnavailableError:
        return 0


def checked_index(index: int) -> int:
    try:
        index = operator.index(index)
    except TypeError:
        raise TypeError(f"a device is given by its index, got {index!r}") from None
    count = visible_devices()
    if not 0 <= index < count:
        raise ValueError(f"there is no device {index}; the indices are 0 to {count - 1}")
    return index


def thread_device() -> int:
    """Return the device index of the thread's current CUDA context, or 0 if it has none."""
    return driver.query("cuCtxGetDevice") if driver.query("cuCtxGetCurrent") else 0
