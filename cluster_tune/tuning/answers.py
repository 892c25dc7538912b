"""The tuners' answers: as the summary gives them, and as candidates for the tests."""

from collections.abc import Sequence
from pathlib import Path

from cluster_tune.analysis import load
from cluster_tune.analysis.calibrations import not_defaulted
from cluster_tune.engine import Driver
from cluster_tune.execution.target import command_line
from cluster_tune.job import Job
from cluster_tune.space import Calibration
from cluster_tune.store.columns import Columns
from cluster_tune.store.summary import Answer, Summary
from cluster_tune.tuners.protocol import Tally
from cluster_tune.tuning.testing import Candidate, Tests


def answer_of(driver: Driver, columns: Columns) -> Answer:
    job, calibration = driver.job, _supported_answer(driver)
    answer = Answer(*driver.id, driver.spent, driver.total, driver.stopped)
    answer.seconds, answer.budget_seconds = driver.seconds, driver.limit.seconds
    if calibration is not None:
        tally = driver.tallies.get(calibration, Tally())
        answer.calibration = job.space.named(calibration)
        answer.calibration_id = columns.identify(calibration)
        if tally.successes:
            answer.cost = (-tally.mean if job.maximise else tally.mean) + 0.0
        answer.runs, answer.failures = tally.runs, tally.runs - tally.successes
        answer.capped = _only_capped(driver, calibration) if job.target.capping else 0
        answer.command = command_line(job, calibration)
        answer.outputs = driver.outputs
    return answer


def _supported_answer(driver: Driver) -> Calibration | None:
    """The tuner's answer, unless nothing has succeeded: failures alone cannot choose one."""
    answer, results = driver.answer, driver.log.results
    if any(results[run].status == "ok" for run in driver.runs):
        return answer
    earlier = (
        result.status == "ok" for run, result in results.items() if run.calibration == answer
    )
    return answer if any(earlier) else None


def _only_capped(driver: Driver, calibration: Calibration) -> int:
    """On how many pairs of instance and seed a calibration was capped, and never run to the end."""
    own = [run for run in driver.runs if run.calibration == calibration]
    ended = [run for run in own if driver.log.results[run].status != "capped"]
    return len({(r.instance, r.seed) for r in own} - {(r.instance, r.seed) for r in ended})


def candidates_of(drivers: Sequence[Driver]) -> list[Candidate]:
    """What the tests measure beside the default and the named calibrations."""
    found = []
    for driver in drivers:
        if answer := _supported_answer(driver):
            found += [Candidate(*driver.id, answer), *_front(driver)]
    return found


def _front(driver: Driver) -> list[Candidate]:
    (tuner, repetition), space = driver.id, driver.job.space
    outputs = driver.outputs if driver.job.objectives else {}
    return [
        Candidate(f"{tuner} point {number}", repetition, space.calibration(point["calibration"]))
        for number, point in enumerate(outputs.get("front", ()), 1)
    ]


def earlier_answers(folder: Path, count: int) -> list[Candidate]:
    """Up to `count` of each tuner's earlier answers, spread over its budget."""
    from cluster_tune.analysis.search.trajectory import milestones

    return [Candidate(*milestone) for milestone in milestones(load(folder), count)]


def short_command(job: Job, calibration: Calibration) -> str:
    """A command line that leaves to the target whatever is its default."""
    only = not_defaulted(job.space, job.space.named(calibration))
    return command_line(job, calibration, only=only)


def record_tests(summary: Summary, drivers: Sequence[Driver], tests: Tests) -> None:
    for answer, driver in zip(summary.answers, drivers, strict=True):
        if answer.calibration is not None and driver.answer is not None:
            tally = tests.tally(driver.answer)
            answer.test_cost = tally.mean if tally.successes else None
            answer.test_runs, answer.test_failures = tally.runs, tally.runs - tally.successes


def record_verdicts(summary: Summary, folder: Path) -> None:
    """Add what the tests show. The folder must already hold their runs, and this summary."""
    study = load(folder).study()
    first, *rest = study.verdicts
    summary.verdict, summary.keep_default = first.sentence, first.keep_default
    summary.comparisons, summary.remarks = [verdict.sentence for verdict in rest], study.remarks


def record_cautious_costs(summary: Summary, folder: Path) -> None:
    """Make untested answers comparable, though each met other instances and numbers of runs.

    The folder must already hold their runs, and this summary.
    """
    from cluster_tune.analysis.search.convergence import cautious_costs

    found = cautious_costs(load(folder).study())
    for answer in summary.answers:
        # The last digits depend on the order in which the runs happened to be stored.
        cost = found.get(answer.calibration_id or "")
        answer.cautious_cost = None if cost is None else float(f"{cost:.8g}")
