"""Folders that were copied in mid-tuning, are only partly readable, or were killed in a rewrite."""

import errno
import os
import random
import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import cluster_tune
from cluster_tune.errors import StoreError
from cluster_tune.store import tables
from cluster_tune.store.layout import TABLES
from tests.tuning.simulated import MODE, X, essence, make_job, tune

JOB = make_job(budget=300)


def held(folder):
    results = cluster_tune.load(folder)
    counted = ("evaluations", "events")
    return {name: results.read(name, "order")[0].to_pylist() for name in counted}


@pytest.fixture(scope="module")
def moments(tmp_path_factory):
    """One folder, as it stood before, between and after two compactions and a change."""
    base = tmp_path_factory.mktemp("moments")
    live, steps = (
        base / "live",
        [{"pause_at": 30}, {"kill_at": 30}, {"pause_at": 30}, {"kill_at": 30}],
    )
    steps += [{}, {"job": make_job(replace(X, high=30), MODE, budget=300)}]
    for number, step in enumerate(steps):
        tune(live, **{"job": JOB} | step)
        shutil.copytree(live, base / str(number))
    return [base / str(number) for number in range(len(steps))]


def copy(sources, folder):
    folder.mkdir()
    for name, source in sources.items():
        if (source / name).exists():
            (shutil.copytree if (source / name).is_dir() else shutil.copy)(
                source / name, folder / name
            )
    return folder


NAMES = [*TABLES, "journal", "contents.json", "manifest.json", "summary.json"]


def test_a_copy_is_of_one_moment_or_is_refused(moments, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_WAITS", (0,))
    rng, whole, outcomes = random.Random(1), [held(moment) for moment in moments], set()
    for trial in range(100):
        first, order = rng.randrange(len(moments) - 1), rng.sample(NAMES, len(NAMES))
        split = rng.randrange(len(order) + 1)
        sources = {name: moments[first + (i >= split)] for i, name in enumerate(order)}
        folder = copy(sources, tmp_path / str(trial))
        try:
            assert held(folder) in whole[: first + 2], sources
            outcomes.add("whole")
        except StoreError as error:
            assert "copy it again" in str(error)
            outcomes.add("refused")
    assert outcomes == {"whole", "refused"}


def test_a_copy_that_missed_a_compaction_is_refused_by_run_too(moments, tmp_path):
    sources = dict.fromkeys(NAMES, moments[3]) | dict.fromkeys(
        ("journal", "summary.json"), moments[4]
    )
    folder = copy(sources, tmp_path / "copy")
    with pytest.raises(StoreError, match=r"counts 300 runs.*while the tuning ran"):
        tune(folder, JOB)
    (folder / "summary.json").unlink()
    assert essence(tune(folder, JOB).rows) == essence(tune(moments[4], JOB).rows)


def test_a_copy_that_missed_every_row_is_not_tuned_anew(moments, tmp_path):
    folder = copy(dict.fromkeys(("manifest.json", "summary.json"), moments[0]), tmp_path / "copy")
    with pytest.raises(StoreError, match="the tables hold 0"):
        tune(folder, JOB)


def test_an_empty_tables_folder_may_be_missing(moments, tmp_path):
    folder = shutil.copytree(moments[4], tmp_path / "copy")
    for name in ("tests", "journal"):
        shutil.rmtree(folder / name)
    assert len(cluster_tune.load(folder).tests) == 0
    assert len(tune(folder, JOB, budget=310).rows) == 310


@pytest.mark.parametrize("name", ["journal", "evaluations"])
def test_a_folder_that_cannot_be_listed_is_not_empty_or_damaged(moments, monkeypatch, name):
    def refusing(path, iterdir=Path.iterdir):
        if path.name == name:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", refusing)
    with pytest.raises(StoreError, match=f"cannot read .*{name}: Permission denied$"):
        held(moments[1])


@pytest.mark.parametrize("cause", [errno.EACCES, errno.ESTALE])
def test_a_stale_part_is_read_again_and_a_forbidden_one_is_named(moments, monkeypatch, cause):
    expected, calls = held(moments[1]), count()

    def failing(*arguments, real=pq.ParquetFile, **options):
        if next(calls) % 3 == 0:
            raise OSError(cause, os.strerror(cause))
        return real(*arguments, **options)

    monkeypatch.setattr(pq, "ParquetFile", failing)
    if cause == errno.ESTALE:
        assert held(moments[1]) == expected
    else:
        with pytest.raises(StoreError, match=r"cannot read .*parquet: Permission denied$"):
            held(moments[1])


@pytest.mark.parametrize("survives", range(2, 18, 3))
def test_a_kill_at_any_point_of_a_rewrite_loses_nothing(moments, tmp_path, monkeypatch, survives):
    folder, changes = shutil.copytree(moments[4], tmp_path / "copy"), count()
    (folder / "tests/notes.txt").write_text("mine")
    job, expected = cluster_tune.load(moments[5]).job, cluster_tune.load(moments[5])

    def mortal(change):
        def wrapped(path, *arguments, **options):
            if "rewritten" in str(path) and next(changes) >= survives:
                raise KeyboardInterrupt
            return change(path, *arguments, **options)

        return wrapped

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("replace", "rename", "rmdir"):
            patch.setattr(Path, name, mortal(getattr(Path, name)))
        tune(folder, job)
    assert held(folder) == held(moments[4])
    after = tune(folder, job)
    assert (folder / "tests/notes.txt").read_text() == "mine"
    assert (after.rows, after.answer) == (expected.evaluations.to_pylist(), expected.summary.best)
