"""Seeded NK landscapes. A genome is an integer whose low n bits are the genes."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cluster_tune.errors import InputError

from ..compilation import kernel, subroutine
from ..randomness import Stream, below, stream

# Values are drawn from [0, 1) in steps of 1/SCALE and kept as integers, so every sum is exact.
SCALE = 2**24
# The paper's largest n for each k. The time to find the optimum grows exponentially beyond.
LARGEST_N = {2: 52, 3: 48, 4: 40, 5: 38, 6: 32}


class Landscape(NamedTuple):
    """Fitness is the sum over i of `tables[i, table_index(genome, scopes[i])]`."""

    scopes: NDArray[np.int64]  # a mask of bit i and its k neighbours
    tables: NDArray[np.int32]


def generate(name: str) -> Landscape:
    """The instance named `nk_K_N:SEED`."""
    match = re.fullmatch(r"nk_(\d{1,9})_(\d{1,9}):(\d{1,18})", name, re.IGNORECASE)
    if not match:
        raise InputError(f"'{name}' is not a GA-NK instance; write nk_K_N:SEED, such as nk_2_20:7")
    k, n, seed = map(int, match.groups())
    if not k < n <= LARGEST_N.get(k, 0):
        sizes = ", ".join(f"nk_{k}_{n}" for k, n in LARGEST_N.items())
        raise InputError(f"GA-NK instance '{name}': N must exceed K, and the largest are {sizes}")
    landscape = Landscape(np.empty(n, np.int64), np.empty((n, 2 << k), np.int32))
    _fill(*landscape, k, stream("nk", k, n, seed))
    return landscape


@subroutine
def table_index(genome: int, scope: int) -> int:
    """The bits of `genome` that lie in `scope`, packed together in their order."""
    index, place = 0, 1
    while scope:
        index |= place if genome & scope & -scope else 0
        scope &= scope - 1
        place <<= 1
    return index


@kernel
def _fill(scopes: NDArray[np.int64], tables: NDArray[np.int32], k: int, state: Stream) -> None:
    n = len(scopes)
    for i in range(n):
        scopes[i] = 1 << i
        for _ in range(k):
            before = scopes[i]
            while scopes[i] == before:
                scopes[i] |= 1 << below(state, n)
        for index in range(2 << k):
            tables[i, index] = below(state, SCALE)
