"""The steps of the tuner: plan a batch when the backlog is low, and otherwise wait for results."""

from dataclasses import dataclass, replace
from typing import Any

from rpds import List

from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.allowance import is_spent
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.model.effort.state import Situation, State
from cluster_tune.tuners.protocol import Evaluate, PastRun, Problem, Tuner

MOST_INSTANCES = 1000  # of a larger training set, a random sample is used


@dataclass(frozen=True)
class EffortModel(Tuner[State]):
    """Chooses calibrations, instances and caps by what they reveal for their price."""

    batch: int | None = None  # the runs to keep under way; None follows the slots and the budget

    def start(self, problem: Problem, rng: Random) -> State:
        evidence, space = problem.history.evidence, problem.space
        known = dict.fromkeys(past.run.instance for past in evidence)
        sample = rng.sample(problem.instances, max(0, MOST_INSTANCES - len(known)))
        problem = replace(problem, instances=tuple(known | dict.fromkeys(sample)))
        from_start = problem.starts and (evidence or not space.states_default)
        answer = problem.starts[0] if from_start else space.default
        return State(problem, Backlog(problem.reproducible), List(evidence[::-1]), answer)

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.backlog.low and not state.drained:
            return self._planned(state, evaluate, rng)
        if not state.backlog.batches:
            return state
        evaluate.phase("race" if state.notes.get("finalists") else "search")
        before, past = evaluate.spent, state.past
        backlog, ended = state.backlog.wait(evaluate)
        for run, cost in zip(ended, evaluate(ended), strict=True):
            past = past.push_front(PastRun(run, cost, evaluate.result(run)))
        drained = (
            state.drained and evaluate.spent == before and backlog.slots == state.backlog.slots
        )
        state = replace(state, backlog=backlog, past=past, drained=drained)
        # No step follows the end of the budget, so the last results are judged in this one.
        return self._planned(state, evaluate, rng) if is_spent(evaluate) else state

    def _planned(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        """The state with the next batch in its backlog, and with the answer so far."""
        limit, spent, over = evaluate.limit, evaluate.spent, is_spent(evaluate)
        shares = zip((spent, evaluate.seconds), limit, strict=True)
        progress = max(used / most for used, most in shares if most)
        width, seed = self.batch or state.backlog.slots, rng.seed()

        def compute() -> Any:
            # NumPy and SciPy load only when a batch is planned, and not for a replay.
            from cluster_tune.tuners.model.effort.planner import plan

            free = not state.problem.reproducible
            under_way = [(run, evaluate.age(run) if free else 0.0) for run in state.backlog.runs]
            return plan(Situation(state, limit, progress, spent, width, under_way, seed))

        def restored(values: list[Any]) -> Calibration:
            return state.problem.space.complete(values) or tuple(values)

        groups, answer, notes = (
            evaluate.once(compute) if over else state.backlog.plan(evaluate, compute)
        )
        batch: list[Run] = []
        for values, runs in groups:
            calibration = restored(values)
            batch += (Run(calibration, *rest) for rest in runs)
        answer = restored(answer)
        if len(state.past):
            evaluate.best(answer)
        backlog = state.backlog.plus(batch)
        return State(state.problem, backlog, state.past, answer, notes, not batch and not over)
