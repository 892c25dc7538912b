"""Stored folders, each with its job, that every release must open whole and carry on.

Release 0.1.0 wrote those of format 1: `killed` during a larger budget, with rows in its journal,
`finished`, and `timed`, which was killed before its first compaction. That of format 2 has
capped runs, a measurement, controls and runs from another folder, and was killed after its space
had changed. That of format 3 has partial runs with their curves, from a tuner of another revision,
and was killed during a larger budget.
"""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import cluster_tune
from cluster_tune.analysis.report import write_report
from cluster_tune.engine.driver import tuner_of
from cluster_tune.tuners import make_tuner

ROWS = {
    "format-1/killed": {"evaluations": 104, "tests": 16, "unused": 8, "events": 19, "proposals": 9},
    "format-1/finished": {"evaluations": 120, "tests": 16, "unused": 3},
    "format-1/timed": {"evaluations": 32, "tests": 0, "unused": 0, "events": 3, "proposals": 6},
    "format-2": {"evaluations": 69, "tests": 8, "controls": 10, "inherited": 12, "proposals": 16},
    "format-3": {"evaluations": 27, "tests": 20, "controls": 4, "events": 3, "progress": 328},
}


def copy(name, tmp_path):
    return shutil.copytree(Path(__file__).parent / name, tmp_path / "copy")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(stored, **options):
    said = []
    observer = cluster_tune.Observer(say=said.append)
    results = cluster_tune.run(
        stored / "job.toml", stored / "results", workers=2, observer=observer, **options
    )
    return results, "\n".join(said)


def answers(results):
    return [(a.tuner, a.calibration, a.spent, a.runs) for a in results.summary.answers]


@pytest.mark.parametrize("name", ROWS)
def test_it_opens_whole_and_reading_writes_nothing(name, tmp_path):
    folder = copy(name, tmp_path) / "results"
    before, results = files(folder), cluster_tune.load(folder)
    assert {table: len(results.read(table)) for table in ROWS[name]} == ROWS[name]
    assert results.best and any(results.evaluations["cap"].to_pylist()) == (name == "format-2")
    assert "Training" in write_report(folder, out=tmp_path / "report.html").read_text()
    assert files(folder) == before


def test_a_killed_campaign_carries_on_though_a_tuner_has_a_new_revision(tmp_path):
    stored = copy("format-1/killed", tmp_path)
    results = cluster_tune.load(stored / "results")
    assert results.manifest.stages["model"][0][-1].code["revision"] < make_tuner("model").revision
    assert results.best == {"x": 0.4, "n": 2, "mode": "b", "fast": True}
    assert sum(results.evaluations["cost"].drop_null().to_pylist()) == pytest.approx(26.1026)
    before = results.evaluations.to_pylist()
    results, said = run(stored, budget=45)
    after = results.evaluations.to_pylist()
    assert results.summary.complete and [a.spent for a in results.summary.answers] == [45] * 3
    assert all(row in after for row in before)
    assert len(pq.read_table(stored / "results/evaluations")) == len(after) == 3 * 45
    assert "model cannot be replayed" in said
    again, said = run(stored, budget=45)
    assert answers(again) == answers(results) and "replayed" not in said


def test_a_finished_tuning_keeps_its_answers_and_spends_no_more(tmp_path):
    stored = copy("format-1/finished", tmp_path)
    before = cluster_tune.load(stored / "results")
    rows = before.evaluations
    results, said = run(stored)
    assert results.summary.complete and results.summary.executed == before.summary.executed
    assert answers(results) == answers(before) and results.evaluations == rows
    assert results.summary.answers[1].outputs == before.summary.answers[1].outputs
    assert "afresh" not in said
    assert not pq.read_table(stored / "results/evaluations")["outdated"].null_count
    tested = cluster_tune.test(stored / "results", seeds=3, workers=2)
    assert answers(tested) == answers(before) and tested.summary.best.test_runs == 6


def test_a_timed_tuning_carries_on_under_the_new_defaults(tmp_path):
    stored = copy("format-1/timed", tmp_path)
    before = cluster_tune.load(stored / "results").evaluations.to_pylist()
    results, _ = run(stored, budget=40)
    assert results.summary.complete and results.evaluations.to_pylist()[:32] == before
    assert results.summary.best.spent == 40


def test_format_2_keeps_its_caps_measurements_and_changed_rows(tmp_path):
    results = cluster_tune.load(copy("format-2", tmp_path) / "results")
    rows = results.evaluations.to_pylist()
    assert sum(row["status"] == "capped" for row in rows) == 7
    assert sum(row["cap"] or 0 for row in rows) == pytest.approx(18504.5)
    assert sum(row["metrics_size"] or 0 for row in rows) == 2576
    assert len(results.read("evaluations", current=True)) == 69 - 27
    assert {json.loads(row["former_params"])["y"] for row in rows[:50]} == {0, 1, 2}
    assert results.best == {"x": 40, "mode": "a"} and results.job.space.forbidden


@pytest.mark.parametrize("revision", ["as stored", "raised"])
def test_a_changed_tuning_carries_on_whatever_has_become_of_its_tuner(
    tmp_path, monkeypatch, revision
):
    stored = copy("format-2", tmp_path)
    before = cluster_tune.load(stored / "results")
    rows, stage = before.evaluations.to_pylist(), before.manifest.stages["model"][0][-1]
    tuner = type(tuner_of(before.job, before.job.entries[0]))
    monkeypatch.setattr(tuner, "revision", stage.code["revision"] + (revision == "raised"))
    results, said = run(stored, start_from="../first")
    assert results.summary.complete and results.summary.verdict and "has changed" not in said
    assert results.evaluations.to_pylist()[: len(rows)] == rows
    assert len(rows) < len(results.evaluations) == results.summary.best.spent <= 110
    assert len(results.read("inherited")) == 12
    assert revision == "as stored" or "model cannot be replayed" in said


def test_format_3_keeps_its_partial_runs_and_charges_them_their_share(tmp_path):
    stored = copy("format-3", tmp_path)
    before = cluster_tune.load(stored / "results")
    rows = before.evaluations.to_pylist()
    partial = [(row["fidelity"], bool(row["stop"])) for row in rows if row["status"] == "partial"]
    assert (partial.count((3, False)), partial.count((None, True))) == (9, 4)
    assert sum(before.read("progress")["cost"].to_pylist()) == 77590
    results, said = run(stored, budget=25)
    assert results.summary.complete and results.evaluations.to_pylist()[:27] == rows
    assert len(results.evaluations) > 25 + 6 and "has changed" not in said
