"""irace's `targetEvaluator`: a second program, which gives the cost once a run has ended.

irace calls it when a whole race has run on an instance, and names all the calibrations, so that it
can normalise over them. Here every run stands alone, and such an evaluator would give other costs.
To find one out, it is told of a rival that has never run. One that ignores the rival is safe.
"""

import math
import re
from collections.abc import Callable

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor.messages import CommandRun, Limits, Outcome
from cluster_tune.execution.supervisor.numbers import finite_numbers

_RIVAL = "1987654321"
_RIVALS_FILE = rf"[\w/-]{_RIVAL}|{_RIVAL}[\w/.-]"
_FIRST_PATIENCE_SECONDS = 30.0
_FAR_LONGER = 10


class Evaluator:
    """Calls a run's evaluator through `perform`, which runs one program."""

    def __init__(self, perform: Callable[[CommandRun], Outcome | None], limits: Limits) -> None:
        self._perform, self._limits = perform, limits
        # How long it may wait for the rival. Infinite once it has answered without waiting.
        self._patience = _FIRST_PATIENCE_SECONDS

    def completed(self, run: CommandRun, first: Outcome) -> Outcome | None:
        """The outcome of a run whose runner has succeeded. None if it was stopped."""
        if (second := self._evaluate(run)) is None:
            return None
        seconds = first.reported_seconds or second.reported_seconds
        metrics = (first.metrics or {}) | (second.metrics or {})
        return first._replace(
            status=second.status,
            value=second.value,
            detail="" if second.status == "ok" else f"its evaluator failed: {second.detail}",
            reported_seconds=seconds,
            metrics=metrics | finite_numbers({"runtime": seconds}),
        )

    def _evaluate(self, run: CommandRun) -> Outcome | None:
        *opening, _, own = run.evaluator  # it ends with the number of calibrations, and their IDs
        limits = self._limits._replace(wall=min(self._limits.wall, self._patience))
        outcome = self._perform(run._replace(arguments=[*opening, "2", own, _RIVAL], limits=limits))
        if outcome is None or outcome.status == "killed":
            return outcome
        if re.search(_RIVALS_FILE, outcome.detail):
            raise _refusal(run, "looks for another's files", outcome)
        if outcome.status in ("ok", "rejected"):
            self._patience = math.inf
        if self._patience == math.inf:
            return outcome
        alone = self._perform(run._replace(arguments=run.evaluator, limits=self._limits))
        waited = outcome.status == "timeout"
        self._patience *= _FAR_LONGER if waited else 1  # it may just be slow
        if alone is None or alone.status != "ok":
            return alone
        if not waited or outcome.wall > _FAR_LONGER * alone.wall:
            raise _refusal(run, f"{'waits' if waited else 'fails'} when told of another", outcome)
        return alone


def _refusal(run: CommandRun, sign: str, outcome: Outcome) -> SetupError:
    _, end, output = outcome.detail.partition("\n")
    return SetupError(
        f"the evaluator compares calibrations: it {sign}. Each run is evaluated alone here, so its "
        "costs would not be irace's. Have it read only its own run's output, and normalise with "
        f"fixed bounds. It was told of a made-up calibration {_RIVAL} in the call "
        f"{' '.join(run.evaluator[:-2])} …{end}{output}"
    )
