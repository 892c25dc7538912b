"""All that runs have shown, as arrays with an entry for each reading.

A run gives one reading, and one more for each rung that its progress passed. A *source* is where
readings come from: full runs, a rung of shorter ones, or the hints of one earlier tuning. A
*setting* is an instance within a source, and a *row* is a calibration within a source.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from cluster_tune.job import Objective
from cluster_tune.job.goals import measurement_names
from cluster_tune.job.target import LARGEST_COST
from cluster_tune.runs import Curve, Result, Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.state import Situation
from cluster_tune.tuners.protocol import Capped, Partial, PastRun, Problem

MOST_RUNS = 30_000  # of each source of runs, the latest
MOST_ROWS = 400  # as a fit takes time cubic in them
RUNG_STEP, MOST_RUNGS = 3, 3  # each rung is about so many times as short as the one above it
TIMES = ("time", "cpu_time", "wall_time")  # measurements of which a cap leaves a lower bound


class Reading(NamedTuple):
    """What one run shows on one rung."""

    calibration: Calibration
    source: int
    instance: str
    seed: int
    seconds: float
    ending: int  # one of the four below
    values: Sequence[float]  # for each measurement; lower is better, and NaN is unknown
    cost: float = math.nan  # what a failure counts as, if the job says


FINISHED, FAILED, CUT, UNDER_WAY = range(4)  # the last two give only lower bounds


def rungs_of(problem: Problem) -> list[float]:
    """The shares of a full run that runs may have, from the whole down."""
    if not problem.fidelity:
        return [float(RUNG_STEP) ** -k for k in range(1 + MOST_RUNGS * problem.shows_progress)]
    low, high = problem.fidelity
    count = min(MOST_RUNGS, math.ceil(math.log(high / low, RUNG_STEP) - 0.3)) or 1
    fidelities = np.geomspace(high, low, count + 1)
    if isinstance(low + high, int):
        fidelities = fidelities.round()
    return list(dict.fromkeys((fidelities / high).tolist()))


def _numbered(keys: Iterable[Hashable], first: Iterable[Hashable] = ()) -> tuple[Array, list[Any]]:
    """A number for each key, and the distinct keys."""
    numbers = {key: k for k, key in enumerate(first)}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int), list(numbers)


class Table:
    """Sources are numbered by their rungs, and hints follow. The first settings are full runs'."""

    def __init__(self, situation: Situation, rejected: set[Calibration]) -> None:
        state = situation.state
        self.problem = problem = state.problem
        self._rejected = rejected
        self.objectives = problem.objectives or (Objective("cost", problem.maximise),)
        names = measurement_names(problem.objectives, problem.constraints)
        # The first is the one whose model also learns where runs fail, and chooses caps.
        first = ["cost"] if problem.capping or "cost" in names else []
        self.names = tuple(dict.fromkeys([*first, *names]))
        maximised = {objective.name for objective in self.objectives if objective.maximise}
        self.signs = {name: -1 if name in maximised else 1 for name in self.names}
        self.runs, self.rungs = len(state.past), rungs_of(problem)
        spared = {state.decision.answer, *state.decision.finalists, *state.holders}
        past = iter(state.past)
        runs = list(islice(past, MOST_RUNS))
        runs = [*runs, *islice((p for p in past if p.run.calibration in spared), MOST_RUNS)][::-1]
        self.efforts = _full_efforts(runs)
        stops = [result.status == "ok" for run, _, result in runs if run.stop][-30:]
        self.passing = (sum(stops) + 0.5) / (len(stops) + 5)  # the share that no `Stop` ends
        readings = list(self._readings(runs))
        if problem.timed:  # a run that is under way will take at least as long as it has so far
            for run, age in situation.ages.items():
                aged = [PastRun(run, Capped(age), Result(None, "capped"))] if age > 0 else []
                readings += (reading._replace(ending=UNDER_WAY) for reading in self._readings(aged))
        for k, hints in enumerate(problem.history.hints, len(self.rungs)):
            own = self._readings(hints[-MOST_RUNS:])
            readings += [reading._replace(source=k) for reading in own if not reading.source]
        self._arrange(_thinned(readings, spared, problem.timed))

    def _arrange(self, readings: list[Reading]) -> None:
        columns = zip(*readings, strict=True)
        calibrations, sources, instances, seeds, seconds, endings, values, costs = columns
        self.source, self.seconds, self.ending = map(np.array, (sources, seconds, endings))
        self.failure_cost, self.values = np.array(costs), np.array(values)
        self.row, self.rows = _numbered(zip(calibrations, sources, strict=True))
        full = ((0, name) for name in self.problem.instances)
        self.setting, self.settings = _numbered(zip(sources, instances, strict=True), full)
        self.instance_numbers = {name: i for i, name in enumerate(self.problem.instances)}
        self.instances = len(self.problem.instances)
        self.setting_source = np.array([source for source, _ in self.settings])
        # An instance's costs have the same unit on all rungs.
        self.family, _ = _numbered((s * (s >= len(self.rungs)), name) for s, name in self.settings)
        self.pair, _ = _numbered(zip(self.family[self.setting].tolist(), seeds, strict=True))
        self.full_rows = {c: k for k, (c, source) in enumerate(self.rows) if not source}
        own = (c for c, s in self.rows if s < len(self.rungs) and c not in self._rejected)
        self.calibrations: list[Calibration] = list(dict.fromkeys(own))

    def by_setting(self, values: Array | None) -> Array:
        """The sum of the readings' values in each setting. Without values, their number."""
        return np.bincount(self.setting, values, len(self.settings))

    @property
    def places(self) -> Array:
        """Coordinates for each source. The further apart two are, the less they may agree.

        Each step down the rungs has an axis, and is longer than the one before. So has each hint.
        """
        count = len(self.rungs)
        places = np.eye(count + len(self.problem.history.hints))[:, 1:]
        steps = np.diff((np.log(self.rungs) / math.log(RUNG_STEP) / MOST_RUNGS) ** 2 / 2)
        steps *= 1 if self.problem.fidelity else 4  # nobody has said that a run's start tells much
        places[:count, : count - 1] = np.tri(count, count - 1, -1) * steps
        return places

    def _readings(self, runs: Iterable[PastRun]) -> Iterator[Reading]:
        """Of the runs that differ only in where they were stopped, the one that went furthest."""
        latest: dict[tuple[Any, ...], Reading] = {}
        for past in runs:
            for reading in self._read(past):
                old = latest.setdefault(key := reading[:4], reading)
                further = reading.ending != CUT or reading.values[0] > old.values[0]
                if old.ending == CUT and further:
                    latest[key] = reading
        return iter(latest.values())

    def _read(self, past: PastRun) -> Iterator[Reading]:
        (run, cost, result), problem = past, self.problem
        reading = partial(Reading, run.calibration, instance=run.instance, seed=run.seed)
        rung, seconds = 0, result.target_seconds
        if run.fidelity and problem.fidelity:
            share = run.fidelity / problem.fidelity[1]
            rung = int(np.abs(np.log(self.rungs) - math.log(share)).argmin())
        elif result.progress and not problem.fidelity and "cost" in self.names:
            for passed, reached, share in self._passed(run, result):
                values = [reached * self.signs["cost"], *[math.nan] * (len(self.names) - 1)]
                yield reading(passed, seconds=seconds * share, ending=FINISHED, values=values)
        if rung or not isinstance(cost, Partial):
            ending, values = self._measured(past)
            penalty = cost if result.failed and cost is not None else math.nan
            yield reading(rung, seconds=seconds, ending=ending, values=values, cost=penalty)

    def _measured(self, past: PastRun) -> tuple[int, list[float]]:
        """How a run ended, and its measurements. One that lacks any of them has failed."""
        (run, cost, result), problem = past, self.problem
        effort = problem.cutoff if problem.timed or problem.capping else None
        if isinstance(cost, Capped) or (result.status == "timeout" and effort):
            bounds = {n: result.measurement(n) or math.nan for n in TIMES if self.signs.get(n) == 1}
            bounds["cost"] = float(cost if isinstance(cost, Capped) else effort or 0)
            return CUT, [bounds.get(name, math.nan) for name in self.names]
        values = []
        if not result.failed and cost is not None and run.calibration not in self._rejected:
            for name, sign in self.signs.items():
                own = -cost if problem.maximise else float(cost)
                if (value := own if name == "cost" else result.measurement(name)) is not None:
                    values.append(sign * value)
        # A target that gives the largest float means that it has failed.
        whole = len(values) == len(self.names) and values[0] < LARGEST_COST
        return (FINISHED, values) if whole else (FAILED, [math.nan] * len(self.names))

    def _passed(self, run: Run, result: Result) -> Iterator[tuple[int, float, float]]:
        """Each rung that a run reached, with its cost there and the share of its effort by then."""
        last = result.progress[-1][0]
        full = run.stop.full if run.stop else self.efforts[run.instance]
        for rung, share in enumerate(self.rungs[1:], 1):
            if last >= share * full * (1 - 1e-9) > 0:
                yield rung, _reached(result.progress, share * full), share * full / last


def _reached(curve: Curve, effort: float) -> float:
    """The cost that a `Stop` at this effort would have met: the first shown there or later."""
    return next((cost for at, cost in curve if at >= effort), curve[-1][1])


def _full_efforts(runs: Iterable[PastRun]) -> defaultdict[str, float]:
    """For each instance, the usual effort of a full run that shows its progress. 0 is unknown."""
    efforts = defaultdict(list)
    for run, _, result in runs:
        if result.status == "ok" and result.progress:
            efforts[run.instance].append(result.progress[-1][0])
    known = {instance: median(own) for instance, own in efforts.items()}
    usual = median(known.values() or [0])
    return defaultdict(lambda: usual, known)


def _thinned(
    readings: list[Reading], spared: set[Calibration | None], timed: bool
) -> list[Reading]:
    """The readings of as many rows as a model can take.

    Kept are the rows of the `spared` calibrations, and by turns the dearest, and each source's
    latest and first. The first describe the whole space, and the latest the region that matters.
    """
    counts = defaultdict[tuple[Any, ...], float](float)
    for reading in readings:
        counts[reading[:2]] += reading.seconds if timed else 1
    if len(counts) <= MOST_ROWS:
        return readings
    turns = {row: 2.0 * k for k, row in enumerate(sorted(counts, key=lambda row: -counts[row]))}
    for source in {source for _, source in counts}:
        own = [row for row in counts if row[1] == source]
        for k, row in enumerate(own):
            turns[row] = -1 if row[0] in spared else min(turns[row], 5 * k, len(own) - k)
    kept = set(sorted(turns, key=turns.__getitem__)[:MOST_ROWS])
    return [reading for reading in readings if reading[:2] in kept]
