"""Seeded random numbers for kernels (SplitMix64), the same on every CPU and library version."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from .compilation import subroutine

Stream = NDArray[np.uint64]


def stream(*keys: str | int) -> Stream:
    """A generator's state. Streams with different keys are unrelated."""
    digest = hashlib.blake2b(" ".join(map(str, keys)).encode(), digest_size=8).digest()
    return np.array([int.from_bytes(digest, "little")], np.uint64)


@subroutine
def random_bits(state: Stream) -> np.uint64:
    """64 random bits."""
    bits: np.uint64 = state[0] + np.uint64(0x9E3779B97F4A7C15)
    state[0] = bits
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subroutine
def uniform(state: Stream) -> float:
    """A number in [0, 1)."""
    return float(np.int64(random_bits(state) >> np.uint64(11))) * 2.0**-53


@subroutine
def below(state: Stream, count: int) -> int:
    """An integer from 0 to `count` - 1."""
    return int(uniform(state) * count)
