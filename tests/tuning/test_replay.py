"""What the driver does with rejected calibrations, withdrawn results and results as they come."""

import threading
from dataclasses import dataclass, replace

import pytest

from cluster_tune.engine import Ledger
from cluster_tune.job import Budget
from cluster_tune.runs import Result, Run
from cluster_tune.store.store import Store
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.protocol import Tuner
from tests import simulated
from tests.tuning.simulated import essence, make_job, noisy, tune


@pytest.mark.parametrize("tuner", TUNERS)
def test_a_rejected_calibration_is_never_run_again_nor_the_answer(tmp_path, tuner):
    def picky(values, instance, seed):  # the best calibrations are useless on one instance
        useless = values["x"] >= 35 and instance == "3"
        return Result(None, "rejected") if useless else noisy(values, instance, seed)

    job = make_job(tuner=tuner, budget=120)
    job = replace(job, target=replace(job.target, failure_cost=-100.0))
    outcome, rejected = tune(tmp_path / "a", job, picky, slots=6), set()
    for row in outcome.rows:
        assert row["calibration_id"] not in rejected
        if row["status"] == "rejected":
            rejected.add(row["calibration_id"])
    assert rejected and outcome.answer.calibration_id not in rejected
    tune(tmp_path / "b", job, picky, kill_at=20, slots=1)
    other = tune(tmp_path / "b", job, picky, slots=2)
    assert (essence(other.rows), other.answer) == (essence(outcome.rows), outcome.answer)


def test_a_tuning_in_which_nothing_succeeded_has_no_answer(tmp_path):
    outcome = tune(tmp_path, make_job(budget=20), lambda *run: Result(None, "timeout"))
    assert outcome.results.best is None and outcome.results.summary.nothing_succeeded


@pytest.mark.parametrize("tuner", ["clois", "model"])
@pytest.mark.parametrize("on_disk", [False, True])
def test_withdrawn_results_leave_no_trace_in_the_answer(tmp_path, tuner, on_disk):
    job = simulated.make_job(tuner, budget=70)
    whole = simulated.drive(job, simulated.target(simulated.noisy))
    wrong, log = simulated.sequence(whole)[40:43], Store(tmp_path, job) if on_disk else Ledger()
    misled = simulated.drive(
        job, simulated.target(lambda run: -9 if run in wrong else simulated.noisy(run)), 4, log
    )
    assert simulated.sequence(misled) != simulated.sequence(whole)
    known = dict(log.results)
    log.withdraw(wrong, "the licence server was down")
    assert list(log.results) == [run for run in known if run not in wrong]
    misled.restart()
    misled.advance()
    assert misled.spent == 40 and wrong[0] in misled.missing
    again = simulated.drive(job, simulated.target(simulated.noisy), 4, log)
    assert (simulated.sequence(again), again.answer) == (simulated.sequence(whole), whole.answer)


@dataclass(frozen=True)
class Impatient(Tuner):
    """Keeps every slot busy, and draws new runs in the background."""

    def start(self, problem, rng):
        return problem, (), 1, (float("inf"), None)

    def step(self, state, evaluate, rng):
        problem, going, slots, best = state
        seed = rng.seed()

        def draw():
            THREADS.add(threading.current_thread())
            return [(seed + i) % 51 for i in range(slots + 1 - len(going))]

        drawn = evaluate.once(draw, going)
        going += tuple(Run((x, "a"), "1", seed) for x in drawn)
        ended, slots = evaluate.first(going, slots)
        best = min([best, *zip(evaluate(ended), (run.calibration for run in ended), strict=True)])
        if best[1]:
            evaluate.best(best[1])
        return problem, tuple(run for run in going if run not in ended), slots, best


THREADS = set()


@pytest.mark.parametrize(
    "budgets", [(Budget(40), Budget(70)), (Budget(None, 80), Budget(None, 140))]
)
def test_a_tuner_that_takes_results_as_they_come_loses_nothing(tmp_path, monkeypatch, budgets):
    monkeypatch.setitem(TUNERS, "impatient", f"{__name__}:Impatient")
    small, large = (make_job(tuner="impatient", budget=b, reproducible=False) for b in budgets)
    steps = [(small, {"kill_at": 12}), (small, {"pause_at": 12}), (small, {})]
    steps += [(large, {"kill_at": 12}), (large, {})]
    rows, done = [], set()
    for slots, (job, how) in enumerate(steps, 3):
        outcome = tune(tmp_path, job, slots=slots, **how)
        assert outcome.rows[: len(rows)] == rows and "afresh" not in outcome.said
        stored = [r for t in ("evaluations", "unused") for r in outcome.results.read(t).to_pylist()]
        assert done <= {row["run_id"] for row in stored}
        assert len({(row["params_x"], row["seed"]) for row in stored}) == len(stored)
        done = {row["run_id"] for row in stored}
        rows = outcome.rows
        assert how or len(rows) == (40 if job is small else 70)
    cheapest = min(rows, key=lambda row: row["cost"])
    assert outcome.answer.calibration_id == cheapest["calibration_id"]
    assert len(THREADS) > 1
