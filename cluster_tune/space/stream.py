"""Random streams that every Python version reproduces."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

MAX_SEED = 2**31 - 1


class Random:
    """A stream named by a key.

    Python guarantees only the seeding and `random()`, so everything is built on those two.
    """

    def __init__(self, *key: object) -> None:
        self.uniform = random.Random("/".join(map(str, key))).random

    def below(self, n: int) -> int:
        return min(int(self.uniform() * n), n - 1)

    def seed(self) -> int:
        """A seed for a target."""
        return 1 + self.below(MAX_SEED)

    def choice(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def shuffled(self, items: Sequence[T]) -> Iterator[T]:
        """The items in random order. Fisher-Yates, made lazy: only what is taken costs time."""
        moved: dict[int, int] = {}
        n = len(items)
        for i in range(n):
            j = i + self.below(n - i)
            yield items[moved.get(j, j)]
            moved[j] = moved.get(i, i)

    def sample(self, items: Sequence[T], k: int) -> list[T]:
        """At most `k` items, without replacement."""
        return list(islice(self.shuffled(items), k))
