"""What `test` takes from elsewhere: other folders' answers, and the environment's values."""

import json
from dataclasses import replace

import pytest

import cluster_tune
from cluster_tune.analysis.report import write_report
from cluster_tune.cli import words
from cluster_tune.errors import ClusterTuneError, InputError
from tests.analysis.folders import job, simulated, tune
from tests.commands import cli

KEY = "made-up-key-4711"
LICENSED = f"""
budget = 12
tuner = "random"
[target]
command = "./solver {{x}} {{instance}}"
environment = {{ LICENCE = "{KEY}", THREADS = 1 }}
[instances]
train.names = ["a"]
test.names = ["b", "refused"]
[test]
seeds = 1
[parameters]
x = {{ range = [1, 99], default = 99 }}
"""
SOLVER = """#!/bin/sh
[ "$LICENCE" ] && [ "$2" != refused ] || { echo "bad key $LICENCE on $THREADS thread" >&2; exit 3; }
echo $1
"""


def test_a_job_is_tested_with_other_folders_answers(tmp_path):
    short = tune(tmp_path / "short", job(test=0), test=False)
    long = job(compare={"mine": (1.0, 3, "a")}, test=12)
    with simulated(long, lambda values, *_: 1 + abs(values["x"] - 0.3)):
        results = cluster_tune.test(long, answers_from=short, out=tmp_path / "long")
    mine, theirs = results.summary.comparisons
    assert mine.startswith("mine against default: worse, +6")
    assert theirs.startswith("short against default: −")
    assert (len(results.evaluations), len(results.tests), results.summary.complete) == (0, 72, True)
    assert theirs in write_report(results.folder).read_text("utf-8")
    assert theirs in cli("status", results.folder)
    assert "mean test cost" in next(words.outcome(results))


def test_a_refused_command_leaves_no_folder(tmp_path):
    out = tmp_path / "results" / "new"
    with pytest.raises(InputError, match="nothing to compare"):
        cluster_tune.test(job(), out=out)
    with pytest.raises(ClusterTuneError, match="holds no results"):
        tune(out, job(), start_from=tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())


def test_the_environment_comes_from_the_job_file_or_else_the_shell(tmp_path, monkeypatch):
    (tmp_path / "job.toml").write_text(LICENSED)
    (tmp_path / "solver").write_text(SOLVER)
    (tmp_path / "solver").chmod(0o755)
    out = cluster_tune.run(tmp_path / "job.toml", tmp_path / "out", workers=1, test=False).folder
    assert len(cluster_tune.test(out, workers=1).tests) == 4
    (tmp_path / "job.toml").unlink()
    with pytest.raises(InputError, match="Set LICENCE, THREADS in the shell"):
        cluster_tune.test(out, seeds=2)
    monkeypatch.setenv("LICENCE", KEY)
    monkeypatch.setenv("THREADS", "1")
    results = cluster_tune.test(out, seeds=2, workers=1)
    assert "bad key <LICENCE> on 1 thread" in "".join(
        filter(None, results.tests["stderr"].to_pylist())
    )
    write_report(out, export=out / "paper")
    assert not [
        path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_a_report_never_quotes_what_an_older_release_stored_unmasked(tmp_path):
    made = job(budget=10)
    program = replace(made.target.program, environment={"LICENCE": KEY})
    made = replace(made, target=replace(made.target, program=program))
    tune(tmp_path, made, lambda values, *_: f"bad key {KEY}" if values["x"] < 0.6 else 1.0)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["versions"][0]["cluster-tune"] = "0.2.0"
    manifest["job"]["target"]["program"]["environment"]["LICENCE"] = KEY
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    page = write_report(tmp_path, export=tmp_path / "paper").read_text("utf-8")
    assert "an older release stored it" in page
    assert KEY not in page + (tmp_path / "paper" / "failures.csv").read_text("utf-8")
