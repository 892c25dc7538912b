from dataclasses import replace

import pytest

from benchmarks.simulation import simulate, simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.runs import Result
from cluster_tune.space import Expression
from tests.engine.guard.machines import healthy
from tests.simulated import make_job


def follow(perform, slots=2, target=None):
    """Each line that is said, with the results known by then, and each `slow_run` that is shown."""
    job, log, said, shown = make_job("random", target=target), Ledger(), [], set()
    executor = SimulatedExecutor(perform, slots)
    engine = Engine(job, log, executor, say=lambda line: said.append((len(log.results), line)))
    driver = Driver(job, job.entries[0], 0, [job.budget], log)
    engine.complete([driver], lambda: shown.add(engine.session.slow_run))
    return engine, said, shown - {None}


def test_a_cost_that_never_changes_is_said_early_and_once():
    engine, [(results, line)], _ = follow(lambda run: replace(healthy(run), cost=20.0))
    assert results < 40
    assert "never changes: every run has given 20" in line
    assert [*engine.session.notices.values()] == [line]


def test_nothing_is_said_where_the_cost_of_failures_may_tell_calibrations_apart():
    priced = {"failure_formula": Expression("name", ("gap",))}

    def perform(run):
        if run.instance == "1":
            return Result(1000.0, "unsolved", 1, metrics={"gap": run.calibration[0]})
        return replace(healthy(run), cost=20.0)

    assert not any("never changes" in line for _, line in follow(perform, target=priced)[1])
    [(_, line)] = follow(lambda run: replace(healthy(run), cost=20.0), target=priced)[1]
    assert "never changes" in line


def test_the_notice_also_names_a_cost_that_depends_on_the_instance_alone():
    _, [(_, line)], _ = follow(lambda run: replace(healthy(run), cost=float(run.instance)))
    assert "never changes with the calibration" in line


def test_the_notice_goes_when_the_cost_changes_after_all():
    late = list(simulate(make_job("random"), healthy).log.results)[100:]
    engine, said, _ = follow(lambda run: replace(healthy(run), cost=1.0 + (run in late)))
    assert len(said) == 2
    assert not engine.session.notices


@pytest.mark.parametrize("slots", [1, 2])
def test_a_run_that_takes_far_longer_than_all_others_is_named(slots):
    slow = list(simulate(make_job("random"), healthy).log.results)[50]
    engine, said, shown = follow(
        lambda r: replace(healthy(r), wall_seconds=200 if r == slow else 2), slots
    )
    [(_, line)] = said
    assert f"on instance {slow.instance} with seed {slow.seed}" in line
    assert "No `cutoff`" in line
    assert any("199 s so far" in sentence for sentence in shown)
    assert engine.session.slow_run is None


def test_runs_that_wait_for_the_target_to_load_are_not_named():
    loading = [10, 12]  # seconds, which a result's own time leaves out

    def perform(run):
        return replace(healthy(run), wall_seconds=loading.pop() if loading else 0.1)

    job, executor = make_job("random"), SimulatedExecutor(perform, 2)
    wait = executor.wait
    executor.wait = lambda timeout: [
        done._replace(results=[replace(result, wall_seconds=0.1) for result in done.results])
        for done in wait(timeout)
    ]
    assert not simulate_on(job, executor).said
