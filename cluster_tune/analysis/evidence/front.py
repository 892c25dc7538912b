"""The front of a job with several objectives: its points, and their means in the tests."""

from typing import NamedTuple

from cluster_tune.analysis.evidence import goals
from cluster_tune.analysis.evidence.held_out import HeldOut
from cluster_tune.analysis.results import Results
from cluster_tune.space import Calibration, Value
from cluster_tune.store.summary import Answer


class FrontPoint(NamedTuple):
    """A calibration of the front, or the default beside them."""

    name: str  # its number from 1, or "default"
    calibration: dict[str, Value]
    training: dict[str, float]  # the objectives' means; empty for the default
    test: dict[str, float | None]  # the same, and the constraints' measurements; empty if untested
    feasible: bool | None  # on the test; None if untested, or if the job has no constraints


def front(results: Results, tests: HeldOut, answer: Answer) -> list[FrontPoint]:
    job, space = results.job, results.job.space

    def point(name: str, calibration: Calibration, training: dict[str, float]) -> FrontPoint:
        key, named = results.columns.identify(calibration), space.named(calibration)
        if key not in tests.costs:
            return FrontPoint(name, named, training, {}, None)
        means = goals.goal_means(tests, key)
        feasible = goals.within_limits(tests, key) if job.constraints else None
        return FrontPoint(name, named, training, means, feasible)

    points = [
        point(str(number), space.calibration(given["calibration"]), given["objectives"])
        for number, given in enumerate(answer.outputs.get("front", ()), 1)
    ]
    return [*points, point("default", space.default, {})] if points else []
