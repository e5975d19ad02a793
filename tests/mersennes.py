"""Known factors of Mersenne numbers, and a search by brute force."""

import csv
from pathlib import Path

import sympy

COMPLETE = {
    11: [23, 89],
    23: [47, 178481],
    29: [233, 1103, 2089],
    37: [223, 616318177],
    43: [431, 9719, 2099863],
    47: [2351, 4513, 13264529],
    53: [6361, 69431, 20394401],
    59: [179951, 3203431780337],
    67: [193707721, 761838257287],
    71: [228479, 48544121, 212885833],
}
# The next has 50 digits. The last has k = 280336.
M239 = [479, 1913, 5737, 176383, 134000609]

with (Path(__file__).parent / "data" / "mersenne_factors.csv").open() as _file:
    _ROWS = list(csv.DictReader(line for line in _file if not line.startswith("#")))
KNOWN = [(int(row["p"]), int(row["factor"]), row["factor_is_prime"] == "1") for row in _ROWS]


def brute_force(p, bit_min, bit_max, first=1, stop=None):
    candidates = range(2 * p * first + 1, min(2**bit_max, 2 * p * stop if stop else 2**bit_max), 2 * p)
    return [q for q in candidates if q >= 2**bit_min and pow(2, p, q) == 1 and sympy.isprime(q)]
