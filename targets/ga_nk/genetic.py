"""The genetic algorithm: tournaments, uniform crossover, bit-flip mutation and a hill climber."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import kernel, subroutine
from ..randomness import Stream, below, random_bits, uniform
from .landscape import table_index

Integers = NDArray[np.int64]

# With mr near 0 or 1 the same few children recur until the limit, so recent climbs are remembered.
_REMEMBERED = 1021
_UNBORN = -1


class _Climber(NamedTuple):
    tables: NDArray[np.int32]
    scopes: Integers
    bits: NDArray[np.uint8]  # [table, place]: the genome's bit at that place of the table's index
    use_count: Integers  # [bit]: how many tables read it
    uses: NDArray[np.uint8]  # [bit, use]: the table, and the bit's mask in its index
    indices: NDArray[np.uint8]  # [table]: the current entry
    gains: NDArray[np.int32]  # [bit]: the fitness gained by flipping it


@kernel
def evolve(
    scopes: Integers,
    tables: NDArray[np.int32],
    enough: int,
    cr: float,
    mr: float,
    children: Integers,
    limit: int,
    state: Stream,
) -> tuple[int, int, int]:
    """The evaluations spent, the best genome and its fitness. Children replace all their parents.

    It ends after the generation that reaches the limit, or a fitness that is `enough`. It leaves
    the next generation in `children`, so that a further call carries on.
    """
    n, ps = len(scopes), len(children) - 1
    climber = _Climber(
        tables,
        scopes,
        np.empty((n, _count_bits(scopes[0])), np.uint8),
        np.empty(n, np.int64),
        np.empty((n, n, 2), np.uint8),
        np.empty(n, np.uint8),
        np.empty(n, np.int32),
    )
    _link(climber)
    climbs = np.empty((_REMEMBERED, 3), np.int64)  # start, summit, fitness
    for slot in range(_REMEMBERED):
        climbs[slot, 0] = -1
    population, fitness = np.empty(ps, np.int64), np.empty(ps, np.int64)
    for i in range(ps):
        if children[i] == _UNBORN:
            children[i] = _random_genome(n, state)

    spent, best, best_fitness = 0, 0, -1
    while True:
        for i in range(ps):
            slot = children[i] % _REMEMBERED
            if climbs[slot, 0] != children[i]:
                climbs[slot, 0] = children[i]
                climbs[slot, 1], climbs[slot, 2] = _climb(climber, children[i])
            population[i], fitness[i] = climbs[slot, 1], climbs[slot, 2]
            if fitness[i] > best_fitness:
                best, best_fitness = population[i], fitness[i]
        spent += ps
        for i in range(0, ps, 2):
            mother = population[_tournament(fitness, state)]
            father = population[_tournament(fitness, state)]
            swapped = (mother ^ father) & _random_genome(n, state) if uniform(state) < cr else 0
            children[i] = mother ^ swapped ^ _mutation(n, mr, state)
            children[i + 1] = father ^ swapped ^ _mutation(n, mr, state)
        if best_fitness >= enough or spent >= limit:
            return spent, best, best_fitness


def unborn(ps: int) -> Integers:
    """The `children` of a new run. Pairs may give one child too many, which has a place too."""
    return np.full(ps + 1, _UNBORN, np.int64)


@subroutine
def _random_genome(n: int, state: Stream) -> int:
    return int(np.int64(random_bits(state) >> np.uint64(64 - n)))


@subroutine
def _tournament(fitness: Integers, state: Stream) -> int:
    one, other = below(state, len(fitness)), below(state, len(fitness))
    return one if fitness[one] >= fitness[other] else other


@subroutine
def _mutation(n: int, mr: float, state: Stream) -> int:
    """A mask in which each bit is set with probability `mr`."""
    mask = 0
    for bit in range(n):
        mask |= int(uniform(state) < mr) << bit
    return mask


@subroutine
def _count_bits(mask: int) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@subroutine
def _link(climber: _Climber) -> None:
    """List the bits of each table and the tables of each bit."""
    n = len(climber.scopes)
    for bit in range(n):
        count = 0
        for table in range(n):
            if climber.scopes[table] >> bit & 1:
                place = _count_bits(climber.scopes[table] & ((1 << bit) - 1))
                climber.bits[table, place] = bit
                climber.uses[bit, count, 0] = table
                climber.uses[bit, count, 1] = 1 << place
                count += 1
        climber.use_count[bit] = count


@subroutine
def _climb(climber: _Climber, genome: int) -> tuple[int, int]:
    """Flip the best bit until none improves; return the local optimum and its fitness."""
    tables, scopes, bits, use_count, uses, indices, gains = climber
    n, places = bits.shape
    fitness = 0
    for bit in range(n):
        gains[bit] = 0
    for table in range(n):
        index = indices[table] = table_index(genome, scopes[table])
        value = tables[table, index]
        fitness += value
        for place in range(places):
            gains[bits[table, place]] += tables[table, np.uint8(index ^ 1 << place)] - value
    while True:
        best = 0
        for bit in range(n):  # the bit rides below its gain, so that one vector maximum finds it
            best = max(best, gains[bit] << 6 | bit)
        gain, bit = best >> 6, best & 63
        if gain == 0:
            return genome, fitness
        genome ^= 1 << bit
        fitness += gain
        for use in range(use_count[bit]):
            table = uses[bit, use, 0]
            old = indices[table]
            new = indices[table] = old ^ uses[bit, use, 1]
            change = tables[table, new] - tables[table, old]
            for place in range(places):
                flip = np.uint8(1 << place)
                gains[bits[table, place]] += (
                    tables[table, new ^ flip] - tables[table, old ^ flip] - change
                )
