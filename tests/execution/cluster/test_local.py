import asyncio
import os
import socket
import sys
import threading
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from cluster_tune.errors import ClusterError, CutOff, SetupError
from cluster_tune.execution.dask import start_cluster
from cluster_tune.execution.dask.executor import pause_before
from cluster_tune.execution.dask.own import in_process
from cluster_tune.job import Function, Target
from tests.execution.cluster.support import (
    assert_no_process_is_left,
    assert_refuses_strangers,
    costs,
    drive,
    in_a_process,
    keep_full,
    listeners,
    marked,
    run,
    shell_job,
    sleeping_job,
    submit,
    wait_until,
)


def test_runs_are_performed_cancelled_and_stopped(tmp_path, capfd):
    said = []
    with start_cluster(sleeping_job(tmp_path, workers=3), tmp_path, said.append) as executor:
        drive(executor, lambda _: executor.slots == 3)
        for seed in (1, 2):
            submit(executor, seed, run(seed, 900))
        submit(executor, 3, run(3))
        assert costs(drive(executor, bool)) == {3: [3]}
        wait_until(lambda: all((tmp_path / f"started-{seed}").exists() for seed in (1, 2)))
        executor.cancel(3)  # too late, and harmless
        executor.cancel(1)
        assert costs(drive(executor, bool)) == {1: []}
        for ticket in range(10, 40, 2):  # a cancel hits its own chunk, however early it comes
            submit(executor, ticket, run(4, 900))
            executor.cancel(ticket)
            assert costs(drive(executor, bool)) == {ticket: []}
            submit(executor, ticket + 1, run(5))
            assert costs(drive(executor, bool)) == {ticket + 1: [5]}
    assert marked(tmp_path) == []
    assert (said, capfd.readouterr().err) == ([], "")


def test_it_is_closed_to_other_users(tmp_path, monkeypatch):
    from distributed import Client, Security, utils

    routes, get_ip = [], utils._get_ip

    def loopback_only(host, *rest, **options):
        routes.append(host)
        return get_ip("127.0.0.1", *rest, **options)

    monkeypatch.setattr(utils, "_get_ip", loopback_only)
    before, import_path = listeners([psutil.Process()]), list(sys.path)
    with start_cluster(sleeping_job(tmp_path, workers=1), tmp_path, print) as executor:
        drive(executor, lambda _: executor.slots)
        assert sys.path == import_path  # Dask would add a folder under the shared /tmp
        ours = listeners([psutil.Process(), *marked(tmp_path)]) - before
        assert [host for host, _ in ours] == ["127.0.0.1"] * 2  # scheduler and worker
        for host, port in ours:
            assert_refuses_strangers((host, port))
        with pytest.raises(Exception, match=r"certificate|Timed out"):
            Client(f"tls://{host}:{port}", security=Security.temporary(), timeout=1)
    assert listeners([psutil.Process()]) == before
    assert set(routes) == {"127.0.0.1"}


def test_the_dashboard_is_served_on_loopback_if_asked_for(tmp_path):
    pytest.importorskip("bokeh")
    said, job = [], sleeping_job(tmp_path, workers=1, dashboard=":0")
    with start_cluster(job, tmp_path, said.append) as executor:
        keep_full(executor, [run(1)])
        link = urlsplit(said[0].split()[-1])
        assert {host for host, _ in listeners([psutil.Process()])} == {"127.0.0.1"}
        with closing(HTTPConnection(link.netloc, timeout=60)) as connection:
            connection.request("GET", link.path)
            assert b"Dask" in connection.getresponse().read()


def test_the_default_is_the_cpus_that_we_may_use(tmp_path, monkeypatch):
    job = sleeping_job(tmp_path)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with start_cluster(job, tmp_path, print) as executor:
            drive(executor, lambda _: executor.slots)
            assert executor.slots == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "7")
    with start_cluster(replace(job, target=replace(job.target, cpus=3)), tmp_path, print) as pool:
        drive(pool, lambda _: pool.slots)
        assert pool.slots == 2


def test_it_works_inside_a_running_event_loop(tmp_path):
    async def notebook_cell():
        with start_cluster(sleeping_job(tmp_path, workers=1), tmp_path, print) as executor:
            drive(executor, lambda _: executor.slots)
            submit(executor, 1, run(7))
            return costs(drive(executor, bool))

    assert asyncio.run(notebook_cell()) == {1: [7]}


def test_it_can_be_left_while_it_starts(tmp_path, capfd):
    before = listeners([psutil.Process()])
    for pause in (0, 0.002, 0.005, 0.01, 0.02):
        with start_cluster(sleeping_job(tmp_path, workers=1), tmp_path, print) as executor:
            executor.wait(pause)
    assert marked(tmp_path) == []
    assert listeners([psutil.Process()]) == before
    assert capfd.readouterr().err == ""


def test_a_mistake_that_the_worker_finds_in_the_job_is_reported(tmp_path):
    (tmp_path / "solver.py").write_text("def cost(calibration, instance, seed): return 1")
    target = Target(Function("solver:no_such"), str(tmp_path))
    job = replace(sleeping_job(tmp_path, workers=1), target=target)
    with (
        pytest.raises(SetupError, match="no_such"),
        start_cluster(job, tmp_path, print) as executor,
    ):
        drive(executor, lambda _: executor.slots)
        submit(executor, 1, run(1))
        drive(executor, bool)


def test_a_killed_script_leaves_no_process(tmp_path):
    code = """
        with start_cluster(sleeping_job(folder, workers=2), folder, print) as executor:
            keep_full(executor, [run(1, 900)])
    """
    with in_a_process(tmp_path, code) as client:
        try:
            wait_until((tmp_path / "started-1").exists)
        finally:
            client.kill()
    assert_no_process_is_left(tmp_path)


def test_a_scheduler_that_is_not_there_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster_tune.execution.dask.executor.CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(ClusterError, match=f"No Dask scheduler can be used at {address}"),
            start_cluster(sleeping_job(tmp_path, scheduler=address), tmp_path, print) as executor,
        ):
            drive(executor, bool)


def test_each_slot_has_its_own_number_and_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b,GPU-c,GPU-d,GPU-e")
    monkeypatch.setenv("GPU_DEVICE_ORDINAL", "1,2,3,4,5")
    line = 'echo "$CLUSTER_TUNE_SLOT $CUDA_VISIBLE_DEVICES $GPU_DEVICE_ORDINAL" >> seen; sleep $1'
    job, said, seen = shell_job(tmp_path, line, {"workers": 4}, gpus=2), [], tmp_path / "seen"
    seen.touch()
    with start_cluster(job, tmp_path, said.append) as executor:
        runs = [run(seed, 900) for seed in range(4)]
        keep_full(executor, runs, lambda _: seen.read_text().count("\n") == 2)
        assert executor.slots == 2
    assert sorted(seen.read_text().splitlines()) == ["0 GPU-a,GPU-b 1,2", "1 GPU-c,GPU-d 3,4"]
    assert "with 2 slots (a run takes 2 of its 5 GPUs)" in said[0]


def test_a_machine_without_the_gpus_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with (
        pytest.raises(ClusterError, match="has no GPU for a run"),
        start_cluster(shell_job(tmp_path, "", gpus=1), tmp_path, print) as executor,
    ):
        drive(executor, bool)


def test_a_silent_worker_is_replaced_and_gives_its_runs_back(tmp_path, monkeypatch):
    async def silence(worker):
        pass

    said = []
    monkeypatch.setattr("cluster_tune.execution.dask.own.CHECK_SECONDS", 0.02)
    monkeypatch.setattr("cluster_tune.execution.dask.own.MAX_SILENT_CHECKS", 10**6)
    monkeypatch.setattr("distributed.Worker.heartbeat", silence)
    with start_cluster(sleeping_job(tmp_path, workers=1), tmp_path, said.append) as executor:
        keep_full(executor, [run(1, 900)], lambda _: (tmp_path / "started-1").exists())
        monkeypatch.setattr("cluster_tune.execution.dask.own.MAX_SILENT_CHECKS", 3)
        assert costs(drive(executor, bool)) == {0: []}
        monkeypatch.setattr("cluster_tune.execution.dask.own.MAX_SILENT_CHECKS", 10**6)
        assert [result.cost for result in keep_full(executor, [run(2)])] == [2]
    assert said == ["The local worker was lost. Starting another."]
    assert marked(tmp_path) == []


def test_a_worker_that_stays_away_is_tried_ever_less_often_and_then_the_tuning_pauses(
    tmp_path, monkeypatch
):
    async def failing(early, seat):
        if not pauses:
            pauses.append(0)
            return await in_process(early, seat)
        return "The worker", "no route"

    def noted(tries):
        pauses.append(pause_before(tries))
        return 0.01

    pauses, said = [], []
    monkeypatch.setattr("cluster_tune.execution.dask.supply.in_process", failing)
    monkeypatch.setattr("cluster_tune.execution.dask.own.pause_before", noted)
    with start_cluster(sleeping_job(tmp_path, workers=1), tmp_path, said.append) as executor:
        keep_full(executor, [run(1)])
        executor.drop(*executor.nodes, "to end it")
        drive(executor, lambda _: len(pauses) > 40)
        monkeypatch.setattr("cluster_tune.execution.dask.own.PATIENCE_SECONDS", 0)
        with pytest.raises(CutOff, match="no route"):
            drive(executor, bool)
    assert pauses == sorted(pauses) and (pauses[1], pauses[-1]) == (5, 300)
    assert sum("tried again" in line for line in said) == 1 and len(said) == 4


def test_the_debug_switch_shows_dasks_log(tmp_path):
    code = """
        os.dup2(1, 2)
        with start_cluster(sleeping_job(folder, workers=1), folder, print) as executor:
            keep_full(executor, [run(1)])
    """
    with in_a_process(tmp_path, code, "env", "CLUSTER_TUNE_DEBUG=1") as client:
        assert "distributed.scheduler - INFO - Register worker" in client.stdout.read()


@pytest.mark.parametrize("allowed", range(5))
def test_a_lack_of_threads_is_explained(tmp_path, monkeypatch, allowed):
    """Whichever of its threads Dask fails to start."""
    start, left = threading.Thread.start, iter(range(allowed))

    def limited(thread):
        if next(left, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    job = sleeping_job(tmp_path, workers=6)
    monkeypatch.setattr(threading.Thread, "start", limited)
    with (
        pytest.raises(ClusterError, match="ulimit -u"),
        start_cluster(job, tmp_path, print) as executor,
    ):
        keep_full(executor, [run(seed, 900) for seed in range(6)])
    assert_no_process_is_left(tmp_path)
