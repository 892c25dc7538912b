"""The tuners' answers: as the summary gives them, and as candidates for the tests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from cluster_tune.engine import Driver
from cluster_tune.execution.target import command_line
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration
from cluster_tune.store.columns import Columns
from cluster_tune.store.summary import Answer, Summary, WrongResult
from cluster_tune.tuning.testing import Candidate, Tests


def answer_on(driver: Driver, runs: Iterable[Run]) -> Answer:
    """A tuner's standing, with what some training runs say on the instances that they met.

    A run at a lower fidelity was never meant to be a full one, so it leaves no gap.
    """
    job, results = driver.job, driver.log.results
    asked = [run for run in runs if run.fidelity is None]
    ended = (run for run in asked if results[run].status not in ("capped", "partial"))
    costs = {(run.instance, run.seed): job.target.counted(results[run]) for run in ended}
    short = {(run.instance, run.seed) for run in asked} - costs.keys()
    by_instance: dict[str, list[float]] = defaultdict(list)
    for (instance, _), cost in costs.items():
        by_instance[instance] += [cost] if cost is not None else []
    means = [fmean(own) for own in by_instance.values() if own]
    answer = Answer(*driver.id, driver.spent, driver.total, driver.stopped)
    answer.cost = fmean(means) if means and not short else None
    answer.runs, answer.failures = len(costs), sum(cost is None for cost in costs.values())
    answer.capped, answer.instances = len(short), len(by_instance)
    return answer


def answer_of(driver: Driver, columns: Columns) -> Answer:
    job, calibration = driver.job, _supported_answer(driver)
    answer = answer_on(driver, (run for run in driver.runs if run.calibration == calibration))
    if driver.used < driver.spent:
        answer.used = driver.used
        answer.budget = driver.limit.runs or round(driver.total * driver.used / driver.spent)
    answer.seconds, answer.budget_seconds = driver.seconds, driver.limit.seconds
    if calibration is not None:
        if answer.instances < len(job.train):
            answer.cost = None
        answer.calibration = job.space.named(calibration)
        answer.calibration_id = columns.identify(calibration)
        answer.command = command_line(job, calibration)
        answer.outputs = driver.outputs
    return answer


def _supported_answer(driver: Driver) -> Calibration | None:
    """The tuner's answer, unless nothing has succeeded: failures alone cannot choose one."""
    answer, results = driver.answer, driver.log.results
    own = (results[run].status in ("ok", "partial") for run in driver.runs)
    earlier = (r.status == "ok" for run, r in results.items() if run.calibration == answer)
    return answer if any(own) or any(earlier) else None


def wrong_results(
    job: Job, results: Mapping[Run, Result], columns: Columns
) -> dict[str, WrongResult]:
    """For `Summary.wrong`."""
    runs = {run.calibration: run for run, result in results.items() if result.status == "wrong"}
    return {
        columns.identify(calibration): WrongResult(
            results[run].stderr or "",
            command_line(job, calibration, run.instance, run.seed, fidelity=run.fidelity),
        )
        for calibration, run in runs.items()
    }


def candidates_of(drivers: Sequence[Driver]) -> list[Candidate]:
    """What the tests measure beside the default and the named calibrations."""
    found = []
    for driver in drivers:
        if answer := _supported_answer(driver):
            found.append(Candidate(*driver.id, answer))
            for n, point in enumerate(driver.outputs.get("front", ()), 1):
                calibration = driver.job.space.calibration(point["calibration"])
                found.append(Candidate(f"{driver.id[0]} point {n}", driver.id[1], calibration))
    return found


def record_tests(summary: Summary, drivers: Sequence[Driver], tests: Tests) -> None:
    for answer, driver in zip(summary.answers, drivers, strict=True):
        if answer.calibration is not None and driver.answer is not None:
            costs = tests.costs(driver.answer)
            known = [cost for cost in costs if cost is not None]
            answer.test_cost = fmean(known) if known else None
            answer.test_runs, answer.test_failures = len(costs), len(costs) - len(known)
            if driver.job.aggregate == "relative":
                answer.test_change = tests.relative_change(driver.answer)
