"""The model tuner's steps: plan a batch when the backlog is low, and otherwise wait for runs."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, ClassVar

from rpds import List

from cluster_tune.job import Budget
from cluster_tune.runs import Run, Stop
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.opening import is_opening, open_blindly
from cluster_tune.tuners.model.state import Decision, Situation, State
from cluster_tune.tuners.protocol import Evaluate, PastRun, Problem, Tuner
from cluster_tune.tuners.settings import RunCount


@dataclass(frozen=True)
class Model(Tuner[State]):
    """A model of all runs proposes calibrations, and a race of the best picks the answer."""

    revision: ClassVar[int] = 8
    late_imports = ("cluster_tune.tuners.model.planner",)

    batch: RunCount | None = None  # runs planned at a time; None is the square root of the budget

    def suited_to(self, problem: Problem) -> Tuner[Any]:
        return self

    def start(self, problem: Problem, rng: Random) -> State:
        past = List(problem.history.evidence[::-1])
        return State(problem, rng.seed(), Backlog(problem.reproducible), past)

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.backlog.low and not state.drained:
            return self._planned(state, evaluate, rng)
        if not state.backlog.batches:
            return state
        evaluate.phase("race" if state.decision.final else "search")
        before, past = evaluate.spent, state.past
        backlog, ended = state.backlog.wait(evaluate)
        for run, cost in zip(ended, evaluate(ended), strict=True):
            past = past.push_front(PastRun(run, cost, evaluate.result(run)))
        news = evaluate.spent > before or backlog.slots != state.backlog.slots
        state = replace(state, backlog=backlog, past=past, drained=state.drained and not news)
        # No step follows the end of the budget, so the last results are judged in this one.
        return self._planned(state, evaluate, rng) if is_spent(evaluate) else state

    def _planned(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        """The state with the next batch in its backlog, and with the answer so far."""
        standing, seed = (evaluate.limit, evaluate.used, evaluate.seconds), rng.seed()

        def compute() -> Any:
            timed = [] if state.problem.reproducible else state.backlog.runs
            ages = {run: evaluate.age(run) for run in timed}
            return _plan(Situation(state, *standing, ages, self.batch, seed))

        over = is_spent(evaluate)
        logged = evaluate.once(compute, () if over else state.backlog.runs)
        batch, decision = _restored(state.problem, *logged)
        if decision.answer:
            evaluate.best(decision.answer)
        # If the budget is raised, it is planned afresh.
        backlog = replace(state.backlog, batches=()) if over else state.backlog.plus(batch)
        return replace(state, backlog=backlog, decision=decision, drained=not (batch or over))

    def conclusion(self, state: State) -> tuple[Calibration | None, dict[str, Any]] | None:
        if not (state.problem.objectives or state.problem.constraints):
            return None
        spent = len(state.past) or 1
        _, decision = _plan(Situation(state, Budget(spent), spent, 0, {}, None, seed=0))
        return decision.answer, self.outputs(replace(state, decision=decision))

    def outputs(self, state: State) -> dict[str, Any]:
        """Until a run has counted there is no front, and nothing is known to be feasible."""
        problem, empty = state.problem, dict[str, Any]()
        if problem.objectives:
            empty |= {"means": {}, "front": []}
        if problem.constraints:
            unmet = [{"text": constraint.text, "met": False} for constraint in problem.constraints]
            empty |= {"means": {}, "feasible": False, "constraints": unmet}
        return dict(state.decision.outputs) or empty


@dataclass(frozen=True)
class Finish(Model):
    """The end of any tuner's search, on request: a race between the best that it has found."""

    def start(self, problem: Problem, rng: Random) -> State:
        return replace(super().start(problem, rng), searching=False)


def is_spent(evaluate: Evaluate) -> bool:
    """Whether nothing is left of the budget."""
    shares = zip((evaluate.used, evaluate.seconds), evaluate.limit, strict=True)
    return any(most and used >= most for used, most in shares)


def _plan(situation: Situation) -> tuple[list[Any], Decision]:
    """The next runs by calibration, each with its price, and the decision. It can be logged."""
    batch = Batch(situation)
    decision = open_blindly(situation, batch) if is_opening(situation) else None
    if decision is None:
        # NumPy and SciPy load while the first batches run, and not at all for a replay.
        from cluster_tune.tuners.model.planner import plan

        decision = plan(situation, batch)
    groups = groupby(batch.prices.items(), lambda item: item[0].calibration)
    return [(c, [(price, *run[1:]) for run, price in own]) for c, own in groups], decision


def _restored(
    problem: Problem, groups: list[Any], fields: list[Any]
) -> tuple[dict[Run, float], Decision]:
    """What `_plan` gave, from the lists that JSON makes of it."""
    batch = {}
    for values, runs in groups:
        calibration = tuple(values)
        for price, instance, seed, cap, repeat, fidelity, stop in runs:
            rule = stop and Stop(tuple(map(tuple, stop[0])), stop[1])
            batch[Run(calibration, instance, seed, cap, repeat, fidelity, rule)] = price
    decision = Decision(*fields)
    answer = decision.answer and tuple(decision.answer)
    finalists, nominated = ([*map(tuple, own)] for own in (decision.finalists, decision.nominated))
    return batch, decision._replace(answer=answer, finalists=finalists, nominated=nominated)
