"""Other budgets, other code, `--finish`, `--from` and `--retry-failures`."""

import json
import re
import shutil
from dataclasses import replace
from itertools import count

import pytest

import cluster_tune
from cluster_tune.errors import InputError
from cluster_tune.job import Budget, Objective
from cluster_tune.runs import Result
from cluster_tune.space import Parameter
from cluster_tune.store.store import Store
from cluster_tune.tuners.random_search import RandomSearch
from tests.tuning.simulated import MODE, X, essence, instances, make_job, noisy, quality, tune

CRASH = Result(None, "crashed", stderr="no licence")


@pytest.mark.parametrize("tuner", ["clois", "model"])
def test_a_mistyped_budget_is_lowered(tmp_path, tuner):
    before = tune(tmp_path, make_job(tuner=tuner, budget=10**6), pause_at=50)
    after = tune(tmp_path, make_job(tuner=tuner, budget=100))
    assert after.rows[: len(before.rows)] == before.rows
    assert after.results.summary.complete and len(after.rows) == 100


def test_a_budget_below_what_is_spent_ends_the_tuning_and_can_be_undone(tmp_path):
    before = tune(tmp_path / "a", make_job(budget=200), pause_at=120)
    ended = tune(tmp_path / "a", make_job(budget=20))
    assert ended.results.summary.complete and not ended.made
    assert ended.answer.calibration == before.answer.calibration
    assert "has spent its budget of 20 runs" in ended.said
    whole = tune(tmp_path / "b", make_job(budget=200))
    assert essence(tune(tmp_path / "a", make_job(budget=200)).rows) == essence(whole.rows)


def test_a_budget_in_seconds_is_added_and_raised(tmp_path):
    job = make_job(budget=10**6)
    tune(tmp_path, job, pause_at=30)
    for seconds in (150, 200):
        answer = tune(tmp_path, job, budget_seconds=seconds).answer
        assert (answer.seconds, answer.budget_seconds, answer.spent) == (
            seconds,
            seconds,
            seconds / 2,
        )
    with pytest.raises(InputError, match="above 0"):
        tune(tmp_path, job, budget_seconds=float("nan"))


@pytest.mark.parametrize("revised", [True, False])
def test_changed_code_makes_history_whether_or_not_it_says_so(tmp_path, monkeypatch, revised):
    job = make_job(tuner="random", test=instances("4"))
    before = tune(tmp_path, job, kill_at=40)
    step = RandomSearch.step
    monkeypatch.setattr(RandomSearch, "step", lambda *a: (a[3].seed(), step(*a))[1])
    if revised:
        monkeypatch.setattr(RandomSearch, "revision", 99)
    tested = tune(tmp_path, replace(job, entries=make_job(budget=5).entries), budget=5)
    assert tested.results.summary.answers[0].test_runs
    after = tune(tmp_path, job)
    rows = [row for row in after.rows if row["tuner"] == "random"]
    assert rows[: len(before.rows)] == before.rows and len(rows) >= 99
    assert after.said.count("random cannot be replayed") == 1
    assert "replayed" not in tune(tmp_path, job).said


@pytest.mark.parametrize("kill_at", [40, None])
@pytest.mark.parametrize(
    "other", [lambda logged: [*logged, 0], lambda logged: {}, lambda logged: [[], *logged[1:]]]
)
def test_proposals_that_other_code_wrote_make_history(tmp_path, monkeypatch, other, kill_at):
    job, propose = make_job(tuner="model", budget=60, test=instances("4")), Store.propose

    def propose_otherwise(store, who, value, spent):
        propose(store, who, json.dumps(other(json.loads(value))), spent)
        store.proposals(who)[-1] = value  # the code that wrote it could read it

    with monkeypatch.context() as earlier:
        earlier.setattr(Store, "propose", propose_otherwise)
        before = tune(tmp_path, job, kill_at=kill_at)
    after = tune(tmp_path, job)
    assert after.rows[: len(before.rows)] == before.rows and len(after.rows) == 60
    assert after.results.summary.complete
    assert kill_at or (after.answer, after.made) == (before.answer, [])


def test_an_exhausted_tuning_stays_finished_under_new_code(tmp_path, monkeypatch):
    job = make_job(replace(X, high=12, low=9), tuner="random", budget=500)
    job = replace(job, target=replace(job.target, deterministic=True))
    before = tune(tmp_path, job)
    monkeypatch.setattr(RandomSearch, "revision", 99)
    for _ in range(2):
        after = tune(tmp_path, job)
        assert after.answer == before.answer and after.answer.stopped == "space exhausted"


def test_a_few_more_runs_do_not_lose_the_earlier_answer(tmp_path):
    before = tune(tmp_path, make_job(tuner="focused-ils", budget=200))
    after = tune(tmp_path, make_job(replace(X, low=-1), MODE, tuner="focused-ils", budget=202))
    assert quality(after.answer.calibration) <= quality(before.answer.calibration)


@pytest.mark.parametrize("tuner", ["clois", "focused-ils", "model"])
def test_finish_races_the_finalists_and_tests(tmp_path, tuner):
    job = make_job(tuner=tuner, budget=10**5, test=instances("4"))
    before = tune(tmp_path, job, pause_at=80)
    tune(tmp_path, job, finish=True, kill_at=10)
    after = tune(tmp_path, job)  # it needs no reminder
    summary, race = after.results.summary, after.rows[len(before.rows) :]
    assert (summary.complete, summary.reason) == (True, "finished on request") and summary.verdict
    assert 10 < len(race) <= len(before.rows) / 2 and {row["phase"] for row in race} == {"race"}
    assert {r["calibration_id"] for r in race} <= {r["calibration_id"] for r in before.rows}
    assert quality(after.answer.calibration) <= quality(before.answer.calibration)
    assert not tune(tmp_path, job, finish=True).made
    assert len(tune(tmp_path, job, budget=len(after.rows) + 20).rows) > len(after.rows)


def test_finish_holds_for_a_job_with_more_budget_than_the_last_run_had(tmp_path):
    job = make_job(budget=10**5)
    tune(tmp_path, job, budget=60)
    finished = tune(tmp_path, job, finish=True)
    assert finished.answer.stopped == "finished on request" and 60 < len(finished.rows) <= 90
    assert not tune(tmp_path, job, pause_at=5).made


def test_finish_stays_within_the_budget_and_needs_a_tuning(tmp_path):
    job = make_job(budget=Budget(seconds=200))
    with pytest.raises(InputError, match="no tuning to finish"):
        tune(tmp_path, job, finish=True)
    tune(tmp_path, job, pause_at=90, look_ahead=False)
    assert tune(tmp_path, job, finish=True).answer.seconds <= 200


def test_from_the_same_target_is_evidence_and_is_read_only_once(tmp_path):
    source = tune(tmp_path / "source", make_job(budget=150))
    job, options = (
        make_job(replace(X, high=100), MODE, budget=60),
        {"start_from": tmp_path / "source"},
    )
    whole = tune(tmp_path / "whole", job, **options)
    assert "150 runs count as evidence" in whole.said and len(whole.rows) == 60
    runs = [
        {(r["calibration_id"], r["instance"], r["seed"]) for r in each.rows}
        for each in (source, whole)
    ]
    assert runs[0].isdisjoint(runs[1])
    assert quality(whole.answer.calibration) <= quality(source.answer.calibration)
    tune(tmp_path / "broken", job, kill_at=20, **options)
    shutil.rmtree(tmp_path / "source")
    assert essence(tune(tmp_path / "broken", job, **options).rows) == essence(whole.rows)
    chained = tune(tmp_path / "chained", job, start_from=[whole.results, tmp_path / "broken"])
    assert "210 runs count as evidence" in chained.said
    assert len(chained.results.manifest.origins) == 3


@pytest.mark.parametrize("other", [{"command": "false {params}"}, {"train": instances("7", "8")}])
def test_from_another_target_or_instances_only_guides(tmp_path, other):
    source = tune(tmp_path / "source", make_job(**other), lambda *run: -noisy(*run))
    after = tune(tmp_path / "new", make_job(budget=150), start_from=tmp_path / "source")
    assert "100 runs can only guide the search" in after.said
    assert source.answer.calibration_id in {row["calibration_id"] for row in after.rows[:20]}
    assert after.answer.cost > 0 and quality(after.answer.calibration) < 40


def test_from_counts_the_runs_that_it_cannot_use(tmp_path):
    rows = tune(tmp_path / "old", make_job(tuner="random")).rows
    others = sum(row["params_x"] > 25 or row["instance_name"] == "1" for row in rows)
    job = make_job(replace(X, high=25), MODE, train=instances("2", "3"), budget=5)
    said = tune(tmp_path / "new", job, start_from=tmp_path / "old").said
    counts = re.search(r"(\d+) runs count.* (\d+) runs can only guide", said)
    assert [*map(int, counts.groups())] == [len(rows) - others, others]


def test_from_refuses_what_it_cannot_use(tmp_path):
    tune(tmp_path / "source", make_job(budget=10))
    other = make_job(Parameter("z", "boolean"))
    for folder, job, named, message in [
        ("source", make_job(), "source", "another folder"),
        ("new", other, "source", "no parameter in common"),
        ("new", other, "mistyped", "mistyped holds no results"),
    ]:
        with pytest.raises(cluster_tune.ClusterTuneError, match=message):
            tune(tmp_path / folder, job, start_from=tmp_path / named)


def test_stored_failures_are_repeated_and_only_real_ones_stay(tmp_path):
    def really(values, instance, seed):
        return CRASH if values["x"] < 8 else noisy(values, instance, seed)

    def unlucky(values, instance, seed):  # no control run could tell these from real crashes
        return CRASH if values["x"] > 35 else really(values, instance, seed)

    job = make_job(tuner="random", budget=200, test=instances("4"))
    before = tune(tmp_path, job, unlucky)
    false = sum(row["params_x"] > 35 for row in before.rows)
    real = [row["run_id"] for row in before.rows if row["params_x"] < 8]
    assert false and real
    tune(tmp_path, job, really, retry_failures=True, pause_at=5)
    after = tune(tmp_path, job, really, retry_failures=True)
    assert f"Of {false + len(real)} stored failures, {false} worked" in after.said
    assert [row["order"] for row in after.rows] == list(range(len(after.rows)))
    assert all((row["status"] == "crashed") == (row["params_x"] < 8) for row in after.rows)
    assert set(real) <= {row["run_id"] for row in after.rows}
    assert after.answer.spent >= 199 and after.answer.calibration["x"] > 35
    why = after.results.read("withdrawn")["why"].to_pylist()
    assert (why.count("it worked when it was repeated"), len(why)) == (false, false + len(real))
    assert tune(tmp_path, job, really).answer == after.answer


def test_a_pause_that_is_asked_for_during_the_replay_loses_nothing(tmp_path):
    before = tune(tmp_path, make_job(budget=300))
    paused = tune(tmp_path, make_job(budget=400), pause_at=0)
    assert (paused.results.summary.complete, paused.results.summary.reason) == (False, "enough")
    assert tune(tmp_path, make_job(budget=400)).rows[:300] == before.rows


def test_runs_that_lack_a_goal_s_measurement_only_guide_the_search(tmp_path):
    """As evidence they would count as failures, and never be made again."""
    job = make_job(MODE, tuner="model", budget=12)
    job = replace(job, target=replace(job.target, deterministic=True))
    costs = {"a": 1.0, "b": 2.0, "c": 3.0}
    tune(tmp_path / "cost", job, lambda values, *_: costs[values["mode"]])

    def measured(values, instance, seed):
        return Result(costs[values["mode"]], metrics={"size": -costs[values["mode"]]})

    job = replace(job, objectives=(Objective("cost"), Objective("size")))
    both = tune(tmp_path / "both", job, measured, start_from=tmp_path / "cost")
    assert len(both.answer.outputs["front"]) == 3
    assert "only guide the search, since they lack 'size'" in both.said


def test_a_measurement_added_midway_leaves_the_later_runs_as_evidence(tmp_path):
    made = count()

    def measured(values, instance, seed):
        return Result(noisy(values, instance, seed), metrics={"size": values["x"]})

    def partly(*run):
        return measured(*run) if next(made) >= 20 else noisy(*run)

    rows = tune(tmp_path / "old", make_job(tuner="random", budget=50), partly).rows
    lacking = sum(row["metrics_size"] is None for row in rows)
    job = make_job(tuner="model", budget=10, objectives=(Objective("cost"), Objective("size")))
    new = tune(tmp_path / "new", job, measured, start_from=tmp_path / "old")
    assert f"{50 - lacking} runs count as evidence" in new.said
    assert f"{lacking} runs can only guide the search, since they lack 'size'" in new.said
    inherited = new.results.read("inherited").to_pylist()
    assert all(row["comparable"] == (row["metrics_size"] is not None) for row in inherited)


def test_without_one_answer_a_withdrawal_leaves_the_later_runs_charged(tmp_path):
    made, lasts = count(), range(70, 84)

    def with_an_outage(values, instance, seed):
        down = next(made) in lasts
        return CRASH if down or values["x"] < 8 else noisy(values, instance, seed)

    job = make_job(tuner="model", budget=120, reproducible=False)
    before = tune(tmp_path, job, with_an_outage, pause_at=100, slots=1)
    assert before.results.manifest.stages["model"][0][-1].start.why == "retry"  # some were used
    assert all((row["status"] == "crashed") == (row["params_x"] < 8) for row in before.rows)
    after = tune(tmp_path, job, with_an_outage, slots=1)
    assert after.rows[: len(before.rows)] == before.rows and "afresh" not in after.said
    assert len(after.results.unused) <= 2 and len(after.rows) >= 119
