"""Trial factoring against mfaktc's rate on an H200."""

import itertools

import pytest

from cudrv.mersenne import find_factors

P, MFAKTC = 66362159, "mfaktc"
MFAKTC_RATE = 2.9e11


@pytest.mark.parametrize(("log_count", "kernel", "rounds"), [(42, "own kernel", 1), (39, "general kernel", 3)])
def test_rate(race, log_count, kernel, rounds):
    count = 1 << log_count
    # The level has just over four parts of 2^42.
    starts = itertools.cycle(2**71 // (2 * P) + 1 + part * count for part in range(4))

    def search(calls):
        for first in itertools.islice(starts, calls):
            seen = []
            find_factors(P, 71, 72, k_range=(first, first + count), progress=seen.append)
            assert seen[-1].done == count

    title = f"M{P} from 2^71, 2^{log_count} values of k, {kernel}"
    race(title, {"cudrv": search}, {MFAKTC: 1}, calls=1, rounds=rounds, recorded={MFAKTC: count / MFAKTC_RATE})
