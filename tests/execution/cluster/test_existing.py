"""`--scheduler`: a Dask cluster that the user runs."""

import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from dask.utils import key_split
from distributed import Client, SchedulerPlugin

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask import start_cluster
from tests.execution.cluster.support import (
    assert_no_process_is_left,
    costs,
    drive,
    in_a_process,
    keep_full,
    relay,
    run,
    shell_job,
    sleeping_job,
    submit,
    users_cluster,
    wait_until,
    worker_process,
)


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr("cluster_tune.execution.dask.existing.POLL_SECONDS", 0.05)


def test_workers_join_and_die_and_the_cluster_is_left_running(tmp_path):
    said = []
    with ExitStack() as stack:
        cluster = stack.enter_context(users_cluster(0))
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address)
        with start_cluster(job, tmp_path, said.append) as executor:
            drive(executor, lambda _: said)
            assert said == ["The Dask cluster has no worker. Waiting for one."]
            worker = stack.enter_context(worker_process(job.cluster.scheduler))
            drive(executor, lambda _: executor.slots == 2)
            submit(executor, 1, run(1, 900))
            drive(executor, lambda _: (tmp_path / "started-1").exists())
            worker.kill()
            assert costs(drive(executor, bool)) == {1: []}
            assert executor.slots == 0
            cluster.scale(1)
            drive(executor, lambda _: executor.slots == 1)
            submit(executor, 2, run(2))
            assert drive(executor, bool)[0].results[0].cost == 2
            submit(executor, 3, run(3, 900))
            drive(executor, lambda _: (tmp_path / "started-3").exists())
        assert_no_process_is_left(tmp_path)
        with Client(cluster) as client:
            assert client.submit(abs, -1).result() == 1


def test_a_worker_that_cannot_see_an_instance_is_diagnosed(tmp_path):
    with users_cluster(1) as cluster:
        job = sleeping_job(tmp_path, tmp_path / "far.cnf", scheduler=cluster.scheduler_address)
        with (
            pytest.raises(ClusterError, match=r"cannot see .*far\.cnf"),
            start_cluster(job, tmp_path, print) as executor,
        ):
            drive(executor, bool)


class Tally(SchedulerPlugin):
    """The tasks that the scheduler saw finish: their names on the dashboard, and their workers."""

    def __init__(self):
        self.finished = Counter()

    def transition(self, key, start, finish, *_, worker=None, **__):
        if (start, finish) == ("processing", "memory"):
            self.finished[key_split(key), worker] += 1


def test_the_scheduler_counts_every_chunk_and_they_are_spread_over_the_workers(tmp_path):
    with users_cluster(4, threads=2) as cluster:
        cluster.scheduler.add_plugin(tally := Tally())
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address, workers=4)
        with start_cluster(job, tmp_path, print) as executor:
            drive(executor, lambda _: len(executor.nodes) == 4)
            assert list(executor.nodes.values()) == [1] * 4
            results = keep_full(executor, [run(seed) for seed in range(20)], pinned=True)
        assert sorted(result.cost for result in results) == list(range(20))
        assert len({result.worker.partition("/")[2] for result in results}) == 4  # on one machine
        assert tally.finished.total() == 20
        assert tally.finished.keys() == {("runs-of-sleeping", w) for w in cluster.scheduler.workers}
        wait_until(lambda: not cluster.scheduler.tasks)
        plugins = [name for worker in cluster.workers.values() for name in worker.plugins]
        assert not [name for name in plugins if "cluster-tune" in name]


def test_an_adaptive_cluster_grows_and_shrinks_with_the_work(tmp_path):
    with users_cluster(0) as cluster:
        cluster.adapt(minimum=0, maximum=4, interval="100ms", wait_count=3)
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address)
        with start_cluster(job, tmp_path, print) as executor:
            runs = [run(seed, 900) for seed in range(4)]
            keep_full(executor, runs, lambda _: len(list(tmp_path.glob("started-*"))) == 4)
            for ticket in (1, 2, 3):
                executor.cancel(ticket)
            done = drive(executor, lambda _: executor.slots < 4)
            assert 0 not in costs(done)  # the busy worker stays
        wait_until(lambda: not cluster.scheduler.workers)
    assert_no_process_is_left(tmp_path)


def test_a_scheduler_with_an_idle_time_out_lives_as_long_as_the_tuning(tmp_path):
    with users_cluster(1) as cluster:
        scheduler = cluster.scheduler
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address)
        with start_cluster(job, tmp_path, print) as executor:
            keep_full(executor, [run(1)])
            scheduler.idle_timeout, until = 0.3, time.monotonic() + 1.5
            drive(executor, lambda _: time.monotonic() > until)  # as while a tuner computes
            assert [result.cost for result in keep_full(executor, [run(2)])] == [2]
            scheduler.idle_timeout = None
        wait_until(lambda: scheduler.idle_since)


def test_two_tunings_never_hold_more_cpus_or_gpus_than_a_worker_has(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    line = """
        held="$OMP_NUM_THREADS $CLUSTER_TUNE_SLOT $CUDA_VISIBLE_DEVICES"
        echo "+ $held" >> ../log; sleep $1; echo "- $held" >> ../log"""

    def tune(cpus):
        (folder := tmp_path / str(cpus)).mkdir()
        job = shell_job(folder, line, {"scheduler": cluster.scheduler_address}, cpus=cpus, gpus=1)
        with start_cluster(job, folder, print) as executor:
            drive(executor, lambda _: executor.slots)
            together.wait(60)
            return len(keep_full(executor, [run(seed, 0.05) for seed in range(12)]))

    together = threading.Barrier(2)
    with users_cluster(1, threads=4) as cluster, ThreadPoolExecutor() as threads:
        assert list(threads.map(tune, (1, 2))) == [12, 12]
    running = []
    for sign, *held in map(str.split, (tmp_path / "log").read_text().splitlines()):
        (running.append if sign == "+" else running.remove)(held)
        assert sum(int(cpus) for cpus, _, _ in running) <= 4
        assert len({slot for _, slot, _ in running}) == len(running)
        assert len({gpu for _, _, gpu in running}) == len(running)


def test_a_worker_starts_no_run_that_its_time_limit_would_cut_short(tmp_path):
    with users_cluster(1, threads=2) as cluster:
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address)
        with start_cluster(job, tmp_path, print) as executor:
            drive(executor, lambda _: executor.slots)
            (member,) = executor._members.values()
            member.ends = time.monotonic() + 1  # which only a queued job reports
            submit(executor, 1, run(1, 900))
            submit(executor, 2, run(2))
            assert [done.ticket for done in drive(executor, lambda _: not executor.slots)] == [2]
            assert not member.ended.is_set()
            drive(executor, lambda _: (tmp_path / "started-1").exists())
            executor.cancel(1)
            assert costs(drive(executor, bool)) == {1: []}
            drive(executor, lambda _: member.ended.is_set())


def test_the_scheduler_need_not_have_this_package(tmp_path):
    code = """
        import asyncio, distributed
        for name in [name for name in sys.modules if name.startswith("cluster_tune")]:
            sys.modules[name] = None
        async def serve():
            loopback = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
            async with distributed.Scheduler(dashboard=False, **loopback) as scheduler:
                print(scheduler.address, flush=True)
                await scheduler.finished()
        asyncio.run(serve())
    """
    with in_a_process(tmp_path, code) as scheduler, ExitStack() as stack:
        stack.callback(scheduler.kill)
        address = scheduler.stdout.readline().strip()
        stack.enter_context(worker_process(address))
        with start_cluster(sleeping_job(tmp_path, scheduler=address), tmp_path, print) as executor:
            assert [result.cost for result in keep_full(executor, [run(7)])] == [7]


def test_a_killed_tuning_leaves_nothing_on_the_cluster(tmp_path):
    with users_cluster(1, threads=2) as cluster:
        code = f"""
            job = sleeping_job(folder, scheduler="{cluster.scheduler_address}")
            with start_cluster(job, folder, print) as executor:
                keep_full(executor, [run(1, 900), run(2)])
        """
        with in_a_process(tmp_path, code) as client:
            try:
                wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
            finally:
                client.kill()
        assert_no_process_is_left(tmp_path)


def test_only_the_scheduler_need_be_reachable(tmp_path):
    """The tuning has its own network. One port of it leads to the scheduler, through a file."""
    private = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    with users_cluster(2) as cluster, tempfile.TemporaryDirectory() as short:
        code = f"""
            with socket.socket() as probe:
                assert probe.connect_ex(("127.0.0.1", {cluster.workers[0].port}))
            with relay(("127.0.0.1", 8786), "{short}/socket"):
                job = sleeping_job(folder, scheduler="tcp://127.0.0.1:8786")
                with start_cluster(job, folder, lambda line: None) as executor:
                    drive(executor, lambda _: executor.slots == 2)
                    submit(executor, 100, run(1, 900))
                    executor.cancel(100)
                    assert costs(drive(executor, bool)) == {{100: []}}
                    print(sorted(r.cost for r in keep_full(executor, [run(2), run(3)])))
        """
        with (
            relay(f"{short}/socket", ("127.0.0.1", cluster.scheduler.port)),
            in_a_process(tmp_path, code, *private) as client,
        ):
            assert client.stdout.read() == "[2.0, 3.0]\n"
