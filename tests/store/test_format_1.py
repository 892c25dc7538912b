"""A stored folder of format version 1: killed during a larger budget, with rows in its journal."""

import shutil
from pathlib import Path

import pytest

import cluster_tune
from cluster_tune.analysis.report import write_report

ROWS = {"evaluations": 104, "tests": 16, "unused": 8, "events": 19, "proposals": 9}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "copy")


def test_it_opens_whole(stored):
    results = cluster_tune.load(stored / "results")
    assert {table: len(results.read(table)) for table in ROWS} == ROWS
    assert results.best == {"x": 0.4, "n": 2, "mode": "b", "fast": True}
    assert sum(results.evaluations["cost"].drop_null().to_pylist()) == pytest.approx(26.1026)
    assert set(results.evaluations["params_mode"].to_pylist()) == {"a", "b", "3"}
    assert "n is too large" in write_report(results.folder).read_text()


def test_it_carries_on(stored):
    before = cluster_tune.load(stored / "results").evaluations.to_pylist()
    results = cluster_tune.run(stored / "job.toml", stored / "results", budget=45, workers=2)
    after = results.evaluations.to_pylist()
    assert results.summary.complete and len(after) == 3 * 45
    assert all(row in after for row in before)
