"""FocusedILS: ParamILS that adds runs until one calibration dominates the other."""

from dataclasses import dataclass

from cluster_tune.space import Calibration
from cluster_tune.tuners.paramils.search import ParamIls
from cluster_tune.tuners.paramils.tallies import DOUBT, Tallies
from cluster_tune.tuners.protocol import Evaluate
from cluster_tune.tuners.settings import RunCount


@dataclass(frozen=True)
class FocusedIls(ParamIls):
    """One calibration dominates another if it has as many runs, and is no worse on those."""

    n: RunCount = 2000
    race: bool = False  # its comparisons are races already

    def most_runs(self, budget: int) -> int:
        return self.n

    def visit(self, tallies: Tallies, x: Calibration, evaluate: Evaluate) -> None:
        tallies.run_until(x, tallies.n(x) + 1, evaluate)

    def better(
        self, tallies: Tallies, new: Calibration, old: Calibration, evaluate: Evaluate, forced: bool
    ) -> bool:
        if new == old:
            return True
        if forced:  # one run for whichever has fewer, or for both if they are level
            fewest = min(tallies.n(old), tallies.n(new))
            for x in [x for x in (old, new) if tallies.n(x) == fewest]:
                self._catch_up(tallies, x, fewest + 1, new if x == old else old, evaluate)
                tallies.bonus += 1
        while True:
            n_new, n_old = tallies.n(new), tallies.n(old)
            if n_new >= n_old and not tallies.beats(old, new, n_old, evaluate):
                return True  # new dominates
            if n_old >= n_new and tallies.beats(old, new, n_new, evaluate):
                return False
            behind, ahead = (new, old) if n_new < n_old else (old, new)
            self._catch_up(tallies, behind, min(n_new, n_old) + 1, ahead, evaluate)

    @staticmethod
    def _catch_up(
        tallies: Tallies, x: Calibration, n: int, rival: Calibration, evaluate: Evaluate
    ) -> None:
        """Run x until it has n runs. The longer it has lasted, the likelier it draws level."""
        evaluate.expect(tallies.upcoming(x, n, tallies.n(rival), rival), doubt=DOUBT / n)
        tallies.run_until(x, n, evaluate, rival)
