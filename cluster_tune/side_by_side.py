"""Makes many calls to the file system at once. On a network's, each waits for milliseconds."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_THREADS, _BATCH = 32, 50
_SLOW, _IN_A_ROW = 0.001, 3  # threads only pay once so many calls have each taken so many seconds


def side_by_side(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """The function's value for each item, in order. It raises the error of the first that fails."""
    found, slow = list[U](), 0
    while len(found) < len(items) and slow < _IN_A_ROW:
        began = time.monotonic()
        found.append(function(items[len(found)]))
        slow = slow + 1 if time.monotonic() > began + _SLOW else 0
    batches = (items[start : start + _BATCH] for start in range(len(found), len(items), _BATCH))
    with ThreadPoolExecutor(_THREADS) as pool:
        return [*found, *chain(*pool.map(lambda batch: [*map(function, batch)], batches))]
