"""What a loaded kernel uses, and which launches of it fit the device."""

import math
from typing import TypedDict

from cudrv.bindings import driver
from cudrv.bindings._driver_table import CurrentContext
from cudrv.devices.device import Device
from cudrv.kernels.loaded_module import LoadedModule
from cudrv.sizes import format_size

_Dims = tuple[int, int, int]
_WARP, _PORTABLE_CLUSTER = 32, 8
_AXES = ("width", "height", "depth")


class Attributes(TypedDict):
    """The value of `Kernel.attributes`."""

    registers: int
    """Registers per thread. `local_bytes` is per thread too."""
    local_bytes: int
    static_shared_bytes: int
    max_dynamic_shared_bytes: int
    max_threads_per_block: int
    block_size: int
    """The block size with the best occupancy. The next two fields are for it, with no dynamic shared memory."""
    blocks_per_multiprocessor: int
    occupancy: float
    """The share of a multiprocessor's warps that are resident."""
    cluster: _Dims | None
    """The cluster shape that the source fixes, if any."""
    known_reach: tuple[str, ...]
    """The pointers through which cudrv knows of some access, and so can refuse a launch that runs past the array."""


class KernelOccupancy:
    """The attributes and launch limits of the kernel `symbol` in a module. `display_name` names it in errors."""

    def __init__(self, image: LoadedModule, symbol: str, display_name: str) -> None:
        self.image, self.display_name = image, display_name
        self.symbol = symbol
        self.handle = image.function(symbol)
        self._context = image.context._raw
        self._device: Device = image.context.device
        self.max_threads = self._get("max_threads_per_block")
        x, y, z = (self._get(f"required_cluster_{axis}") for axis in _AXES)
        self.cluster = (x, y, z) if x else None
        self.waits_for_previous_grid = symbol in image.binary.grid_waiters and self._device.compute_capability >= (9, 0)
        self.needs_cluster = bool(x or self._get("cluster_size_must_be_set"))

    def _get(self, name: str) -> int:
        with CurrentContext(self._context):
            return driver.function_attribute(self.handle, name)

    def parameter_sizes(self) -> list[int]:
        return self.image.parameter_sizes(self.symbol)

    def attributes(self, known_reach: tuple[str, ...]) -> Attributes:
        size, static = self.fit(0), self._get("shared_size_bytes")
        blocks = self._blocks_per_multiprocessor(size, 0)
        return Attributes(
            registers=self._get("num_regs"),
            local_bytes=self._get("local_size_bytes"),
            static_shared_bytes=static,
            max_dynamic_shared_bytes=self._device.attribute("max_shared_memory_per_block_optin") - static,
            max_threads_per_block=self.max_threads,
            block_size=size,
            blocks_per_multiprocessor=blocks,
            occupancy=blocks * -(-size // _WARP) * _WARP / self._device.attribute("max_threads_per_multiprocessor"),
            cluster=self.cluster,
            known_reach=known_reach,
        )

    def fit(self, shared: int) -> int:
        """Let the kernel use `shared` bytes of dynamic shared memory, and return its best block size with them."""
        # All threads share the function's limit on dynamic shared memory, so it is only ever raised.
        with self.image.lock, CurrentContext(self._context):
            if shared and shared > self._get("max_dynamic_shared_size_bytes"):
                static = self._get("shared_size_bytes")
                most = self._device.attribute("max_shared_memory_per_block_optin")
                if shared + static > most:
                    raise ValueError(
                        f"{self.display_name}: {format_size(shared)} of dynamic shared memory and "
                        f"{format_size(static)} of static pass the device's limit of {format_size(most)} per block"
                    )
                driver.set_function_attribute(self.handle, "max_dynamic_shared_size_bytes", shared)
            return max(1, driver.best_block_size(self.handle, shared))

    def resident_blocks(self, threads: int, shared: int) -> int:
        """Count the blocks of `threads` threads that the device can run at once."""
        return self._blocks_per_multiprocessor(threads, shared) * self._device.attribute("multiprocessor_count")

    def _blocks_per_multiprocessor(self, threads: int, shared: int) -> int:
        self.fit(shared)
        with CurrentContext(self._context):
            return driver.query("cuOccupancyMaxActiveBlocksPerMultiprocessor", self.handle, threads, shared)

    def why_few_threads(self) -> str:
        """Explain why the kernel's block limit is below the device's, as the end of an error message."""
        if self.max_threads >= self._device.attribute("max_threads_per_block"):
            return ""
        registers, most = self._get("num_regs"), self._device.attribute("max_registers_per_block")
        # Registers are allocated in multiples of eight per thread, and to four warps at a time.
        if self.max_threads < most // (-(-registers // 8) * 8 * 4 * _WARP) * 4 * _WARP:
            return ". Its __launch_bounds__ set that limit"
        return f". Each of its threads takes {registers} of a block's {most} registers"

    def most_blocks(self, block: _Dims, shared: int, cluster: _Dims | None, cooperative: bool) -> int | None:
        """Check a cluster or cooperative launch, and set the attributes that it needs.

        Return the most blocks that its grid may have, or None if it is not cooperative.
        """
        if cluster is None and self.needs_cluster:
            raise ValueError(f"{self.display_name}: this kernel must be launched with cluster=")
        if cluster is not None and self.cluster not in (None, cluster):
            raise ValueError(f"{self.display_name}: its source fixes the cluster at {self.cluster}, got {cluster}")
        if cooperative and not self._device.attribute("cooperative_launch"):
            raise ValueError(f"{self.display_name}: {self._device.name} has no cooperative launches")
        if cluster is not None and math.prod(cluster) > 1:
            clusters = self._resident_clusters(block, shared, cluster)
            return clusters * math.prod(cluster) if cooperative else None
        return self.resident_blocks(math.prod(block), shared) if cooperative else None

    def _resident_clusters(self, block: _Dims, shared: int, cluster: _Dims) -> int:
        if not self._device.attribute("cluster_launch"):
            raise ValueError(
                f"{self.display_name}: {self._device.name} has no clusters; they need compute capability 9.0"
            )
        size = math.prod(cluster)
        with self.image.lock, CurrentContext(self._context):
            if size > _PORTABLE_CLUSTER:
                driver.set_function_attribute(self.handle, "non_portable_cluster_size_allowed", 1)
            most = size if self.cluster else driver.largest_cluster(self.handle, block, shared)
            if size <= most and (clusters := driver.resident_clusters(self.handle, block, shared, cluster)):
                return clusters
        limit = f"the limit of {most} blocks" if size > most else "what the device can hold"
        raise ValueError(
            f"{self.display_name}: a cluster of {cluster} passes {limit}, for blocks of {block} threads with "
            f"{format_size(shared)} of dynamic shared memory"
        )
