"""A driver's state, as the summary gives it."""

from collections.abc import Sequence

from cluster_tune.engine import Driver
from cluster_tune.execution.target import command_line
from cluster_tune.store.columns import Columns
from cluster_tune.store.summary import Answer, Summary
from cluster_tune.tuners.protocol import Tally
from cluster_tune.tuning.testing import Tests


def answer_of(driver: Driver, columns: Columns) -> Answer:
    job, account, calibration = driver.job, driver.account, driver.answer
    answer = Answer(*driver.id, account.spent, account.total, driver.stopped)
    if calibration is not None:
        tally = driver.tallies.get(calibration, Tally())
        answer.calibration = job.space.named(calibration)
        answer.calibration_id = columns.identify(calibration)
        if tally.successes:
            answer.cost = (-tally.mean if job.maximise else tally.mean) + 0.0
        answer.runs, answer.failures = tally.runs, tally.runs - tally.successes
        answer.command = command_line(job, calibration)
        answer.outputs = driver.tuner.outputs(driver.position.state)
    return answer


def record_tests(summary: Summary, drivers: Sequence[Driver], tests: Tests) -> None:
    for answer, driver in zip(summary.answers, drivers, strict=True):
        if driver.answer is not None:
            tally = tests.tally(driver.answer)
            answer.test_cost = tally.mean if tally.successes else None
            answer.test_runs, answer.test_failures = tally.runs, tally.runs - tally.successes
