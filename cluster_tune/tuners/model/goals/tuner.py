"""The model tuner's steps, with a model for each measurement that the job's goals name."""

from dataclasses import dataclass
from typing import Any, ClassVar

from cluster_tune.job import Objective
from cluster_tune.job.goals import measured, measurement_names
from cluster_tune.runs import Result
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.allowance import Allowance
from cluster_tune.tuners.model.planner import plan
from cluster_tune.tuners.model.state import Reading, State
from cluster_tune.tuners.model.tuner import Model
from cluster_tune.tuners.protocol import Cost, Problem


def objectives_of(problem: Problem) -> tuple[Objective, ...]:
    return problem.objectives or (Objective("cost", problem.maximise),)


@dataclass(frozen=True)
class GoalModel(Model):
    """Finds the front of several objectives, or the best cost, within the constraints."""

    adviser: ClassVar[str] = "cluster_tune.tuners.model.goals.adviser:adviser_for"

    def outcome(self, problem: Problem, cost: Cost, result: Result) -> Reading:
        """Its cost only tells whether the run counts. Measurements keep their own signs."""
        penalty = problem.failure_cost and problem.failure_cost * (-1 if problem.maximise else 1)
        values = measured(
            result, measurement_names(problem.objectives, problem.constraints), penalty
        )
        plain = super().outcome(problem, None if values is None else 0.0, result)
        return plain._replace(measurements=values or ())

    def conclusion(self, state: State) -> tuple[Calibration | None, dict[str, Any]]:
        decision = plan(state, Allowance(own=0, left=0, batch=1, size=0), self.adviser, seed=0)
        return decision.answer, decision.outputs or self.outputs(state)

    def outputs(self, state: State) -> dict[str, Any]:
        """Until a run has counted there is no front, and nothing is known to be feasible."""
        problem, empty = state.problem, dict[str, Any](means={})
        if problem.objectives:
            empty["front"] = []
        if problem.constraints:
            unmet = [{"text": constraint.text, "met": False} for constraint in problem.constraints]
            empty |= {"feasible": False, "constraints": unmet}
        return state.outputs or empty
