"""The model tuner's steps: plan a batch when the backlog is low, and otherwise wait for runs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from cluster_tune.runs import Result
from cluster_tune.space import Random
from cluster_tune.tuners.model.allowance import Allowance, allowance, is_spent
from cluster_tune.tuners.model.earlier import first_state
from cluster_tune.tuners.model.planner import Decision, plan
from cluster_tune.tuners.model.state import Observation, Reading, State
from cluster_tune.tuners.protocol import Cost, Evaluate, Problem, Tuner
from cluster_tune.tuners.settings import RunCount

MAX_FRUITLESS = 5  # attempts without a new run, after which the space is taken to be exhausted


@dataclass(frozen=True)
class Model(Tuner[State]):
    """A Gaussian process proposes batches of runs, and a final race picks the answer."""

    revision: ClassVar[int] = 2
    # The class that fits the model and is asked for advice. It is named rather than imported, so
    # that NumPy and SciPy load while the first batches run.
    adviser: ClassVar[str] = "cluster_tune.tuners.model.adviser:CostAdviser"

    batch: RunCount | None = None  # runs proposed at a time; None is the square root of the budget

    def suited_to(self, problem: Problem) -> Tuner[Any]:
        if problem.objectives or problem.constraints:
            from cluster_tune.tuners.model.goals import GoalModel

            return GoalModel(self.batch)
        if problem.capping or problem.timed:
            from cluster_tune.tuners.model.effort import EffortModel

            return EffortModel(self.batch)
        return self

    def outcome(self, problem: Problem, cost: Cost, result: Result) -> Reading:
        return Reading(cost, result.target_seconds, result.status == "rejected")

    def start(self, problem: Problem, rng: Random) -> State:
        return first_state(problem, partial(self.outcome, problem))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.backlog.low and state.fruitless < MAX_FRUITLESS:
            allowed = allowance(state, evaluate, self.batch)
            if allowed.size:
                return self._decided(state, evaluate, allowed, rng.seed())
        if not state.running:
            return state
        state = self._waited(state, evaluate)
        if is_spent(evaluate):  # no step follows, so the last results must be judged in this one
            allowed = allowance(state, evaluate, self.batch)._replace(size=0)
            return self._decided(state, evaluate, allowed, rng.seed())
        if state.answer is None and state.finished:
            evaluate.best(state.first_success)
        return state

    def _waited(self, state: State, evaluate: Evaluate) -> State:
        waiting, before = state.backlog.runs, evaluate.spent
        typical = waiting[0 if state.problem.reproducible else len(waiting) // 2]
        evaluate.phase("race" if typical in state.racing else "search")
        backlog, ended = state.backlog.wait(evaluate)
        outcomes = {
            run: self.outcome(state.problem, cost, evaluate.result(run))
            for run, cost in zip(ended, evaluate(ended), strict=True)
        }
        fruitless = 0 if evaluate.spent > before else state.fruitless + bool(ended)
        return replace(state.after(outcomes), backlog=backlog, fruitless=fruitless)

    def _decided(self, state: State, evaluate: Evaluate, allowed: Allowance, seed: int) -> State:
        """The state with the next batch in its backlog, and with the answer so far."""
        compute = partial(plan, state, allowed, self.adviser, seed)
        logged = state.backlog.plan(evaluate, compute) if allowed.size else evaluate.once(compute)
        decision = Decision(*logged)
        batch = [
            Observation(tuple(c), tuple((i, s) for i, s in pairs)) for c, pairs in decision.batch
        ]
        runs = [run for observation in batch for run in observation.runs]
        if answer := decision.answer and tuple(decision.answer):
            evaluate.best(answer)
        return replace(
            state,
            backlog=state.backlog.plus(runs),
            running=(*state.running, *batch),
            racing=state.racing.union(runs if decision.finalists else ()),
            finalists=tuple(map(tuple, decision.finalists)),
            answer=answer,
            outputs=decision.outputs,
            fits=decision.fits,
            fruitless=state.fruitless + (not runs),
        )

    def outputs(self, state: State) -> dict[str, Any]:
        return state.outputs
