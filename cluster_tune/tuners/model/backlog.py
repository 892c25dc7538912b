"""The runs that have been planned and have not ended, and how a step waits for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from cluster_tune.runs import Run
from cluster_tune.tuners.protocol import Evaluate

_AHEAD = 2  # runs for each slot that the engine is told of; it looks at them all at every result


@dataclass(frozen=True)
class Backlog:
    """Holds enough runs that no slot waits while the next batch is planned.

    A reproducible tuner waits for whole batches, with the next one already under way. Otherwise
    it takes each result as it comes, and plans in the background when few runs are left to start.
    """

    reproducible: bool
    batches: tuple[Mapping[Run, float], ...] = ()  # each run with its expected price
    slots: int = 0  # as last seen; always 0 if it is reproducible

    @property
    def runs(self) -> list[Run]:
        return [run for batch in self.batches for run in batch]

    @property
    def price(self) -> float:
        """The share of the budget that the runs are expected to take."""
        return sum(sum(batch.values()) for batch in self.batches)

    @property
    def low(self) -> bool:
        """Whether it is time to plan another batch."""
        if self.reproducible:
            return len(self.batches) < 2
        spare = max(self.slots // 2, len(self.batches[-1]) // 4) if self.batches else 0
        return sum(map(len, self.batches)) < max(1, self.slots) + spare

    def plus(self, batch: Mapping[Run, float]) -> "Backlog":
        return replace(self, batches=(*self.batches, batch)) if batch else self

    def wait(self, evaluate: Evaluate) -> tuple["Backlog", list[Run]]:
        """What remains, and the runs that have now been charged. Those may be none."""
        runs, slots = self.runs, 0
        if self.reproducible:
            first = len(self.batches[0])
            evaluate.expect(runs[first:])
            ended = runs[: len(evaluate.within_budget(runs[:first]))]
        else:
            ended, slots = evaluate.first(runs[: _AHEAD * (self.slots + 16)], self.slots)
        rest = [dict(batch) for batch in self.batches]
        for run in ended:
            for batch in rest:
                batch.pop(run, None)
        return Backlog(self.reproducible, tuple(filter(None, rest)), slots), ended
