"""The exact optimum of a landscape: branch and bound, with Dechter's mini-bucket bound.

Eliminating the bits one by one would be exact, but its tables grow too large. So the tables that
hold a bit are summed in groups of limited scope, and each group picks its own best value for the
bit. That gives an upper bound, and for each group a table of what is lost by the other value. A
genome's fitness is the bound less its losses, so the search looks for the least total loss.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..compilation import kernel
from .landscape import Landscape, table_index

Table = NDArray[np.int32]
Integers = NDArray[np.int64]

_GROUP_BITS = 16  # balances the time to build the tables against the time to search


@dataclass
class _Group:
    scope: int
    members: list[tuple[int, Table]]


def find_optimum(landscape: Landscape) -> int:
    """The highest fitness of any genome."""
    pending = list(zip(landscape.scopes.tolist(), landscape.tables, strict=True))
    order = _elimination_order([scope for scope, _ in pending])
    scopes: list[int] = []
    losses: list[Table] = []
    first_group = [0]
    for bit in order:
        bucket = [member for member in pending if member[0] & bit]
        pending = [member for member in pending if not member[0] & bit]
        for group in _group(bucket):
            total = np.zeros(1 << group.scope.bit_count(), np.int32)
            for scope, table in group.members:
                _add(total, group.scope, table, scope)
            best = np.empty(len(total) // 2, np.int32)
            _eliminate(total, 1 << (group.scope & (bit - 1)).bit_count(), best)
            pending.append((group.scope ^ bit, best))
            scopes.append(group.scope)
            losses.append(total)
        first_group.append(len(scopes))
    bound = sum(int(table[0]) for _, table in pending)
    starts = np.cumsum([0, *map(len, losses)])
    return bound - _least_loss(
        np.array(order), np.array(first_group), np.array(scopes), starts, np.concatenate(losses)
    )


def _elimination_order(scopes: list[int]) -> list[int]:
    """Each bit's mask, taking next the bit that shares a table with the fewest others."""
    linked = {1 << i: 0 for i in range(len(scopes))}
    for bit in linked:
        for scope in scopes:
            if scope & bit:
                linked[bit] |= scope
    order = []
    while linked:
        bit = min(linked, key=lambda other: linked[other].bit_count())
        order.append(bit)
        merged = linked.pop(bit)
        for other in linked:
            if other & merged:
                linked[other] = (linked[other] | merged) & ~bit
    return order


def _group(bucket: list[tuple[int, Table]]) -> list[_Group]:
    """Put each table, largest first, into the first group that stays small enough."""
    groups: list[_Group] = []
    for scope, table in sorted(bucket, key=lambda member: -len(member[1])):
        for group in groups:
            if (group.scope | scope).bit_count() <= _GROUP_BITS:
                group.scope |= scope
                group.members.append((scope, table))
                break
        else:
            groups.append(_Group(scope, [(scope, table)]))
    return groups


@kernel
def _add(total: Table, total_scope: int, table: Table, scope: int) -> None:
    """Add `table` to `total`, whose scope includes its own."""
    source = np.empty(len(total), np.uint32)
    source[0] = 0
    size = 1
    while total_scope:
        step = table_index(total_scope & -total_scope, scope)
        upper = source[size:]
        for i in range(size):
            upper[i] = source[i] + step
        total_scope &= total_scope - 1
        size *= 2
    for i in range(size):
        total[i] += table[source[i]]


@kernel
def _eliminate(total: Table, place: int, best: Table) -> None:
    """Maximise over the index bit `place` into `best`, and leave the losses in `total`."""
    for i in range(len(best)):
        off = i + (i & -place)
        best[i] = max(total[off], total[off + place])
        total[off] = best[i] - total[off]
        total[off + place] = best[i] - total[off + place]


@kernel
def _least_loss(
    order: Integers, first_group: Integers, scopes: Integers, starts: Integers, losses: Table
) -> int:
    """Depth-first search that fixes the bits against their order of elimination."""
    n = len(order)
    places = np.empty(len(scopes), np.int64)
    for level in range(n):
        for group in range(first_group[level], first_group[level + 1]):
            places[group] = table_index(order[level], scopes[group])
    postponed = np.empty((n, 3), np.int64)
    waiting = 0
    least = 1 << 62
    level, genome, loss = n - 1, 0, 0
    while True:
        while level >= 0 and loss < least:
            loss_off, loss_on = loss, loss
            for group in range(first_group[level], first_group[level + 1]):
                entry = starts[group] + table_index(genome, scopes[group])
                loss_off += losses[entry]
                loss_on += losses[entry + places[group]]
            bit = order[level]
            genome |= bit if loss_on < loss_off else 0
            loss = min(loss_off, loss_on)
            level -= 1
            postponed[waiting, 0] = level
            postponed[waiting, 1] = genome ^ bit
            postponed[waiting, 2] = max(loss_off, loss_on)
            waiting += max(loss_off, loss_on) < least
        least = min(least, loss)
        if waiting == 0:
            return least
        waiting -= 1
        level, genome, loss = postponed[waiting, 0], postponed[waiting, 1], postponed[waiting, 2]
