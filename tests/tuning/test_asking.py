"""Ask and tell, and the two keys that end a search early."""

import math
import pickle
import random
import re
import subprocess
import sys
import time
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cluster_tune
from cluster_tune.analysis.findings import tables
from cluster_tune.analysis.report import write_report
from cluster_tune.analysis.statistics.arrays import counted_costs, result_columns
from cluster_tune.cli import words
from cluster_tune.engine.account import Account
from cluster_tune.errors import InputError
from cluster_tune.runs import Run, Stop
from cluster_tune.store.lock import in_use
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.protocol import Tuner
from cluster_tune.tuning import api

SPACE = {"x": {"range": [0.0, 1.0], "default": 0.9}}


def bowl(run):
    return 1 + (run.calibration["x"] - 0.2) ** 2 + random.Random(run.seed).gauss(0, 0.005)


def drive(folder, cost=bowl, n=4, most=10**9, order=list, **keys):
    keys = {"budget": 60, "tuner": "clois"} | keys
    with cluster_tune.start(SPACE, out=folder, **keys) as tuning:
        while most > 0 and (runs := tuning.ask(n)):
            for run in order(runs):
                tuning.tell(run, cost(run))
                most -= 1
    return tuning.results


def asked(results):
    return results.evaluations.select(["params_x", "instance_name", "seed", "cost"]).to_pylist()


@pytest.mark.parametrize("tuner", TUNERS)
def test_any_order_and_any_stop_give_the_same_tuning(tmp_path, tuner):
    whole = drive(tmp_path / "a", tuner=tuner, instances=[1, 2], n=1)
    half = drive(tmp_path / "b", tuner=tuner, instances=[1, 2], n=7, most=20, order=reversed)
    assert not half.summary.complete
    resumed = drive(tmp_path / "b", tuner=tuner, instances=[1, 2], n=3, order=reversed)
    assert asked(resumed) == asked(whole)
    assert resumed.summary.complete and resumed.summary.verdict == whole.summary.verdict


def test_without_a_with_block_it_closes_at_the_end(tmp_path):
    tuning = cluster_tune.start(SPACE, budget=60, tuner="clois", out=tmp_path / "a")
    assert "Tuning: 0/60 runs" in repr(tuning)
    for (run,) in iter(tuning.ask, []):
        tuning.tell(run, bowl(run))
    tuning.tell(run, 5.0)  # a run counts as it was first told
    results = cluster_tune.load(tmp_path / "a")
    assert tuning.done and results.summary.complete and not in_use(tmp_path / "a")
    assert asked(results) == asked(drive(tmp_path / "b")) and results.summary.verdict


def test_a_second_start_takes_the_folder_over_unless_a_with_block_holds_it(tmp_path):
    first = cluster_tune.start(SPACE, budget=20, out=tmp_path)
    told, late = first.ask(2)
    first.tell(told, 1.0)
    with cluster_tune.start(SPACE, budget=20, out=tmp_path) as second:
        with pytest.raises(InputError, match="closed"):
            first.tell(late, 2.0)
        second.tell(late, 2.0)
        with pytest.raises(cluster_tune.ClusterTuneError, match="in use"):
            cluster_tune.start(SPACE, budget=20, out=tmp_path)
    assert second.results.evaluations["cost"].to_pylist() == [1, 2]


def test_an_interruption_within_a_step_closes_it_and_loses_nothing(tmp_path, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    tuning = cluster_tune.start(SPACE, budget=60, tuner="clois", out=tmp_path / "a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Account, "charge", interrupted)
        for run in tuning.ask(50):
            tuning.tell(run, bowl(run))
    with pytest.raises(InputError, match="carries on"):
        tuning.ask()
    assert asked(drive(tmp_path / "a")) == asked(drive(tmp_path / "b"))


def test_a_script_that_just_ends_leaves_its_runs_in_the_tables(tmp_path):
    code = (
        f"import cluster_tune; t = cluster_tune.start({SPACE}, budget=9, tuner='random', out='o')"
        "; t.tell(t.ask()[0], 7.0)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert pq.read_table(tmp_path / "o" / "evaluations")["cost"].to_pylist() == [7]


def test_the_engine_makes_the_same_runs(tmp_path):
    def target(calibration, instance, seed):
        return 1 + (calibration["x"] - 0.2) ** 2 + random.Random(seed).gauss(0, 0.005)

    made = cluster_tune.tune(target, SPACE, budget=60, tuner="clois", out=tmp_path / "a", workers=1)
    told = drive(tmp_path / "b")
    assert (asked(told), told.summary.verdict) == (asked(made), made.summary.verdict)
    assert told.summary.verdict.endswith("on 10 fresh seeds")
    assert told.summary.verdict in told._repr_html_()
    with pytest.raises(InputError, match=r"caller of start\(\)"):
        cluster_tune.test(told)


def test_runs_that_are_never_told_are_asked_again(tmp_path):
    rng = random.Random(1)
    lossy = drive(tmp_path / "a", order=lambda runs: [r for r in runs if rng.random() > 0.1])
    assert lossy.summary.complete and asked(lossy) == asked(drive(tmp_path / "b"))
    stuck = drive(tmp_path / "c", order=lambda runs: [r for r in runs if r.calibration["x"] > 0.5])
    assert not stuck.summary.complete


@pytest.mark.parametrize("reproducible", [True, False])
def test_a_caller_with_runs_under_way_gets_none_twice(tmp_path, reproducible):
    rng, flying, seen = random.Random(2), [], []
    with cluster_tune.start(SPACE, budget=40, reproducible=reproducible, out=tmp_path) as tuning:
        while not tuning.done:
            new = tuning.ask(4 - len(flying), again=False)
            flying, seen = flying + new, seen + new
            run = flying.pop(rng.randrange(len(flying)))
            tuning.tell(pickle.loads(pickle.dumps(run)), bowl(run))
    assert len(set(seen)) == len(seen)
    assert tuning.results.best["x"] == pytest.approx(0.2, abs=0.1)


def test_failures_and_measurements(tmp_path):
    def cost(run):
        x = run.calibration["x"]
        return ValueError("diverged") if x < 0.1 else None if x < 0.2 else {"cost": x, "size": 7}

    results = drive(tmp_path, cost, tuner="random", budget=200)
    rows = results.evaluations.to_pylist()
    assert {row["stderr"] for row in rows} == {
        None,
        "ValueError('diverged')",
        "it was told as a failure",
    }
    assert {row["metrics_size"] for row in rows if row["status"] == "ok"} == {7}
    assert 0.2 <= results.recommended["x"] < 0.4
    page, said = write_report(tmp_path).read_text("utf-8"), "\n".join(words.outcome(results))
    assert "diverged" in page and "mean size" in said
    assert not re.search(r"memory|target\(", page + said, re.IGNORECASE)


def test_failures_can_be_made_again(tmp_path):
    assert drive(tmp_path, lambda _: None, tuner="random", budget=10).best is None
    again = drive(tmp_path, tuner="random", budget=10, retry_failures=True)
    assert again.summary.complete and again.evaluations["status"].to_pylist() == ["ok"] * 10
    assert cluster_tune.load(again).best == again.best is not None


@pytest.mark.parametrize("instances", [None, [1, 2]])
def test_the_largest_float_is_a_cost_like_any_other(tmp_path, instances):
    def cost(run):
        return sys.float_info.max if run.calibration["x"] > 0.5 else bowl(run)

    results = drive(tmp_path, cost, instances=instances, budget=30, tuner="random")
    assert results.recommended["x"] < 0.5
    assert "is better" in write_report(tmp_path).read_text("utf-8")
    results = drive(tmp_path / "all", lambda _: sys.float_info.max, instances=[1, 2], budget=30)
    assert results.cost >= 1e250


def test_the_same_answer_from_another_folder_is_no_further_choice(tmp_path):
    keys = {"instances": [1], "test_instances": [2], "tuner": "random", "budget": 10}
    first = drive(tmp_path / "a", lambda run: run.calibration["x"], **keys)
    same = drive(tmp_path / "b", lambda run: 1, start_from=first, **keys)
    start = {"start": [{"x": 0.0}], "start_from": first}
    other = drive(tmp_path / "c", lambda run: run.calibration["x"], **keys, **start)
    assert same.best == first.best != other.best
    assert (same.study().choices, other.study().choices) == (1, 2)


def test_mistakes_are_named(tmp_path):
    with cluster_tune.start(SPACE, budget=9, out=tmp_path) as tuning:
        first, second = tuning.ask(2)
        with pytest.raises(InputError, match="progress=True"):
            tuning.goes_on(first, 1.0)
        with pytest.raises(InputError, match="'n' must be a whole number"):
            tuning.ask("3")
        with pytest.raises(InputError, match="did you mean 'maximise'"):
            cluster_tune.start(SPACE, budget=9, maximize=True)
        with pytest.raises(InputError, match="seconds must be"):
            tuning.tell(first, 1.0, seconds=math.nan)
        with cluster_tune.start(SPACE, [7], 9, out=tmp_path / "other") as other:
            foreign = other.ask()[0]
        with pytest.raises(InputError, match="not a run as ask"):
            tuning.tell(foreign, 1.0)
        first.calibration["x"] = 0.123
        with pytest.raises(InputError, match="unchanged"):
            tuning.tell(first, 1.0)
    with pytest.raises(InputError, match="closed"):
        tuning.tell(second, 1.0)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"good_enough": 1.02}, "the answer is good enough"),
        ({"patience": 40}, "no improvement in 40 runs"),
    ],
)
@pytest.mark.parametrize("tuner", ["model", "random"])
def test_a_search_ends_early_with_the_race_and_the_test(tmp_path, keys, reason, tuner):
    keys = keys | {"budget": 2000, "tuner": tuner}
    results = drive(tmp_path / "a", **keys)
    assert (results.summary.complete, results.summary.reason) == (True, reason)
    assert len(results.evaluations) < 600
    assert results.evaluations["phase"][-1].as_py() == "race"
    assert ": −" in results.summary.verdict and results.cost < 1.05
    assert asked(drive(tmp_path / "a", **keys)) == asked(results)
    while not (resumed := drive(tmp_path / "b", most=60, n=3, **keys)).summary.complete:
        pass
    assert asked(resumed) == asked(results)


def test_another_patience_makes_the_search_go_on(tmp_path):
    first = asked(drive(tmp_path, budget=2000, tuner="random", patience=20))
    results = drive(tmp_path, budget=2000, tuner="random", patience=80)
    assert results.summary.reason == "no improvement in 80 runs"
    assert asked(results)[: len(first)] == first and len(asked(results)) >= len(first) + 80
    assert asked(drive(tmp_path, budget=2000, tuner="random", patience=80)) == asked(results)


def test_a_told_run_began_when_it_was_asked_for(tmp_path):
    began = time.time()
    assert all(
        began < at < time.time() for at in drive(tmp_path).evaluations["started"].to_pylist()
    )


def test_good_enough_does_not_wait_for_the_answer_to_meet_every_instance(tmp_path):
    space = SPACE | {name: {"range": [0.0, 1.0]} for name in "yz"}
    with cluster_tune.start(space, range(20), 400, good_enough=1.1, out=tmp_path) as tuning:
        while runs := tuning.ask(4):
            for run in runs:
                tuning.tell(run, bowl(run))
    assert tuning.results.summary.reason == "the answer is good enough"
    assert len(tuning.results.evaluations) < 200


def test_one_lucky_run_is_not_good_enough(tmp_path):
    costs = iter([2, 2, 0.5, *[2] * 200])
    results = drive(tmp_path, lambda run: next(costs), tuner="model", good_enough=1)
    assert results.summary.reason == "budget spent"


def test_without_instances_the_rank_test_pairs_runs(tmp_path):
    found = tables(drive(tmp_path))
    assert found["wilcoxon-by-run"].rows[0][-1] < 0.05
    assert not [name for name in found if name.endswith("by-instance")]


def test_optuna_s_keywords_lead_to_ours(tmp_path):
    with pytest.raises(InputError, match="did you mean 'maximise'"):
        drive(tmp_path, direction="maximize")


def test_a_cost_that_is_never_good_enough_spends_the_budget(tmp_path):
    results = drive(tmp_path, lambda run: -bowl(run), maximise=True, good_enough=-0.5)
    assert (results.summary.reason, len(results.evaluations)) == ("budget spent", 60)


def test_the_public_names_are_listed():
    assert {"start", "tune", "Results"} <= set(dir(cluster_tune))
    assert all(hasattr(cluster_tune, name) for name in dir(cluster_tune))


def test_an_error_names_keywords_and_not_options(tmp_path):
    drive(tmp_path, budget=5)
    with pytest.raises(cluster_tune.ClusterTuneError, match="start_from='") as refusal:
        drive(tmp_path, budget=5, seed=2)
    assert "--" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_bar_in_a_terminal_and_silence_in_a_pipe(tmp_path, capsys, monkeypatch):
    drive(tmp_path / "a", budget=5)
    assert not capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    drive(tmp_path / "b", budget=5, observer=cluster_tune.Observer())
    assert not capsys.readouterr().out
    monkeypatch.setenv("TERM", "xterm")
    drive(tmp_path / "c", budget=5)
    assert "Tuning" in capsys.readouterr().out


@dataclass(frozen=True)
class Impatient(Tuner):
    """Its answer has full runs, and each other calibration a short or stoppable one."""

    def start(self, problem, rng):
        return problem

    def step(self, problem, evaluate, rng):
        (pair,), other = problem.pairs(1, rng), (round(0.5 + rng.uniform() / 2, 3),)
        limit = {"fidelity": 2} if problem.fidelity else {"stop": Stop(((2, 0.8),), 10)}
        evaluate.best((0.2,))
        evaluate([Run((0.2,), *pair), Run(other, *pair, **limit)])
        return problem


@pytest.mark.parametrize("keys", [{"progress": True}, {"fidelity": [2, 10]}])
def test_a_partial_run_is_neither_a_failure_nor_a_cost(tmp_path, monkeypatch, keys):
    monkeypatch.setitem(TUNERS, "impatient", f"{__name__}:Impatient")
    with cluster_tune.start(SPACE, budget=24, tuner="impatient", out=tmp_path, **keys) as tuning:
        for (run,) in iter(tuning.ask, []):
            for epoch in range(1, 1 + (run.fidelity or 10)):
                cost = run.calibration["x"] + 1 / epoch
                if "progress" in keys and not tuning.goes_on(run, cost):
                    break
            tuning.tell(run, cost)
    results = tuning.results
    assert results.evaluations["status"].to_pylist()[:40] == ["ok", "partial"] * 20
    assert (results.cost, results.summary.failed) == (pytest.approx(0.3), 0)
    assert ": −70%" in results.summary.verdict
    page = write_report(tmp_path).read_text("utf-8")
    assert "No run failed" in page and "Partial runs saved 40%: 40 runs cost as much as 24" in page
    assert ("The cost within a run" in page) == ("progress" in keys)


def test_a_formula_gives_a_failure_its_cost():
    job = api.job_of(len, SPACE, None, None, {"budget": 1, "failure_cost": "100 + gap"})
    rows = [("ok", 3.0, 0.0), ("timeout", None, 7.0), ("timeout", None, None), ("wrong", None, 1.0)]
    cells = [dict(zip(("status", "cost", "metrics_gap"), row, strict=True)) for row in rows]
    table = pa.Table.from_pylist([dict.fromkeys(result_columns([])) | row for row in cells])
    assert counted_costs(table, job) == pytest.approx([3, 107, math.nan, math.nan], nan_ok=True)
