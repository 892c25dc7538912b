"""The first batches, which are drawn at random since there is nothing to model yet."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from statistics import fmean

from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Random, Space
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.state import Decision, Situation, State
from cluster_tune.tuners.protocol import STALE, Capped, PastRun, Problem

FIRST_RUNS = 8  # are planned at a time, and most of them must end before there is a model
HORIZON = 0.001  # the share of a budget in seconds that a first look at a calibration may take
DEEPER = 4  # a cap that was too short to tell grows by this factor
POOL_GROWTH = 0.75  # the search uses as many instances as its runs to this power


def _has_rungs(state: State) -> bool:
    """Whether the search will make short runs, so that few full ones should come before them."""
    return state.searching and bool(state.problem.fidelity or state.problem.shows_progress)


def is_opening(situation: Situation) -> bool:
    """Whether too few runs have ended for a model, or too few of them with a cost."""
    state = situation.state
    succeeded = len(list(islice((p for p in state.past if p.result.status == "ok"), 2)))
    enough = succeeded == 2 and (_has_rungs(state) or len(state.past) >= 0.75 * FIRST_RUNS)
    overdue = situation.progress > (0.1 if state.searching else 0.9)
    return not (enough or (succeeded and overdue))


def random_calibrations(problem: Problem, rng: Random) -> Iterator[Calibration]:
    """Every other one lies near a start or the stated default, where there is one."""
    space = problem.space
    centres = [*problem.starts, *[space.default] * space.states_default]
    while True:
        yield space.sample(rng)
        if centres:
            yield _neighbour(space, rng.choice(centres), rng)


def _neighbour(space: Space, centre: Calibration, rng: Random) -> Calibration:
    """Redraw up to half of the parameters."""
    redrawn = set(rng.sample(range(len(space)), 1 + rng.below(math.ceil(len(space) / 2))))
    values = [None if i in redrawn else value for i, value in enumerate(centre)]
    return space.complete(values, lambda parameter: parameter.sample(rng)) or space.sample(rng)


def _terms(situation: Situation, batch: Batch, past: list[PastRun]) -> tuple[float, float]:
    """Sizes the batch, and gives a run's cap and price. Caps grow while hardly any run ends."""
    problem, seconds = situation.state.problem, situation.limit.seconds
    bounds = [p.cost for p in past if isinstance(p.cost, Capped)]
    rarely = len(bounds) > 5 * sum(p.result.status == "ok" for p in past)
    horizon = HORIZON * (seconds or math.inf) if problem.timed else math.inf
    guess = min(problem.cutoff or math.inf, HORIZON * (seconds or 0))
    price = situation.price(1, fmean([p.result.target_seconds for p in past] or [0]) or guess)
    runs = FIRST_RUNS if seconds else None
    if not seconds and _has_rungs(situation.state):
        runs = max(2, int(price**-0.5 / 3))
    batch.size_for(price, runs)
    return max(horizon, max(bounds, default=0) * DEEPER**rarely), price


def meetings(state: State, entrants: Sequence[Calibration]) -> Iterator[Run]:
    """A race's first runs: all its entrants on one pair after another, which no result changes."""
    pairs = state.problem.passes(Random(state.key, "race"))
    return (Run(entrant, *pair) for pair in pairs for entrant in entrants)


def open_blindly(situation: Situation, batch: Batch) -> Decision | None:
    """The starts, the default and random calibrations. None if a small space has none left."""
    state, rng = situation.state, batch.rng
    problem, past = state.problem, list(state.past)[::-1]
    worked = [p.run.calibration for p in past if p.result.status == "ok"]
    worked = [c for c in worked if c not in batch.rejected]
    cap, price = _terms(situation, batch, past)
    size = math.ceil(batch.due / price)
    asked = len(past) + len(state.backlog.runs)
    width = math.ceil((asked + size + 1) ** POOL_GROWTH)
    pool = Random(state.key).sample(problem.instances, width + STALE)
    firsts = dict.fromkeys((*state.holders, *problem.starts, problem.space.default))
    drawn: Iterator[Calibration] = chain(
        (c for c in firsts if not batch.known[c]), random_calibrations(problem, rng)
    )
    # Once a small space has no new run left on the first instances, further ones join them.
    places = chain((k % width for k in range(asked, asked + 4 * size)), count())
    pairs = ((pool[k % len(pool)], rng.seed()) for k in places)
    runs: Iterator[Run] = (Run(c, *pair) for c, pair in zip(drawn, pairs, strict=False))
    if not state.searching:
        runs = meetings(state, state.entrants or [*dict.fromkeys((*worked, *firsts))][:FIRST_RUNS])
    for run in islice(runs, size + STALE + asked * (not state.searching)):
        if batch.full:
            break
        batch.add(run._replace(cap=cap), price)
    if worked and not (batch.prices or state.backlog.batches):
        return None
    failed = {p.run.calibration for p in past if p.result.failed}.difference(worked)
    answer = state.decision.answer
    if state.searching:
        answer = next((c for c in (*state.holders, *worked) if worked and c not in failed), None)
    return state.decision._replace(answer=answer, final=not state.searching)
