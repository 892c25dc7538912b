"""The tuner's first state, made of whatever earlier work the problem's history holds."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from cluster_tune.runs import Result
from cluster_tune.space import Calibration
from cluster_tune.tuners.model import state
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.model.state import Observation, Reading, State, count_runs, thinned
from cluster_tune.tuners.protocol import Capped, Cost, PastRun, Problem

Reader = Callable[[Cost, Result], Reading]


def first_state(problem: Problem, read: Reader) -> State:
    """Evidence counts as the tuner's own runs. Hints are kept apart, to guide the search."""
    starts = dict.fromkeys((*problem.starts, problem.space.default))
    evidence = _observations(problem.history.evidence, read)
    known = {seen.calibration for seen in evidence}
    hints = (thinned(_observations(runs, read), starts) for runs in problem.history.hints)
    return State(
        problem,
        Backlog(problem.reproducible),
        finished=thinned(evidence, starts),
        inherited=count_runs(evidence),
        hints=tuple(filter(None, hints)),
        proven=tuple(c for c in problem.starts if c in known),
        untried=tuple(c for c in starts if c not in known),
        rejected=frozenset(o.calibration for o in evidence if any(r.rejected for r in o.outcomes)),
    )


def _observations(runs: Sequence[PastRun], read: Reader) -> list[Observation]:
    """In the order of the runs. In a long history, several of a calibration's runs make one."""
    size = math.ceil(len(runs) / (state.FIRST_KEPT + state.LATEST_KEPT))
    groups: list[list[PastRun]] = []
    latest: defaultdict[Calibration, list[PastRun]] = defaultdict(list)
    for past in runs:
        if not isinstance(past.cost, Capped):  # only a bound, which this model cannot use
            group = latest[past.run.calibration]
            if not group:
                groups.append(group)
            group.append(past)
            if len(group) == size:
                del latest[past.run.calibration]
    return [
        Observation(
            group[0].run.calibration,
            tuple((past.run.instance, past.run.seed) for past in group),
            tuple(read(past.cost, past.result) for past in group),
        )
        for group in groups
    ]
