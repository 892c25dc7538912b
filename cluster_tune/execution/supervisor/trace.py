"""The costs that a run has shown so far: its curve, its cost, and whether it must stop."""

import math
from typing import NamedTuple

from cluster_tune.execution.supervisor.messages import Outcome

# A curve has one point in each quarter of a doubling of the effort, for the last ten doublings.
_POINTS_A_DOUBLING, _MOST_POINTS = 4, 40
# In an area, the effort before a first cost counts as that cost, made worse by this many times
# the share of the run that it took. A short start hardly counts, and keeping quiet does not pay.
_SILENCE = 10
_FEW_COSTS = 8  # so few are taken one by one


class Course(NamedTuple):
    """How to follow one run. Its costs are the target's own times `sign`, so lower is better."""

    sign: int
    by_clock: bool  # its effort is seconds, and not a counter
    area: bool
    silence: float | None  # what an area counts before the first cost, if the job says
    end: float  # the effort beyond which nothing counts
    bounds: tuple[tuple[float, float], ...]  # an effort, and the worst cost that goes on from there
    full: float  # the effort at which there is nothing left to save


class Trace:
    """Follows one run, in constant memory. How its costs are grouped in time changes nothing.

    Its cost at any effort is the best so far or, for an area, the mean of that since the start.
    """

    def __init__(self, course: Course) -> None:
        self.course = course
        self.over = ""  # once it must end: "partial" if it is behind, or "ok" at the course's end
        self.effort, self.last, self._best = 0.0, math.nan, math.inf
        self._first = self._silent = 0.0  # the first cost, and the effort before it
        self._lag = 0.0  # the area between the best so far and the present best
        self._step = 0 if course.by_clock else 1  # a whole counter's last step counts in an area
        self._points: list[tuple[float, float]] = []
        self._next_point = 0.0
        self._bounds = sorted(course.bounds, reverse=True)

    def add(self, effort: float, shown: float) -> None:
        """Take the next cost. A counter is judged at once, and a clock when `judge` is called."""
        course = self.course
        if self.over or (effort > course.end and not course.by_clock):
            self.over = self.over or "ok"
            return
        self._move_to(effort)
        self.last, cost = shown, course.sign * shown
        if -math.inf < cost < self._best:
            self._improve(cost)
        if not course.by_clock and (self._bounds or effort == course.end):
            self.judge(self.effort)

    def extend(self, efforts: list[float], costs: list[float]) -> None:
        """Take many costs. Between two efforts of note, only the best and the last can matter."""
        course, effort, half = self.course, max(efforts), len(efforts) // 2
        calm = effort < min(self._next_point, self.next_bound, course.end) and not course.area
        if calm and math.isfinite(sum(efforts) + sum(costs)):
            best = min(costs) if course.sign > 0 else max(costs)
            efforts, costs = [effort, effort], [best, costs[-1]]
        elif half > _FEW_COSTS and not course.area:
            self.extend(efforts[:half], costs[:half])
            return self.extend(efforts[half:], costs[half:])
        for pair in zip(efforts, costs, strict=True):
            self.add(*pair)

    def _move_to(self, effort: float) -> None:
        if not effort > self.effort:  # it has gone back, or is not a number
            return
        if effort >= self._next_point:
            if self._best < math.inf:
                self._points = [*self._points[1 - _MOST_POINTS :], (self.effort, self._cost())]
            steps = math.floor(_POINTS_A_DOUBLING * math.log2(min(effort, 1e300))) + 1
            self._next_point = 2 ** (steps / _POINTS_A_DOUBLING)
        self.effort = effort if effort < self.course.end else self.course.end
        if self._step and effort % 1:
            self._step = 0

    def _improve(self, cost: float) -> None:
        since = self.effort - self._step if self.effort else 0
        if self._best < math.inf:
            self._lag += (self._best - cost) * since
        else:
            self._first, self._silent = cost, since
        self._best = cost

    def _cost(self) -> float:
        if not (self.course.area and self.effort):
            return self._best
        if self.course.silence is None:
            worse = _SILENCE * (abs(self._first) or 1) * self._silent / self.effort
        else:
            worse = max(0, self.course.silence - self._first)
        return self._best + (self._lag + worse * self._silent) / self.effort

    def judge(self, effort: float) -> None:
        """Compare with the bounds up to `effort`, by which all that the run found is known."""
        if effort >= self.course.end and not self.course.by_clock:
            self.over = self.over or "ok"
        while self._bounds and self._bounds[-1][0] <= effort < self.course.full and not self.over:
            _, worst = self._bounds.pop()
            self._move_to(effort)
            if self._best < math.inf and self._cost() > worst:
                self.over = "partial"

    @property
    def next_bound(self) -> float:
        return self._bounds[-1][0] if self._bounds else math.inf

    def ended(self, outcome: Outcome, seconds: float) -> Outcome:
        """The outcome of a run that took `seconds` and would otherwise have this one.

        What came after the trace was over does not count, since that is a matter of timing. A run
        that we stopped at its cutoff has the last cost that it showed.
        """
        course = self.course
        if self.over == "partial":
            outcome = Outcome("partial")
        elif self.over or (outcome.stopped_by and math.isfinite(self.last)):
            outcome = outcome._replace(status="ok", value=None, detail="", stopped_by="")
        elif outcome.status != "ok":
            return outcome
        if course.by_clock and not self.over:
            self._move_to(seconds)
        if outcome.value is not None:  # its answer is the last cost that it shows
            self.last = outcome.value
            if course.sign * self.last < self._best:
                self._improve(course.sign * self.last)
        if outcome.status == "ok" and (course.area or self.over) and course.end < math.inf:
            self._move_to(course.end)  # its best stands for the rest of the course
        cost = self._cost() if course.area or outcome.status != "ok" else course.sign * self.last
        if not math.isfinite(cost):
            return Outcome("unreadable", detail="the last cost that it showed is no finite number")
        points = (*self._points, (self.effort, cost))
        curve = tuple((effort, course.sign * value) for effort, value in points)
        return outcome._replace(value=curve[-1][1], curve=curve)
