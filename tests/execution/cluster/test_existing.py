"""`--scheduler`: a Dask cluster that the user runs."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask import start_cluster
from tests.execution.cluster.support import (
    assert_no_process_is_left,
    drive,
    run,
    sleeping_job,
    users_cluster,
)


@pytest.fixture(autouse=True)
def prompt(monkeypatch):
    monkeypatch.setattr("cluster_tune.execution.dask.existing.POLL_SECONDS", 0.05)


@contextmanager
def worker_process(scheduler):
    words = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--nthreads=2"]
    words += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen(words) as worker:
        try:
            yield worker
        finally:
            worker.kill()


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
            executor.submit(1, [run(1, 900)])
            drive(executor, lambda _: (tmp_path / "started-1").exists())
            worker.kill()
            assert drive(executor, bool) == [(1, ())]
            assert executor.slots == 0
            cluster.scale(1)
            drive(executor, lambda _: executor.slots == 1)
            executor.submit(2, [run(2)])
            assert drive(executor, bool)[0].results[0].cost == 2
            executor.submit(3, [run(3, 900)])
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


def test_the_end_of_the_scheduler_stops_the_tuning(tmp_path):
    with users_cluster(1) as cluster:
        job = sleeping_job(tmp_path, scheduler=cluster.scheduler_address)
        with start_cluster(job, tmp_path, print) as executor:
            drive(executor, lambda _: executor.slots)
            cluster.close()
            with pytest.raises(ClusterError, match="has gone"):
                drive(executor, bool)
