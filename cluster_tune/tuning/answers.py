"""A lane's state, as the summary gives it."""

from collections.abc import Sequence

from cluster_tune.engine import Lane
from cluster_tune.execution.target import command_line
from cluster_tune.store.columns import Columns
from cluster_tune.store.summary import Answer, Summary
from cluster_tune.tuners.protocol import Tally
from cluster_tune.tuning.testing import Tests


def answer_of(lane: Lane, columns: Columns) -> Answer:
    job, ledger, calibration = lane.job, lane.ledger, lane.answer
    answer = Answer(*lane.id, ledger.spent, ledger.total, lane.stopped)
    if calibration is not None:
        tally = lane.tallies.get(calibration, Tally())
        answer.calibration = job.space.named(calibration)
        answer.calibration_id = columns.identify(calibration)
        if tally.successes:
            answer.cost = (-tally.mean if job.maximise else tally.mean) + 0.0
        answer.runs, answer.failures = tally.runs, tally.runs - tally.successes
        answer.command = command_line(job, calibration)
        answer.outputs = lane.tuner.outputs(lane.position.state)
    return answer


def record_tests(summary: Summary, lanes: Sequence[Lane], tests: Tests) -> None:
    for answer, lane in zip(summary.answers, lanes, strict=True):
        if lane.answer is not None:
            tally = tests.tally(lane.answer)
            answer.test_cost = tally.mean if tally.successes else None
            answer.test_runs, answer.test_failures = tally.runs, tally.runs - tally.successes
