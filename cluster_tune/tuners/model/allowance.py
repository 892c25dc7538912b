"""How many runs the budget still allows, and how many of them to plan now."""

import math
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from cluster_tune.tuners.model.state import State
from cluster_tune.tuners.protocol import Evaluate

PACE_RUNS = 100  # the latest runs, whose mean time turns a budget in seconds into runs
OPENING = 4  # runs planned at a time until that pace is known, unless there are more slots
# At most this share of the budget is under way at once, however many slots there are. Otherwise
# the model would have no results to learn from before the budget is all handed out.
MOST_UNDER_WAY = 0.25


class Allowance(NamedTuple):
    """The budget in runs. One in seconds is converted at the pace of the latest runs."""

    own: int  # the whole of it, without the runs of earlier work
    left: int  # neither made nor under way
    batch: int  # the usual size of a batch
    size: int  # of the next batch; 0 if none should be planned now


def is_spent(evaluate: Evaluate) -> bool:
    runs, seconds = evaluate.limit
    return evaluate.spent >= (runs or math.inf) or evaluate.seconds >= (seconds or math.inf)


def allowance(state: State, evaluate: Evaluate, batch: int | None) -> Allowance:
    """`batch` is the tuner's setting."""
    backlog, (runs, seconds) = state.backlog, evaluate.limit
    under_way, pace = len(backlog.runs), _pace(state) if seconds else None
    to_come = max(1, evaluate.budget - evaluate.spent)
    if seconds and pace:
        affordable = math.ceil(min((seconds - evaluate.seconds) / pace, 1e12))
        to_come = min(affordable, runs - evaluate.spent) if runs else affordable
    own, left = state.made + to_come, max(0, to_come - under_way)
    batch = batch or math.ceil(math.sqrt(own))
    size = min(OPENING, batch) if seconds and not state.finished else batch
    # Where the order of results is free, fill the slots, and queue as many runs again.
    wide = min(2 * backlog.slots, int(MOST_UNDER_WAY * own)) - under_way
    if under_way >= max(2 * batch, MOST_UNDER_WAY * own - batch):
        size = wide = 0
    return Allowance(own, left, batch, min(max(size, wide), left))


def _pace(state: State) -> float | None:
    latest = (outcome.seconds for seen in reversed(state.finished) for outcome in seen.outcomes)
    return fmean(islice(latest, PACE_RUNS)) if state.finished else None
