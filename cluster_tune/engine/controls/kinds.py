"""Sorts failures into kinds, and remembers which kinds are the calibrations' own."""

import re
from collections import Counter
from typing import NamedTuple

from cluster_tune.engine.controls.session import WorkerSession
from cluster_tune.runs import Result

# So many causes, and wordings of one cause, are examined. Beyond that, they vary from run to run.
_CAUSES, _WORDINGS = 8, 3
_BLIPS = 6  # failures that just go away are put down to the machine; more are the target's habit
_REDONE = 20  # failures that look like an outage's are made again if as cheap as so many runs
_PARTICULARS = re.compile(r"(?<!code )(?<!signal )(?<!\S)\S*[\d/]\S*|'.*'")  # numbers and names


class FailureKind(NamedTuple):
    """What failures have in common if they have one reason. A strange success has a kind too."""

    cause: str  # such as an exit code
    wording: str  # the last line of the output


class Kinds:
    """The kinds of failure that this session has met."""

    def __init__(self, session: WorkerSession) -> None:
        self._session, self._baseline = session, session.baseline
        self._real: dict[str, set[str]] = {}  # the wordings of each cause that has recurred
        self._blips: Counter[str] = Counter()  # by cause
        self._strays: set[float] = set()  # strange costs that did not recur
        self.random: set[str] = set()  # causes that strike at random

    def of(self, result: Result) -> FailureKind:
        if result.status == "ok":
            return FailureKind("ok", f"{result.cost:.3g}")
        if result.status in ("timeout", "capped"):
            return FailureKind(
                "stalled" if self._baseline.is_stalled(result) else result.status, ""
            )
        lines = (result.stderr or "").strip().splitlines() or [""]
        cause, wording = (_PARTICULARS.sub("", line[:200]) for line in (lines[0], lines[-1]))
        return FailureKind(f"{result.status} {cause}", wording)

    def is_known(self, result: Result) -> bool:
        """Whether failures like this one have been shown to be real."""
        cause, wording = self.of(result)
        if cause == "capped":
            return True
        wordings = self._real.get(cause, set())
        many = result.failed and (len(wordings) >= _WORDINGS or len(self._real) >= _CAUSES)
        return wording in wordings or many or cause in self.random

    def was_strange(self, success: Result) -> bool:
        """Whether a success has the very cost of one that was examined."""
        return "ok" in self._real and self.of(success).wording in self._real["ok"]

    def confirm(self, kind: FailureKind) -> None:
        self._real.setdefault(kind.cause, set()).add(kind.wording)

    def distrust(self, symptom: Result) -> None:
        """Take back the results like one that was the machine's: they may have passed for real."""
        kind, baseline = self.of(symptom), self._baseline
        kept = self._session.kept
        if symptom.cost is not None:
            alike = [a for a in kept if a.result.cost == symptom.cost]
        else:
            alike = [a for a in kept if a.result.failed and self.of(a.result) == kind]
            seconds = sum(arrival.result.wall_seconds for arrival in alike)
            if seconds > max(_REDONE * baseline.usual, baseline.seconds / 50):
                return
        self._real.get(kind.cause, set()).discard(kind.wording)
        self._session.withdraw([arrival.run for arrival in alike], "they look like an outage's")

    def is_frequent(self, cause: str) -> bool:
        return self._blips[cause] > self._baseline.results / 15

    def count_blip(self, failure: Result) -> bool:
        """Note a failure that went away by itself. True if such failures are now a habit."""
        cause = self.of(failure).cause
        if failure.cost is not None:
            if failure.cost in self._strays:  # noise would not give the very same cost again
                return False
            self._strays.add(failure.cost)
        self._blips[cause] += 1
        enough = _BLIPS / 2 if self.is_frequent(cause) else _BLIPS
        habit = self._blips[cause] >= max(enough, self._baseline.results / 500)
        return habit and cause not in self.random
