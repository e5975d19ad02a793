"""The card and the driver that the simulator poses as."""

from __future__ import annotations

from typing import NamedTuple

KiB = 1024
# The CUDA version of each release of the driver, and the newest PTX ISA version that it reads.
DRIVERS = {
    525: (12000, (8, 0)),
    535: (12020, (8, 2)),
    550: (12040, (8, 4)),
    560: (12060, (8, 5)),
    570: (12080, (8, 7)),
    575: (12090, (8, 8)),
    580: (13000, (9, 0)),
}
_DEFAULT_DRIVER = 580


class Card(NamedTuple):
    """The limits that differ between GPUs. All but the first are for one multiprocessor."""

    capability: tuple[int, int]
    threads: int
    blocks: int
    shared_bytes: int
    reserved_shared_bytes: int
    """What CUDA takes for itself from each block's."""


# Each has a compute capability just above the real card's, for which no NVRTC has machine code. So a library must hand
# over PTX for the real one.
CARDS = {
    "v100": Card((7, 1), 2048, 32, 96 * KiB, 0),
    "t4": Card((7, 6), 1024, 16, 64 * KiB, 0),
    "a100": Card((8, 1), 2048, 32, 164 * KiB, KiB),
    "h100": Card((9, 9), 2048, 32, 228 * KiB, KiB),
    "b200": Card((10, 2), 2048, 32, 228 * KiB, KiB),
    "rtx5090": Card((12, 9), 1536, 24, 100 * KiB, KiB),
}


class Model(NamedTuple):
    gpu: str = "h100"
    driver: int | None = None
    """None stands for release 580, except that it takes any version of PTX."""
    pools: bool = True
    peer_access: bool = False

    def checked(self) -> Model:
        if self.gpu not in CARDS:
            raise ValueError(f"gpu must be one of {', '.join(CARDS)}, not {self.gpu!r}")
        if self.driver is not None and self.driver not in DRIVERS:
            raise ValueError(f"driver must be one of {', '.join(map(str, DRIVERS))}, not {self.driver!r}")
        return self

    @property
    def card(self) -> Card:
        return CARDS[self.gpu]

    @property
    def cuda_version(self) -> int:
        return DRIVERS[self.driver or _DEFAULT_DRIVER][0]

    def reads_ptx(self, version: tuple[int, int]) -> bool:
        return self.driver is None or version <= DRIVERS[self.driver][1]

    def has_function(self, since: int) -> bool:
        """Return True if the driver has the form of a function that came with CUDA version `since`."""
        return self.driver is None or since <= self.cuda_version

    @property
    def shared_per_block(self) -> int:
        """The most shared memory that a kernel can opt in to."""
        return self.card.shared_bytes - self.card.reserved_shared_bytes

    def attributes(self) -> dict[str, int]:
        """Return the device attributes that depend on the model, by the name of their `CUdevice_attribute`."""
        card = self.card
        return {
            "COMPUTE_CAPABILITY_MAJOR": card.capability[0],
            "COMPUTE_CAPABILITY_MINOR": card.capability[1],
            "MAX_THREADS_PER_MULTIPROCESSOR": card.threads,
            "MAX_BLOCKS_PER_MULTIPROCESSOR": card.blocks,
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": card.shared_bytes,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": self.shared_per_block,
            "RESERVED_SHARED_MEMORY_PER_BLOCK": card.reserved_shared_bytes,
            "MEMORY_POOLS_SUPPORTED": int(self.pools),
        }

    def to_text(self) -> str:
        return f"{self.gpu},{self.driver or ''},{self.pools:d},{self.peer_access:d}"

    @classmethod
    def from_text(cls, text: str) -> Model:
        gpu, driver, pools, peer_access = text.split(",")
        return cls(gpu, int(driver) if driver else None, pools == "1", peer_access == "1")
