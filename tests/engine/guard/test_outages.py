import random
from dataclasses import replace

import pytest

from benchmarks.simulation import simulate, simulate_on
from cluster_tune.engine import Engine, Ledger
from cluster_tune.errors import Broken
from cluster_tune.job import Cluster, Queue
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random
from tests.engine.guard.machines import (
    NO_LICENCE,
    Runs,
    during,
    evaluations,
    healthy,
    machine,
    partly_crashing,
    timed_job,
    timing,
    tune,
)
from tests.simulated import drive, make_job, sequence

SHOWS_AS = {
    "crash": NO_LICENCE,
    "time-out": Result(None, "timeout", 8, stderr="it took 8 s"),
    "wrong cost": Result(0.0, "ok", 0.01),
    "slow wrong cost": Result(1e6, "ok", 2, 2),
}


def expected(job, works=healthy):
    return evaluations(simulate(job, works, controls=False))


@pytest.mark.parametrize("seed", range(40))
def test_one_answer_holds_with_outages_at_random_moments(seed):
    rng = random.Random(seed)
    job = make_job(rng.choice(["random", "clois", "evoca", "focused-ils"]), budget=120, seed=seed)
    works, broken = rng.choice([healthy, partly_crashing]), rng.choice([*SHOWS_AS.values()])
    slots = rng.choice([1, 3, 12, {"a": 2, "b": 4}])
    length = tune(job, lambda run, at: works(run), slots).seconds
    starts = [rng.uniform(0.3, 1) * length for _ in range(3)]
    spans = [(start, start + rng.choice([0.3, 3, 30])) for start in starts]
    assert evaluations(tune(job, during(spans, broken, works), slots)) == expected(job, works)


def test_an_outage_that_looks_like_the_real_crashes_is_not_charged():
    job, crash = make_job("random", budget=300), Result(None, "crashed", 0.01, stderr="signal 11")
    done = tune(job, during([(40, 50)], crash, partly_crashing))
    assert evaluations(done) == expected(job, partly_crashing)


def test_an_outage_that_gives_one_plausible_cost_is_not_charged():
    job = make_job("random", budget=300)
    assert evaluations(tune(job, during([(40, 60)], Result(2.0, "ok", 1.5)))) == expected(job)


def test_crashes_whose_messages_all_differ_cost_few_controls():
    def perform(run):
        crash = Result(None, "crashed", 2, stderr="".join(chr(97 + int(d)) for d in str(run.seed)))
        return crash if run.seed % 3 == 0 else healthy(run)

    assert (
        len(simulate(make_job("evoca", budget=300), perform, 2).log.controls) < 60
    )  # for 100 crashes


def test_an_outage_is_told_by_time_outs_while_no_run_has_succeeded():
    job = make_job("clois", budget=60)

    def works(run):
        return SHOWS_AS["time-out"] if run.calibration[0] > 0.8 else healthy(run)

    assert evaluations(tune(job, during([(5, 30)], NO_LICENCE, works), 3)) == expected(job, works)


@pytest.mark.parametrize("shown", ["crash", "wrong cost"])
def test_a_second_outage_does_not_make_the_first_look_real(shown):
    job = make_job("random", budget=100)
    spans = [(60 + 3 * i, 62.5 + 3 * i) for i in range(4)]
    assert evaluations(tune(job, during(spans, SHOWS_AS[shown]), 2)) == expected(job)


def test_the_user_hears_of_an_outage_and_of_its_end():
    began, ended = tune(make_job("random"), during([(20, 30)], NO_LICENCE)).said
    assert "no licence" in began
    assert "over" in ended


@pytest.mark.parametrize("shown", SHOWS_AS)
def test_a_lasting_outage_pauses_and_the_tuning_carries_on_to_the_same_answer(shown):
    job = make_job("clois")
    paused = tune(job, during([(40, 1e9)], SHOWS_AS[shown]))
    assert "outage" in paused.paused
    assert 160 < paused.seconds < 250
    assert all(
        result == replace(healthy(run), worker=result.worker)
        for run, result in paused.log.results.items()
    )
    assert evaluations(tune(job, lambda run, at: healthy(run), log=paused.log)) == expected(job)


def test_one_instance_that_is_away_is_waited_for():
    job = make_job("random")

    def perform(run, at):
        return NO_LICENCE if run.instance == "3" and 30 < at.time < 50 else healthy(run)

    assert evaluations(tune(job, perform)) == expected(job)


def test_where_time_is_tuned_runs_that_sleep_or_end_at_once_are_not_kept():
    asleep, instant = Result(None, "timeout", 20, 0.0), Result(0.001, "ok", 0.001)
    for broken in (asleep, instant):
        done = tune(timed_job(cutoff=20), during([(30, 60)], broken, timing))
        assert all(result.cost == timing(run).cost for run, result in done.log.results.items())


@pytest.mark.parametrize("works", [healthy, partly_crashing])
@pytest.mark.parametrize("since", [0, 20])
@pytest.mark.parametrize("shown", ["crash", "time-out"])
def test_a_sick_node_is_named_and_dropped_and_its_runs_are_repeated(works, since, shown):
    job, sick = make_job("random", budget=300), SHOWS_AS[shown]
    executor = machine(
        lambda run, at: sick if at.node == "n2" and at.time >= since else works(run),
        {"n1": 2, "n2": 2, "n3": 2},
    )
    done = simulate_on(job, executor)
    assert evaluations(done) == expected(job, works)
    assert done.said and all(line.startswith("n2 ") for line in done.said)


def test_a_node_that_fails_only_some_calibrations_is_dropped():
    job = make_job("random", budget=300)

    def perform(run, at):
        return NO_LICENCE if at.node == "n2" and run.calibration[2] == "b" else healthy(run)

    executor = machine(perform, {"n1": 3, "n2": 3})
    done = simulate_on(job, executor)
    assert evaluations(done) == expected(job) and done.said[0].startswith("n2 is dropped")


def test_a_node_that_is_away_is_tried_ever_less_often_and_used_again():
    job, tries = make_job("random", budget=1500, look_ahead=False), []

    def perform(run, at):
        tries.extend([at.time] * (at.node == "n2"))
        return NO_LICENCE if at.node == "n2" and 20 < at.time < 500 else healthy(run)

    done = tune(job, perform, {"n1": 2, "n2": 2})
    assert evaluations(done) == expected(job) and done.said[1:] == ["n2 works again."]
    assert 1 <= sum(250 < time < 500 for time in tries) <= 3
    assert sum(time > 500 for time in tries) > 100


def test_in_a_queue_a_sick_node_is_given_back():
    job = make_job("random", budget=300, cluster=Cluster(queue=Queue()))
    executor = machine(lambda r, at: NO_LICENCE if at.node == "b" else healthy(r), {"a": 2, "b": 2})
    assert evaluations(simulate_on(job, executor)) == expected(job)
    assert list(executor.dropped) == ["b"]


@pytest.mark.parametrize("slots", [1, 2, 4])
@pytest.mark.parametrize("first", [0, 5, 9])
def test_several_hangs_in_a_short_tuning_are_not_charged(slots, first):
    job = make_job("random", budget=60)
    spans = [(first + 19 * i, first + 19 * i + 3) for i in range(6)]
    assert evaluations(tune(job, during(spans, SHOWS_AS["time-out"]), slots)) == expected(job)


def test_crashes_that_strike_at_random_still_count():
    rng, crash = random.Random(1), Result(None, "crashed", 0.5, stderr="signal 11")

    def perform(run, at):
        return crash if run.calibration[0] < 0.5 and rng.random() < 0.4 else healthy(run)

    done = tune(make_job("random", budget=600), perform)
    risky = [result.failed for run, result in done.log.results.items() if run.calibration[0] < 0.5]
    assert 0.3 < sum(risky) / len(risky) < 0.5
    assert not done.said


@pytest.mark.parametrize("hangs", [(), (100, 160)])
def test_capped_runs_are_no_failures_unless_every_run_hangs(hangs):
    job, log, rng = timed_job(cutoff=100), Ledger(), Random(0)
    runs = [Run(job.space.sample(rng), "0", seed, 1.8) for seed in range(600)]

    def perform(run, at):
        return timing(run, 50 if hangs and hangs[0] < at.time < hangs[1] else 1, 100)

    assert Engine(job, log, machine(perform, 4)).complete([Runs(runs, log)])
    assert [log.results[run].status for run in runs] == [timing(run).status for run in runs]
    assert sum(result.status == "capped" for result in log.results.values()) > 200
    assert len(log.controls) < 8


@pytest.mark.parametrize("slots", [1, 24, {"a": 1, "b": 3}])
def test_a_broken_set_up_keeps_no_result(slots):
    log = Ledger()
    with pytest.raises(Broken, match=r"(?s)all crashed.*'x': 0\.9,.*no licence"):
        tune(make_job("clois"), lambda run, at: NO_LICENCE, slots, log)
    assert not log.results


def test_a_set_up_that_broke_before_a_resume_spoils_nothing():
    log = simulate(make_job("clois", budget=50), healthy).log
    kept = dict(log.results)
    done = tune(make_job("clois"), lambda run, at: NO_LICENCE, log=log)
    assert "worked before" in done.said[0] and "no licence" in done.paused
    assert log.results == kept


def test_a_working_default_shows_that_the_set_up_is_sound():
    job = make_job("random")

    def works(run):
        return healthy(run) if run.calibration == job.space.default else NO_LICENCE

    assert evaluations(simulate(job, works)) == expected(job, works)


@pytest.mark.parametrize("slots", [1, 4, 24])
def test_quick_crashes_do_not_outrun_a_needed_success(slots):
    job = make_job("clois")
    first = sequence(drive(job, healthy))[0]
    done = simulate(job, lambda run: healthy(run) if run == first else NO_LICENCE, slots)
    assert done.drivers[0].account.spent == 200


@pytest.mark.parametrize("shown", ["slow wrong cost", "time-out"])
def test_an_outage_before_the_first_success_is_found_at_the_end(shown):
    job = make_job("random", budget=300)
    done = tune(job, during([(0, 15 * SHOWS_AS[shown].wall_seconds)], SHOWS_AS[shown]), 1)
    assert evaluations(done) == expected(job)


def test_the_failures_of_an_outage_are_stored_as_withdrawn():
    log = tune(make_job("random"), during([(20, 30)], NO_LICENCE)).log
    assert {result.stderr for _, result, _ in log.withdrawn} == {NO_LICENCE.stderr}
    assert not log.held
