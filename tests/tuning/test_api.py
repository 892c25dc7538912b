import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

import cluster_tune
from cluster_tune.errors import InputError, SetupError, StoreError
from tests.commands import JOB, SOLVER, calls, cli, evaluations, runs_made, write_job

TESTED = JOB.replace('train = "train/*"', 'train = "train/*"\ntest = "test/*"')


def run(folder, **options):
    """Without look-ahead or a test, whose runs would be counted among the solver's calls."""
    options = {"workers": 1, "look_ahead": False, "test": False} | options
    return cluster_tune.run(folder / "job.toml", folder / "out", **options)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write_job(folder)
    run(folder)
    return folder


@pytest.fixture
def moved(original, tmp_path):
    """A finished tuning, with its job, in another place."""
    return shutil.copytree(original, tmp_path / "moved")


def test_tune_takes_a_closure_and_returns_the_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peak = 0.7

    def score(calibration, instance, seed):
        return instance - abs(calibration["x"] - peak)

    parameters = {"x": {"range": [0.0, 1.0], "default": 0.1}}
    results = cluster_tune.tune(
        score, parameters, [1, 2, 3], 90, test_instances=range(4, 14), tuner="clois", maximise=True
    )
    assert results.best == {"x": peak}
    assert results.evaluations.num_rows == 90
    assert results.tests.num_rows == 60
    assert results.summary.best.test_cost == pytest.approx(8.5)
    assert results.folder.resolve().parent == tmp_path / "results"
    with pytest.raises(InputError, match=r"call tune\(\) again"):
        cluster_tune.test(results.folder)


def test_a_larger_budget_continues_elsewhere_and_repeats_no_run(original, moved):
    assert run(moved).summary.complete
    assert runs_made(moved) == 60
    run(moved, budget=90)
    assert runs_made(moved) == 90
    assert evaluations(moved / "out")[:60] == evaluations(original / "out")


def test_a_campaign_grows_by_what_is_new(original, moved):
    run(moved, tuner="random")
    assert runs_made(moved) == 120
    (moved / "job.toml").write_text("repetitions = 2\n" + JOB)
    answers = run(moved).summary.answers
    assert runs_made(moved) == 180
    assert [(a.tuner, a.repetition) for a in answers] == [("clois", 0), ("clois", 1), ("random", 0)]
    assert evaluations(moved / "out")[:60] == evaluations(original / "out")
    assert all(name in cli("best", moved / "out") for name in ("clois", "random"))


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("job.toml", "seed = 2\n" + JOB, "'seed' was 1, is 2"),
        ("job.toml", JOB.replace("[target]", "[target]\nmaximise = true"), "maximise"),
        ("job.toml", JOB.replace("{y}", "{y} --fast"), "target .*--fast"),
        (
            "job.toml",
            JOB.replace('tuner = "clois"', "") + '[[tuners]]\nname = "clois"\nr = 4',
            "tuner 'clois': r was 3, is 4",
        ),
        ("solver.sh", SOLVER.replace("30", "40"), "solver.sh"),
        ("train/a", "0.0", "instance 'train/a': content"),
    ],
)
def test_a_resume_names_what_would_mix_results(moved, file, content, named):
    manifest = (moved / "out/manifest.json").read_bytes()
    (moved / file).write_text(content)
    with pytest.raises(StoreError, match=named):
        run(moved)
    assert (moved / "out/manifest.json").read_bytes() == manifest


def test_a_mended_set_up_starts_clean(original, tmp_path):
    write_job(tmp_path)
    (tmp_path / "solver.sh").write_text("#!/bin/sh\necho 'libfoo.so: not found' >&2\nexit 3")
    with pytest.raises(SetupError, match=r"(?s)solver\.sh .*train/.* 90 5.*libfoo\.so: not found"):
        run(tmp_path)
    write_job(tmp_path)
    run(tmp_path)
    assert evaluations(tmp_path / "out") == evaluations(original / "out")


def test_tests_come_later_on_common_seeds_and_are_not_repeated(moved):
    (moved / "job.toml").write_text(TESTED + "[test]\nseeds = 2\n")
    assert "default" in run(moved, test=True).summary.verdict
    assert runs_made(moved) == 60 + 2 * 6
    shown = cli("test", moved / "out", "--compare", "mine: x=31 y=1", "--seeds", 3, "--workers", 2)
    assert "tuned against mine" in shown
    assert runs_made(moved) == 60 + 3 * 9
    pairs = {}
    for row in cluster_tune.load(moved / "out").tests.to_pylist():
        pairs.setdefault(row["candidate"], set()).add((row["instance_name"], row["seed"]))
    assert pairs["default"] == pairs["clois"] == pairs["mine"]
    assert len(evaluations(moved / "out")) == 60


def test_a_wall_clock_limit_is_a_pause(original, tmp_path):
    job = cluster_tune.read_job(write_job(tmp_path))
    paused = cluster_tune.run(replace(job, wall_limit=1e-6), tmp_path / "out").summary
    assert (paused.complete, paused.reason) == (False, "the wall-clock limit is reached")
    assert run(tmp_path).summary.complete
    assert evaluations(tmp_path / "out") == evaluations(original / "out")


@pytest.mark.parametrize("name", ["manifest.json", "summary.json"])
def test_other_peoples_files_are_not_written_over(tmp_path, name):
    write_job(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('{"mine": 1}')
    with pytest.raises(StoreError, match=name):
        run(tmp_path)
    assert (tmp_path / "out" / name).read_text() == '{"mine": 1}'


def test_a_variables_value_reaches_the_target_but_not_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "top secret")
    setting = '[target]\nenvironment = { KEY = "`a` $$ $LICENCE" }'
    write_job(tmp_path, JOB.replace("[target]", setting))
    (tmp_path / "solver.sh").write_text("#!/bin/sh\n[ \"$KEY\" = '`a` $ top secret' ] && echo 7")
    results = run(tmp_path, budget=3)
    assert results.cost == 7
    assert not [f for f in results.folder.rglob("*.*") if b"top secret" in f.read_bytes()]
    monkeypatch.setenv("KEY", "`a` $ top secret")  # the command names the variable, not its value
    assert subprocess.check_output(results.summary.best.command, shell=True) == b"7\n"
    monkeypatch.setenv("LICENCE", "another")
    with pytest.raises(StoreError, match="environment variable KEY"):
        run(tmp_path)


def test_a_python_targets_command_can_be_pasted(tmp_path):
    write_job(tmp_path, re.sub("command = .*", 'function = "solver:solve"', JOB))
    (tmp_path / "solver.py").write_text("def solve(c, instance, seed): return c['x'] + c['y']")
    best = run(tmp_path, budget=3).summary.best
    assert json.loads(cli(*shlex.split(best.command)[1:], "--json"))["cost"] == best.cost


def test_an_abandoned_test_takes_nothing_away(moved):
    (moved / "job.toml").write_text(TESTED + "[test]\nseeds = 1\n")
    before = run(moved, test=True).summary
    stop = cluster_tune.Observer(interruption=lambda: "enough")
    after = cluster_tune.test(moved / "out", {"mine": {"x": 1}}, observer=stop)
    assert after.summary.complete and not after.job.compare
    assert (after.summary.verdict, after.summary.answers) == (before.verdict, before.answers)


def test_a_test_instance_may_change_until_it_has_run(moved, test=True):
    (moved / "job.toml").write_text(TESTED + "[test]\nseeds = 1\n")
    run(moved, observer=cluster_tune.Observer(interruption=lambda: "enough"))
    (moved / "test/c").write_text("0.0")
    assert run(moved, test=True).summary.complete
    (moved / "test/c").write_text("0")
    with pytest.raises(StoreError, match="test instance 'test/c'"):
        run(moved, test=True)


def test_a_name_that_parquet_cannot_hold_is_refused_first(tmp_path):
    write_job(tmp_path)
    (tmp_path / "train/caf\udce9").write_text("0")
    with pytest.raises(InputError, match="UTF-8"):
        run(tmp_path)
    assert not calls(tmp_path)


def test_a_large_instance_may_not_change_in_its_middle(tmp_path):
    write_job(tmp_path)
    (tmp_path / "solver.sh").write_text("#!/bin/sh\necho $3")
    with (tmp_path / "train/a").open("r+b", buffering=0) as file:
        file.truncate(2**24 + 100)
        run(tmp_path, budget=6)
        file.seek(2**23 + 50)
        file.write(b"!")
    with pytest.raises(StoreError, match="'train/a': content changed"):
        run(tmp_path)


def test_a_budget_in_the_place_of_the_instances_is_named():
    with pytest.raises(cluster_tune.ClusterTuneError, match="write budget=40"):
        cluster_tune.tune(len, {"x": {"range": [0, 9]}}, 40)
