"""Sorts failures into kinds, and remembers which kinds are the calibrations' own."""

import re
from collections import Counter
from typing import NamedTuple

from cluster_tune.engine.controls.baseline import Baseline
from cluster_tune.runs import Result

# So many causes, and wordings of one cause, are examined. Beyond that, they vary from run to run.
_CAUSES, _WORDINGS = 8, 3
_BLIPS = 6  # failures that just go away are put down to the machine; more are the target's habit
_PARTICULARS = re.compile(r"(?<!code )(?<!signal )(?<!\S)\S*[\d/]\S*|'.*'")  # numbers and names


class Kind(NamedTuple):
    """What failures have in common if they have one reason. A strange success has a kind too."""

    cause: str  # such as an exit code
    wording: str  # the last line of the output


class Kinds:
    """The kinds of failure that this session has met."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline
        self._real: dict[str, set[str]] = {}  # the wordings of each cause that has recurred
        self._blips: Counter[str] = Counter()  # by cause
        self.random: set[str] = set()  # causes that strike at random

    def of(self, result: Result) -> Kind:
        if result.status == "ok":
            return Kind("ok", f"{result.cost:.3g}")
        if result.status in ("timeout", "capped"):
            return Kind("stalled" if self._baseline.is_stalled(result) else "timeout", "")
        lines = (result.stderr or "").strip().splitlines() or [""]
        cause, wording = (_PARTICULARS.sub("", line[:200]) for line in (lines[0], lines[-1]))
        return Kind(f"{result.status} {cause}", wording)

    def is_known(self, result: Result) -> bool:
        """Whether failures like this one have been shown to be real."""
        cause, wording = self.of(result)
        wordings = self._real.get(cause, set())
        many = len(wordings) >= _WORDINGS or (len(self._real) >= _CAUSES and result.failed)
        return wording in wordings or many or cause in self.random

    def confirm(self, kind: Kind) -> None:
        self._real.setdefault(kind.cause, set()).add(kind.wording)

    def is_frequent(self, cause: str) -> bool:
        return self._blips[cause] > self._baseline.results / 20

    def count_blip(self, cause: str) -> bool:
        """Note a failure that went away by itself. True if such failures are now a habit."""
        self._blips[cause] += 1
        enough = _BLIPS / 2 if self.is_frequent(cause) else _BLIPS
        habit = self._blips[cause] >= max(enough, self._baseline.results / 500)
        return habit and cause not in self.random
