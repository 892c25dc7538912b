"""The model tuner's steps: await a batch, and plan the one after the next."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from cluster_tune.space import Random
from cluster_tune.tuners.model.planner import plan
from cluster_tune.tuners.model.state import Batch, State
from cluster_tune.tuners.protocol import Evaluate, Problem, Tuner, require

MAX_FRUITLESS = 5  # steps without a new run, after which the space is taken to be exhausted
OPENING = (
    4  # observations awaited on their own, after which a budget in seconds has a first estimate
)


@dataclass(frozen=True)
class Model(Tuner[State]):
    """Two batches are under way at any time, so that no worker waits for a fit."""

    revision: ClassVar[int] = 2

    batch: int | None = None  # runs proposed at a time; None is the square root of the budget

    def __post_init__(self) -> None:
        require(self, 1, 100_000, "batch")

    def start(self, problem: Problem, rng: Random) -> State:
        first = dict.fromkeys((*problem.starts, problem.space.default))
        return State(problem, untried=tuple(first))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.fruitless >= MAX_FRUITLESS:
            return state
        before, seed = evaluate.spent, rng.seed()
        budget = max(evaluate.budget, before + 1)  # a budget in seconds may outlast its estimate
        size = self.batch or math.ceil(math.sqrt(budget))
        if len(state.queue) > (1 if state.observations else 2):
            state = _await_batch(state, evaluate, most=min(2 * size, budget - before))
            if len(state.queue) > 1 and evaluate.spent < budget:
                evaluate.best(state.answer or state.first_success)
                return state
        spent = evaluate.spent
        observations, finalists, answer, fits = evaluate.once(
            lambda: plan(state, spent, budget, size, seed)
        )
        batches = (
            [observations] if state.queue else [observations[:OPENING], observations[OPENING:]]
        )
        if answer is not None:
            evaluate.best(answer := tuple(answer))
        return replace(
            state,
            queue=(*state.queue, *(Batch.from_json(b, racing=bool(finalists)) for b in batches)),
            finalists=tuple(map(tuple, finalists)),
            answer=answer,
            fits=fits,
            fruitless=0 if spent > before else state.fruitless + 1,
        )


def _await_batch(state: State, evaluate: Evaluate, most: int) -> State:
    """`most` cuts short a batch that was planned when the budget seemed far larger."""
    batch, *later = state.queue
    batch = batch.first(most)
    evaluate.expect([run for following in later for run in following.runs])
    evaluate.phase("race" if batch.racing else "search")
    finished = batch.with_costs(evaluate(batch.runs))
    tried = {observation.calibration for observation in finished}
    return replace(
        state,
        observations=state.remembered(finished),
        queue=tuple(later),
        untried=tuple(c for c in state.untried if c not in tried),
    )
