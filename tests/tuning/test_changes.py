"""A tuning whose space, instances or starts change between two `run`s."""

import json
import random
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from cluster_tune.analysis.report import write_report
from cluster_tune.errors import StoreError
from cluster_tune.formats import job_from_dict
from cluster_tune.job import Entry, Objective
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.model import Model
from cluster_tune.tuning.opening.placeholders import untuned_values
from tests.simulated import compare
from tests.tuning.simulated import (
    DEPTH,
    MODE,
    X,
    essence,
    instances,
    make_job,
    noisy,
    quality,
    tune,
    values_of,
)

WIDE = replace(X, high=100)


def repeated(outcome):
    """The runs that are charged twice, though they still count."""
    rows = [row for row in outcome.rows if not row["outdated"]]
    keys = [(r["tuner"], r["calibration_id"], r["instance_name"], r["seed"]) for r in rows]
    return len(keys) - len(set(keys))


@pytest.mark.parametrize("tuner", TUNERS)
def test_a_widened_range_keeps_every_run_and_searches_on(tmp_path, tuner):
    before = tune(tmp_path, make_job(tuner=tuner, budget=60))
    after = tune(tmp_path, make_job(WIDE, MODE, tuner=tuner, budget=200))
    kept = len(before.rows)
    assert "x now takes 0 to 100" in after.said and f"Kept {kept} of {kept}" in after.said
    assert after.rows[:kept] == before.rows and kept < len(after.rows) == after.answer.spent <= 200
    assert not repeated(after)
    # The hybrid's first quarter of so small a budget is spent on its starts.
    assert any(row["params_x"] > 50 for row in after.rows) or tuner == "evoca-paramils"
    assert quality(after.answer.calibration) <= quality(before.answer.calibration)
    again = tune(tmp_path, make_job(WIDE, MODE, tuner=tuner, budget=200))
    assert (again.made, again.answer) == ([], after.answer) and "changed" not in again.said


@pytest.mark.parametrize("tuner", ["clois", "focused-ils", "model"])
def test_one_answer_holds_after_a_change(tmp_path, tuner):
    job = make_job(WIDE, MODE, DEPTH, tuner=tuner, budget=100)
    for folder, slots in (("whole", 1), ("broken", 7)):
        tune(tmp_path / folder, make_job(tuner=tuner, budget=50), slots=slots)
    whole = tune(tmp_path / "whole", job, slots=1)
    tune(tmp_path / "broken", job, kill_at=15, slots=7)
    tune(tmp_path / "broken", job, pause_at=15, slots=2)
    broken = tune(tmp_path / "broken", job, slots=5)
    assert (essence(broken.rows), broken.answer) == (essence(whole.rows), whole.answer)


NARROWINGS = {
    "range": (make_job(replace(X, high=25), MODE), lambda v: v["x"] <= 25),
    "step": (make_job(replace(X, step=5), MODE), lambda v: v["x"] % 5 == 0),
    "values": (make_job(X, replace(MODE, values=("a", "c"))), lambda v: v["mode"] != "b"),
    "forbidden": (make_job(forbid=[compare("x", ">", 25)]), lambda v: v["x"] <= 25),
    "removed": (make_job(X), lambda v: v.get("mode", "a") == "a"),
}


@pytest.mark.parametrize("kind", NARROWINGS)
def test_what_is_no_longer_allowed_stays_stored_and_is_never_the_answer(tmp_path, kind):
    job, allowed = NARROWINGS[kind]
    before = tune(tmp_path, make_job(test=instances("4")))
    assert not allowed(before.answer.calibration) or kind == "step"
    after = tune(tmp_path, replace(job, test=instances("4")))
    kept = [allowed(values_of(row)) for row in before.rows]
    assert essence(after.rows) == essence(before.rows)
    assert [not row["outdated"] for row in after.rows] == kept
    assert f"Kept {sum(kept)} of 100" in after.said and "Raise it to search on" in after.said
    assert allowed(after.answer.calibration) and after.results.summary.complete
    more = tune(tmp_path, replace(job, test=instances("4")), budget=150)
    assert len(more.rows) > 140 and all(allowed(values_of(row)) for row in more.rows[100:])
    assert len(more.results.read("evaluations", current=True)) == len(more.rows) - kept.count(False)
    if kind in ("values", "removed"):
        write_report(tmp_path)
    back = tune(tmp_path, make_job(), budget=150)
    assert back.rows[:100] == before.rows


def test_a_new_parameter_had_its_default(tmp_path):
    before = tune(tmp_path, make_job())
    after = tune(tmp_path, make_job(DEPTH, X, MODE, budget=200))
    assert [values_of(row) for row in after.rows[:100]] == [
        values_of(row) | {"depth": 2} for row in before.rows
    ]
    assert after.answer.calibration["depth"] == 3 and not repeated(after)
    assert pq.read_table(tmp_path / "evaluations")["params_depth"].null_count == 0


def test_a_new_parameter_needs_a_default_only_if_it_was_active(tmp_path):
    tune(tmp_path, make_job())
    manifest, bare = (tmp_path / "manifest.json").read_bytes(), replace(DEPTH, default=None)
    with pytest.raises(StoreError, match="new parameter 'depth' has no default"):
        tune(tmp_path, make_job(X, MODE, bare))
    assert (tmp_path / "manifest.json").read_bytes() == manifest
    child = replace(bare, condition=compare("mode", "==", "d"))
    job = make_job(X, replace(MODE, values=("d", *MODE.values)), child)
    assert "Kept 100 of 100" in tune(tmp_path, job).said


def test_a_command_may_spell_out_what_is_not_tuned(tmp_path):
    tune(tmp_path, make_job(command="true {x} --depth 4 {mode}"))
    tuned = tune(tmp_path, make_job(X, MODE, DEPTH, command="true {x} --depth {depth} {mode}"))
    assert {row["params_depth"] for row in tuned.rows} == {4}
    assert "(depth is new, and taken to have been 4)" in tuned.said
    fixed = tune(tmp_path, make_job(X, DEPTH, command="true {x} --depth {depth} b"))
    assert "(mode is gone, and taken to be b)" in fixed.said
    assert all(
        (json.loads(row["former_params"]) == {"mode": "b"}) == (not row["outdated"])
        for row in fixed.rows
    )
    with pytest.raises(StoreError, match=r"(?s)target 'command'.*start_from"):
        tune(tmp_path, make_job(X, command="true {x} --fast b"))


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("s {x}", "s {x} --depth {depth}", {}),
        ("s {x}", "s -d={depth} {x}", {}),
        ("s -v {x}", "s -v {depth} {x}", {}),
        ("s -d=9 {x}", "s -d={depth} {x}", {"depth": "9"}),
        ("s {x} c", "s {x} {mode}", {"mode": "c"}),
        ("s {x}", "s {x} {fast?--fast}", {"fast": False}),
        ("s {x} --fast", "s {x} {fast?--fast:--slow}", {"fast": True}),
        ("s {x} --quiet", "s {x} {mode}", None),
        ("s {x} --quiet", "s {x} {depth}", None),
        ("s {x}", "s {x} {depth} --quiet", None),
        ("s {x} 1", "t {x} {depth}", None),
    ],
)
def test_commands_that_differ_only_in_new_parameters(old, new, values):
    small, large = Space([X]), Space([X, MODE, DEPTH, Parameter("fast", "boolean")])
    assert untuned_values(old.split(), small, new.split(), large) == values
    assert untuned_values(new.split(), large, old.split(), small) == values


def test_a_forgotten_default_or_a_start_costs_no_run(tmp_path):
    before = tune(tmp_path, make_job(replace(X, default=None), MODE, test=instances("4")))
    after = tune(tmp_path, make_job(test=instances("4")))
    assert "the default of x" in after.said and after.rows == before.rows
    assert after.answer == before.answer
    assert after.results.tests.to_pylist()[-1]["params_x"] == 10
    started = tune(tmp_path, make_job(starts=((3, "c"),), budget=130))
    assert {"x": 3, "mode": "c"} in map(values_of, started.rows[100:])


def test_the_line_names_only_what_has_changed(tmp_path):
    def featured(*values):
        return tuple(
            replace(i, features=(v,)) for i, v in zip(instances(*"12"), values, strict=True)
        )

    job = make_job(budget=10, starts=((3, "c"),), train=featured(1, 2))
    tune(tmp_path, job)
    job = replace(job, space=Space([X, MODE, DEPTH]), starts=((3, "c", 2),))
    assert "(depth is new, and taken to have been 2)" in tune(tmp_path, job).said
    job = replace(job, space=Space([X, MODE, replace(DEPTH, condition=compare("x", "<", 9))]))
    assert "(the condition of depth)" in tune(tmp_path, job).said
    assert "(the features)" in tune(tmp_path, replace(job, train=featured(2, 1))).said


def test_training_instances_come_and_go(tmp_path):
    before = tune(tmp_path, make_job())
    after = tune(
        tmp_path, make_job(train=instances("2", "3", "4"), test=instances("1"), budget=160)
    )
    assert "1 more training instance; 1 training instance gone" in after.said
    assert [bool(r["outdated"]) for r in after.rows[:100]] == [
        r["instance_name"] == "1" for r in before.rows
    ]
    assert {row["instance_name"] for row in after.rows[100:]} == {"2", "3", "4"}


def test_tuners_that_the_job_no_longer_names_follow_a_change(tmp_path):
    own = Entry("narrow", "random", space=Space([replace(X, high=20), MODE]))
    tune(tmp_path, make_job(entries=(own,), budget=30, compare={"mine": (5, "c")}))
    after = tune(tmp_path, make_job(DEPTH, X, MODE, budget=30))
    narrow, _ = after.results.summary.answers
    assert narrow.spent == 30 and narrow.calibration["depth"] == 2
    assert after.results.job.compare == {"mine": (2, 5, "c")}


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_changes_loses_and_alters_no_run(tmp_path, seed):
    rng, ran = random.Random(seed), []
    xs = [X, WIDE, replace(X, high=20), replace(X, kind="real")]
    xs.append(Parameter("x", "ordinal", (10, "20", 30.5), default=10))
    modes = [None, MODE, replace(MODE, values=("a", 1))]
    for round_ in range(1, 6):
        chosen = [rng.choice(xs), rng.choice(modes), rng.choice([None, DEPTH])]
        train = instances(*rng.sample("1234", 3))
        job = make_job(*filter(None, chosen), tuner="random", budget=20 * round_, train=train)
        outcome = tune(tmp_path, job, kill_at=rng.choice([None, 12]))
        for row, (earlier, values) in zip(outcome.rows, ran, strict=False):
            now = json.loads(row["former_params"] or "{}") | values_of(row)
            assert essence([row]) == earlier and float(now["x"]) == float(values["x"])
            assert all(str(now[name]) == str(values[name]) for name in values.keys() - {"x"})
        assert len(outcome.rows) >= len(ran)
        ran += [(essence([row]), values_of(row)) for row in outcome.rows[len(ran) :]]


def sized(values, instance, seed):
    return Result(noisy(values, instance, seed), metrics={"size": values["x"]})


def test_a_narrowed_tuning_with_no_budget_left_judges_its_constraints_again(tmp_path):
    keys = {"target": {"command": "true {x}", "metrics": {"size": "(.+)"}}, "budget": 1}
    keys |= {"instances": {"train": {"names": [1]}}, "parameters": {"x": {"range": [0, 9]}}}
    limits = job_from_dict(keys | {"constraints": ["size <= 30"]}, tmp_path, "job").constraints
    job = make_job(tuner="model", constraints=limits)
    assert tune(tmp_path, job, sized).answer.outputs["feasible"]
    narrow = replace(job, space=Space([replace(X, low=31, default=31), MODE]))
    answer = tune(tmp_path, narrow, sized).answer
    assert answer.calibration["x"] > 30 and answer.outputs["means"]["size"] > 30
    assert answer.outputs["feasible"] is False
    answer = tune(tmp_path, job, sized).answer
    assert answer.outputs["feasible"] and answer.calibration["x"] <= 30


def test_a_front_follows_a_change_and_outlives_a_release(tmp_path, monkeypatch):
    job = make_job(tuner="model", objectives=(Objective("cost"), Objective("size")))
    before = tune(tmp_path, job, sized).answer
    monkeypatch.setattr(Model, "revision", 99)
    assert tune(tmp_path, job, sized).answer == before
    low = before.calibration["x"] + 1 if before.calibration["x"] < 40 else 0
    narrow = Space([replace(X, low=low, high=50 if low else 39, default=None), MODE])
    after = tune(tmp_path, replace(job, space=narrow), sized)
    assert not after.made and after.answer.calibration != before.calibration
    front = {repr(p["calibration"]): p["means"] for p in after.answer.outputs["front"]}
    assert front[repr(after.answer.calibration)] == after.answer.outputs["means"]
