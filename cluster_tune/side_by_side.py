"""Makes many calls to the file system at once. On a network's, each waits for milliseconds."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_THREADS, _BATCH = 32, 50


def side_by_side(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """The function's value for each item, in order. It raises the error of the first that fails."""
    batches = [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]
    with ThreadPoolExecutor(_THREADS) as pool:
        apply = pool.map if len(batches) > 1 else map
        return [value for some in apply(lambda b: [*map(function, b)], batches) for value in some]
