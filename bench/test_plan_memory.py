"""What transforms of many lengths leave in use, as the driver and the system report it."""

import gc
import random

import cudrv
from cudrv.sizes import format_size
from support import MiB, device_bytes, host_bytes


def used():
    """Bytes on the host and on the device."""
    cudrv.context().synchronize()
    gc.collect()
    return host_bytes(), device_bytes()


def test_large_odd_lengths(report, peers):
    lengths = range(2**24 + 1, 2**24 + 33, 2)

    def growth(fft, x):
        before, after = used()[1], []
        for length in lengths:
            fft(x[:length])
            after.append(used()[1])
        return max(after) - before

    def measure():
        grown = {"cudrv": growth(cudrv.fft.fft, cudrv.zeros(max(lengths), "c8"))}
        if cupy := peers.get("cupy"):
            grown["cupy"] = growth(cupy.fft.fft, cupy.zeros(max(lengths), "c8"))
        return {name: format_size(size) for name, size in grown.items()}, cupy and grown["cudrv"] < grown["cupy"] / 4

    report("most growth of device memory over 16 odd lengths near 2^24", "under a quarter of CuPy's", measure)


def test_many_lengths(report):
    def measure():
        lengths, x, marks = random.Random(0).sample(range(2, 1 << 18), 2000), cudrv.zeros(1 << 18, "c8"), {}
        start = used()
        for count, length in enumerate(lengths, 1):
            cudrv.fft.fft(x[:length])
            if count % 1000 == 0:
                marks[count] = [now - before for now, before in zip(used(), start, strict=True)]
        amounts = {
            f"after {count}": f"host {host / MiB:+.1f} MiB, device {device / MiB:+.1f} MiB"
            for count, (host, device) in marks.items()
        }
        return amounts, all(late - early < 32 * MiB for early, late in zip(marks[1000], marks[2000], strict=True))

    report("growth over 2,000 distinct lengths below 2^18", "under 32 MiB more in the second half", measure)
