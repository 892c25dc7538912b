import json
import os
from dataclasses import replace
from itertools import count
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Ledger
from cluster_tune.errors import StoreError
from cluster_tune.runs import RepetitionId, Result, Run, Stop
from cluster_tune.space import Parameter, Space
from cluster_tune.store import tables
from cluster_tune.store.columns import Columns
from cluster_tune.store.journal import segment_files
from cluster_tune.store.layout import TABLES
from cluster_tune.store.store import Store
from cluster_tune.store.tables import Tables
from tests.simulated import drive, make_job, noisy, sequence, target

JOB = make_job("clois", budget=120)


def work(folder, waits=-1, job=JOB, slots=6):
    """Tune for a while, and stop as a kill would: with no compaction."""
    store, left = Store(folder, job), count(waits, -1)
    who = drive(job, target(noisy), slots, store, pause=lambda: not next(left))
    store.close()
    return store, who


def contents(folder):
    view = Tables(folder, Columns(JOB.space))
    return {name: view.read(name).to_pylist() for name in TABLES}


def test_the_tables_hold_each_run_once(tmp_path):
    for waits in (15, 15, -1):
        store, who = work(tmp_path, waits)
        before = contents(tmp_path)
        store.compact()
        assert contents(tmp_path) == before
    rows = pq.read_table(tmp_path / "evaluations").to_pylist()
    assert [row["order"] for row in rows] == list(range(120))
    assert [(row["params_x"], row["params_y"], row["seed"], row["cost"]) for row in rows] == [
        (run.calibration[0], run.calibration[3], run.seed, noisy(run)) for run in sequence(who)
    ]
    unused = pq.read_table(tmp_path / "unused")["run_id"].to_pylist()
    assert unused
    assert sorted(unused + [row["run_id"] for row in rows]) == list(range(len(store.results)))
    assert not segment_files(tmp_path)
    assert Store(tmp_path, JOB).results == store.results


def test_columns_are_typed_and_come_back_as_they_were(tmp_path):
    lists = [(1, 2), (0.5, 1), ("1", "x"), (1, "auto", 2.5, False), (2**70, 1)]
    space = Space(
        [
            *(Parameter(f"c{i}", "categorical", values) for i, values in enumerate(lists)),
            Parameter("big", "integer", low=0, high=2**62),
            Parameter("flag", "boolean"),
        ]
    )
    job = make_job("random", space)
    run = Run((2, 1, "1", 2.5, 2**70, 2**62 - 1, True), "0", 5)
    store = Store(tmp_path, job)
    store.record(run, Result(None, "crashed", stderr="é\0\n"))
    store.charge(RepetitionId("random", 0), 0, run, "")
    store.compact()
    schema = pq.read_table(tmp_path / "evaluations").schema
    types = [schema.field(f"params_{p.name}").type for p in space.parameters]
    assert types == [pa.int64(), pa.float64(), *[pa.string()] * 3, pa.int64(), pa.bool_()]
    assert repr(Store(tmp_path, job).results) == repr(store.results)


def test_a_measurement_may_first_appear_at_any_row(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 1)
    made = {
        Run(JOB.space.default, "0", 1): Result(1.0),
        Run(JOB.space.default, "0", 1, cap=0.5): Result(None, "capped", memory_mb=3.0),
        Run(JOB.space.default, "0", 1, repeat=2): Result(2.0, metrics={"nodes": 7}),
        Run(JOB.space.default, "0", 2): Result(2.0, metrics={"gap": 0.1}),
    }
    for order, (run, result) in enumerate(made.items()):
        store = Store(tmp_path, JOB)
        store.record(run, result)
        store.control(run, result, "outage")
        store.charge(RepetitionId("clois", 0), order, run, "")
        assert Store(tmp_path, JOB).results == store.results
        store.compact()
    assert Store(tmp_path, JOB).results == made
    folder, nodes = tmp_path / "evaluations", [None, None, 7, None]
    assert len(list(folder.iterdir())) == 4
    assert pq.read_table(folder)["metrics_nodes"].to_pylist() == nodes
    assert pd.read_parquet(folder)["cap"].sum() == 0.5
    query = f"SELECT metrics_nodes FROM '{folder}/*.parquet' ORDER BY \"order\""
    assert [n for (n,) in duckdb.sql(query).fetchall()] == nodes
    assert pq.read_table(tmp_path / "controls")["run_id"].to_pylist() == [1, 3, 5, 7]


@pytest.mark.parametrize("tail", [b"", b"\0" * 4096, b"\0" * 50 + b'"seed":1}]\n', b"\xff\xfe"])
@pytest.mark.parametrize("cut", [0, 1, 40])
def test_a_torn_or_zero_filled_tail_loses_no_other_run(tmp_path, tail, cut):
    store, _ = work(tmp_path, 25)
    (path,) = segment_files(tmp_path).values()
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) - cut] + tail)
    assert len(Store(tmp_path, JOB).results) >= len(store.results) - (cut > 0 or bool(tail))
    _, who = work(tmp_path)
    assert sequence(who) == sequence(drive(JOB, target(noisy)))
    assert [row["order"] for row in contents(tmp_path)["evaluations"]] == list(range(120))


def test_damage_within_the_journal_is_reported_with_its_line(tmp_path):
    work(tmp_path, 25)
    (path,) = segment_files(tmp_path).values()
    lines = path.read_bytes().split(b"\n")
    path.write_bytes(b"\n".join([*lines[:4], b"\0\0\0", *lines[5:]]))
    with pytest.raises(StoreError, match=r"jsonl:5: this line is damaged"):
        Store(tmp_path, JOB)


@pytest.mark.parametrize("part_rows", [10, 1000])
@pytest.mark.parametrize("survives", range(7))
def test_a_kill_at_any_point_of_a_compaction_loses_nothing(
    tmp_path, monkeypatch, survives, part_rows
):
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    work(tmp_path, 20)[0].compact()
    store, _ = work(tmp_path, 20)
    before, changes = contents(tmp_path), count()

    def mortal(change):
        def wrapped(path, *arguments, **options):
            if path.exists() and next(changes) >= survives:
                raise KeyboardInterrupt
            return change(path, *arguments, **options)

        return wrapped

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", mortal(Path.replace))
        patch.setattr(Path, "unlink", mortal(Path.unlink))
        if survives < 5:  # evaluations, events, unused, the contents, and the segment's removal
            with pytest.raises(KeyboardInterrupt):
                store.compact()
        else:
            store.compact()
    assert contents(tmp_path) == before
    assert Store(tmp_path, JOB).results == store.results
    work(tmp_path)[0].compact()
    assert pq.read_table(tmp_path / "evaluations")["order"].to_pylist() == list(range(120))
    assert contents(tmp_path)["evaluations"][-1]["order"] == 119


@pytest.mark.parametrize("damage", ["truncated", "flipped", "first gone", "last gone"])
def test_a_damaged_or_missing_part_is_reported(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(tables, "PART_ROWS", 10)
    for waits in (150, -1):
        work(tmp_path, waits, slots=1)[0].compact()
    first, last = sorted((tmp_path / "evaluations").iterdir())
    data = bytearray(first.read_bytes())
    if damage == "flipped":
        costs = pq.read_table(first).schema.get_field_index("cost")
        data[pq.read_metadata(first).row_group(0).column(costs).data_page_offset - 9] ^= 1
    first.write_bytes(data[:-20] if damage == "truncated" else data)
    if "gone" in damage:
        (first if damage == "first gone" else last).unlink()
    with pytest.raises(StoreError, match=r"evaluations.*(damaged|missing)"):
        Store(tmp_path, JOB)


def test_a_replay_that_asks_for_other_runs_is_refused(tmp_path):
    work(tmp_path, 20)
    with pytest.raises(StoreError, match="another run at position 0"):
        work(tmp_path, job=make_job("clois", seed=9))


def test_nothing_follows_a_line_that_a_full_disk_tore(tmp_path, monkeypatch):
    store, write = Store(tmp_path, JOB), os.write
    runs = [Run(JOB.space.default, "0", seed) for seed in (1, 2, 3)]
    store.record(runs[0], Result(1.0))

    def full(file, data):
        write(file, data[:20])
        raise OSError(28, "full")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(os, "write", full)
        store.record(runs[1], Result(1.0))
    with pytest.raises(StoreError):
        store.record(runs[2], Result(1.0))
    store.compact()
    assert list(Store(tmp_path, JOB).results) == runs[:1]
    assert json.loads((tmp_path / "contents.json").read_text())["rows"]["unused"] == 1


def test_partial_runs_come_back_with_their_limits_and_curves(tmp_path):
    curve, default = ((0.1, 7.0), (1 / 3, 5.5)), JOB.space.default
    made = {
        Run(default, "0", 1): Result(5.5, progress=curve),
        Run(default, "0", 1, fidelity=4): Result(None, "partial", progress=((4, 6.0),)),
        Run(default, "0", 1, stop=Stop(curve, 2.5)): Result(None, "partial", progress=curve[:1]),
    }
    store = Store(tmp_path, JOB)
    for order, (run, result) in enumerate(made.items()):
        store.hold(run, result)
        store.record(run, result)
        store.charge(RepetitionId("clois", 0), order, run, "")
    assert Store(tmp_path, JOB).results == made
    store.compact()
    assert Store(tmp_path, JOB).results == made
    assert pq.read_table(tmp_path / "progress")["run_id"].to_pylist() == [0, 0, 1, 2]
    assert pq.read_table(tmp_path / "evaluations")["outdated"].to_pylist() == [False] * 3


def test_names_that_differ_only_by_case_stay_apart_in_duckdb(tmp_path):
    space = Space([Parameter(name, "integer", low=0, high=9) for name in ("t", "T", "t__2")])
    job, run = make_job("random", space), Run((1, 2, 3), "0", 1)
    store = Store(tmp_path, job)
    store.record(run, Result(1.0, metrics={"n": 4, "N": 5}))
    store.compact()
    names = "params_t, params_T__2, params_t__2__2, metrics_n, metrics_N__2"
    query = f"SELECT {names} FROM '{tmp_path}/unused/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(1, 2, 3, 4, 5)]
    assert Store(tmp_path, job).results == store.results


@pytest.mark.parametrize("one_answer", [True, False])
def test_a_withdrawal_leaves_the_same_in_memory_as_on_disk(tmp_path, one_answer):
    job, states = replace(JOB, reproducible=one_answer), []
    for log in (Ledger(), Store(tmp_path, job)):
        (driver,) = simulate_on(job, SimulatedExecutor(target(noisy), 3), log, False).drivers
        log.withdraw(driver.runs[40:80:20], "a test")
        kept = [(run, result.cost) for run, result in log.history(driver.id)]
        states.append((kept, log.events, log.end(driver.id), log.manifest.stages))
    assert states[0] == states[1]
    assert len(kept) == (40 if one_answer else 118)


def test_an_overruled_result_keeps_its_row(tmp_path):
    store, who = work(tmp_path)
    run = sequence(who)[5]
    store.overrule(run, wrong := replace(store.results[run], status="wrong", cost=None))
    store.compact()
    store.record(Run(JOB.space.default, "0", 0), Result(1.0))
    assert store.failed == 1 and Store(tmp_path, JOB).results == store.results
    assert store.results[run] == wrong
    assert pq.read_table(tmp_path / "evaluations")["status"].to_pylist().index("wrong") == 5
