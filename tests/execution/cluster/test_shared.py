"""A user's Dask cluster whose workers pause, stall, retire or differ, or that is cut off."""

import platform
import signal
import threading
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

import pytest
from distributed import Client, Status

from cluster_tune.errors import ClusterError, CutOff
from cluster_tune.execution.dask import existing, start_cluster
from cluster_tune.execution.executor import Lost
from tests.execution.cluster.support import (
    assert_no_process_is_left,
    costs,
    drive,
    keep_full,
    run,
    shell_job,
    sleeping_job,
    submit,
    users_cluster,
    wait_until,
    worker_process,
)

RUNS = [run(seed, 0.02) for seed in range(6)]
RELEASED = threading.Event()


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr(existing, "POLL_SECONDS", 0.05)
    monkeypatch.setattr("cluster_tune.execution.dask.executor.FIRST_PAUSE_SECONDS", 0.05)


@contextmanager
def tuning(cluster, folder, slots, say=print):
    job = sleeping_job(folder, scheduler=cluster.scheduler_address)
    with start_cluster(job, folder, say) as executor:
        drive(executor, lambda _: executor.slots == slots)
        yield executor


def nodes_of(results):
    return {result.worker.partition("/")[0] for result in results}


def hog():
    from tests.execution.cluster import test_shared

    test_shared.RELEASED.wait(200)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_paused_worker_finishes_its_run_and_holds_up_no_other(tmp_path, pinned):
    with (
        users_cluster(2, threads=2, memory_limit=0) as cluster,
        tuning(cluster, tmp_path, 4) as pool,
    ):
        worker, nodes = cluster.workers[0], set(pool.nodes)
        (node,) = (name for name, m in pool._members.items() if m.address == worker.address)
        pool.submit(100, [run(100, 1.5)], node)
        drive(pool, lambda _: pool._places)
        worker.loop.add_callback(setattr, worker, "status", Status.paused)
        wait_until(lambda: worker.status == Status.paused)
        pool.submit(101, [run(101)], node)
        assert costs(drive(pool, lambda done: len(done) == 2)) == {100: [100], 101: []}
        assert nodes_of(keep_full(pool, RUNS, pinned=pinned)) == nodes - {node}
        worker.loop.add_callback(setattr, worker, "status", Status.running)
        drive(pool, lambda _: set(pool.nodes) == nodes)


@pytest.mark.parametrize("pinned", [False, True])
def test_a_worker_that_is_full_of_other_work_holds_up_nothing(tmp_path, monkeypatch, pinned):
    """The scheduler steers free chunks past it. Pinned ones come back once it counts as stalled."""
    monkeypatch.setattr(existing, "STALLED_SECONDS", 2 if pinned else 1000)
    RELEASED.clear()
    with users_cluster(2) as cluster, Client(cluster) as other, ExitStack() as stack:
        pool = stack.enter_context(tuning(cluster, tmp_path, 2))
        stack.callback(RELEASED.set)
        busy = other.submit(hog, workers=[cluster.workers[0].address])
        wait_until(lambda: cluster.workers[0].state.executing)
        results = keep_full(pool, RUNS, pinned=pinned)
        assert (len(results), len(nodes_of(results)), busy.done()) == (len(RUNS), 1, False)
        RELEASED.set()
        drive(pool, lambda _: pool.slots == 2)


def test_a_retiring_worker_holds_up_nothing(tmp_path):
    with users_cluster(2) as cluster, Client(cluster) as user, tuning(cluster, tmp_path, 2) as pool:
        user.retire_workers([cluster.workers[0].address], close_workers=False, remove=False)
        assert sorted(result.cost for result in keep_full(pool, RUNS)) == list(range(6))


def test_a_frozen_worker_gives_its_runs_back_and_is_used_again_later(tmp_path, monkeypatch):
    with users_cluster(1) as cluster, worker_process(cluster.scheduler_address) as worker:
        with tuning(cluster, tmp_path, 3) as pool:
            node = max(pool.nodes, key=pool.nodes.get)
            pool.submit(100, [run(100, 900)], node)
            drive(pool, lambda _: pool._places)
            worker.send_signal(signal.SIGSTOP)
            monkeypatch.setattr(existing, "STALLED_SECONDS", 1)
            monkeypatch.setattr(existing, "SILENT_SECONDS", 3)
            assert drive(pool, bool) == [(100, (), node)]
            assert len(keep_full(pool, RUNS)) == len(RUNS)
            worker.send_signal(signal.SIGCONT)
            drive(pool, lambda _: node in pool.nodes)
            pool.submit(101, [run(101)], node)
            assert costs(drive(pool, bool)) == {101: [101]}
        worker.kill()
    assert_no_process_is_left(tmp_path)


def test_a_chunk_is_lost_with_its_worker_and_dask_does_not_pass_it_on(tmp_path):
    with users_cluster(0) as cluster, ExitStack() as stack:
        worker = stack.enter_context(worker_process(cluster.scheduler_address))
        pool = stack.enter_context(tuning(cluster, tmp_path, 2))
        (node,) = pool.nodes
        cluster.new_spec["options"]["nthreads"] = 2
        cluster.scale(1)
        drive(pool, lambda _: pool.slots == 4)
        (other,) = set(pool.nodes) - {node}
        pool.submit(1, [run(1, 900)], other)
        drive(pool, lambda _: len(pool._places) == 1)
        pool.submit(2, [run(2, 900)], other, pool.nodes)  # the scheduler prefers the idle worker
        drive(pool, lambda _: len(pool._places) == 2)
        worker.kill()
        (lost,) = drive(pool, bool)
        assert (type(lost), lost.ticket, lost.node) == (Lost, 2, node)
        pool.submit(3, [run(3)], other)  # into the slot that a repeat would have taken
        assert costs(drive(pool, bool)) == {3: [3]}


@pytest.mark.parametrize("whose", ["scheduler", "worker"])
def test_another_python_is_refused_before_it_gets_any_code(tmp_path, whose):
    with users_cluster(1) as cluster:
        server = cluster.scheduler if whose == "scheduler" else cluster.workers[0]
        server.handlers["versions"] = lambda: {"host": {"python": "3.9.1.final.0"}}
        cluster.workers[0].handlers["run"] = lambda **_: pytest.fail("it was sent code")
        ours = platform.python_version().rpartition(".")[0]
        with (
            pytest.raises(ClusterError, match=f"{whose}.* runs Python 3.9, and needs our .*{ours}"),
            tuning(cluster, tmp_path, 1),
        ):
            pass
        assert not cluster.workers[0].data


def test_another_release_is_refused_by_name_and_the_other_workers_are_used(tmp_path, monkeypatch):
    (record := tmp_path / "cluster_tune-0.0.7.dist-info").mkdir()
    (record / "METADATA").write_text("Name: cluster-tune\nVersion: 0.0.7\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    said = []
    with users_cluster(1) as cluster, tuning(cluster, tmp_path, 1, said.append) as pool:
        with worker_process(cluster.scheduler_address):
            drive(pool, lambda _: len(said) == 2)
            assert len(keep_full(pool, [run(seed, 0.1) for seed in range(5)])) == 5
        assert said[1].endswith(f"cluster-tune 0.0.7, and needs our {version('cluster-tune')}.")
        assert (len(said), pool.slots) == (2, 1)


@pytest.mark.parametrize("trim", ["65536", "0"])
def test_a_target_gets_the_users_variables_and_none_of_the_nannys(tmp_path, monkeypatch, trim):
    (tmp_path / "dask.yaml").write_text(
        "distributed: {nanny: {pre-spawn-environ: {MALLOC_TRIM_THRESHOLD_: " + trim + "}}}"
    )
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "dask.yaml"))
    for name in ("MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LICENCE", "mine")
    line = 'echo "$LICENCE,$MALLOC_TRIM_THRESHOLD_,$PYTHONHASHSEED,$OMP_NUM_THREADS" > seen'
    with users_cluster(0) as cluster, worker_process(cluster.scheduler_address, "--nanny"):
        job = shell_job(tmp_path, line, {"scheduler": cluster.scheduler_address}, cpus=2)
        with start_cluster(job, tmp_path, print) as pool:
            keep_full(pool, [run(1)])
    assert (tmp_path / "seen").read_text() == "mine,,,2\n"


def test_a_client_that_is_cut_off_reconnects_and_blames_no_run(tmp_path):
    with users_cluster(1) as cluster, tuning(cluster, tmp_path, 1) as pool:
        submit(pool, 100, run(100, 900))
        drive(pool, lambda _: pool._places)
        (link,) = cluster.scheduler.client_comms.values()
        cluster.loop.add_callback(link.comm.abort)
        (done,) = drive(pool, bool)
        assert (done.ticket, isinstance(done, Lost)) == (100, False)
        assert len(keep_full(pool, RUNS)) == len(RUNS)
    assert_no_process_is_left(tmp_path)


def test_a_scheduler_that_stays_away_pauses_the_tuning(tmp_path, monkeypatch):
    monkeypatch.setattr(existing, "RECONNECT_SECONDS", 0.5)
    monkeypatch.setattr("cluster_tune.execution.dask.executor.CONNECT_SECONDS", 2)
    with users_cluster(1) as cluster, tuning(cluster, tmp_path, 1) as pool:
        cluster.close()
        with pytest.raises(CutOff, match="cannot be reached"):
            drive(pool, bool)
