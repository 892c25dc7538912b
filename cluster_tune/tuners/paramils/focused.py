"""FocusedILS: ParamILS that adds runs until one calibration dominates the other."""

from collections.abc import Iterator
from dataclasses import dataclass

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.paramils.search import ParamIls
from cluster_tune.tuners.paramils.tallies import History
from cluster_tune.tuners.protocol import Evaluate, require

# After n runs, each further run of a challenger is DOUBT / n guesses less likely to be needed.
DOUBT = 6


@dataclass(frozen=True)
class FocusedIls(ParamIls):
    n: int = 2000

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, 1, 100_000, "n")

    def most_runs(self, budget: int) -> int:
        return self.n

    def visit(self, history: History, x: Calibration, evaluate: Evaluate) -> None:
        history.run_until(x, history.n(x) + 1, evaluate)

    def better(
        self, history: History, new: Calibration, old: Calibration, evaluate: Evaluate, forced: bool
    ) -> bool:
        if new == old:
            return True
        if forced:  # one run for whichever has fewer, or for both if they are level
            counts = history.n(old), history.n(new)
            for x, n in zip((old, new), counts, strict=True):
                if n == min(counts):
                    self._catch_up(history, x, n + 1, max(counts), evaluate)
                    history.bonus += 1
        while True:
            n_new, n_old = history.n(new), history.n(old)
            if n_new >= n_old and not history.beats(old, new, n_old):
                return True  # new dominates
            if n_old >= n_new and history.beats(old, new, n_new):
                return False
            behind = new if n_new < n_old else old
            self._catch_up(history, behind, min(n_new, n_old) + 1, max(n_new, n_old), evaluate)

    @staticmethod
    def _catch_up(history: History, x: Calibration, n: int, goal: int, evaluate: Evaluate) -> None:
        """Run x until it has n runs. The longer it has lasted, the likelier it reaches `goal`."""

        def further() -> Iterator[Run]:
            for k in range(n, goal):
                yield Run(x, *history.pairs.between(k, k + 1)[0])

        evaluate.expect(further(), doubt=DOUBT / n)
        history.run_until(x, n, evaluate)
