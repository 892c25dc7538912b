"""Workers as queued jobs of their own, and workers that the user started."""

import signal
import stat
from contextlib import contextmanager

import pytest

from tests.execution.cluster.support import (
    assert_no_process_is_left,
    assert_refuses_strangers,
    listeners,
    users_cluster,
)
from tests.slurm.tuning import Tuning, kill

pytestmark = pytest.mark.xdist_group("slurm")


@contextmanager
def queueing(slurm, folder, queue):
    tuning = Tuning(slurm, folder, more=f"[cluster.queue]\n{queue}")
    with tuning.on_the_login_node() as client:
        yield tuning, client
    tuning.wait(lambda: not slurm.jobs())
    assert_no_process_is_left(folder)
    assert not list(tuning.out.glob("workers/key*"))
    assert "Traceback" not in tuning.log


def test_queued_workers_wait_join_and_are_replaced(slurm, tmp_path, expected):
    queue = 'jobs = 2\ncpus = 2\ndirectives = { nodelist = "n1", ntasks = false, comment = "a b" }'
    with queueing(slurm, tmp_path, queue) as (tuning, client):
        tuning.says("Waiting in the queue: 1 of 2 worker jobs (Resources)")
        tuning.says("n1 joined with 2 slots")
        (key,) = tuning.out.glob("workers/key*")
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        ports = listeners(tuning.processes())
        assert len(ports) == 2
        for address in ports:
            assert_refuses_strangers(address)
        script = (tuning.out / "workers/job.sh").read_text()
        assert "--ntasks" not in script and "--mem=" not in script
        assert slurm("squeue", "--noheader", "--format=%k").splitlines() == ["a b"] * 2
        tuning.let_pass()
        kill(tuning.workers())
        tuning.says("n1 joined with 2 slots", 2)
        tuning.hurry()
        assert client.wait() == 0, tuning.log
        assert tuning.evaluations() == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_client_leaves_no_job_and_no_key(slurm, tmp_path, number):
    with queueing(slurm, tmp_path, "directives = { hold = true }") as (tuning, client):
        tuning.says("JobHeldUser")
        client.send_signal(number)
        assert client.wait() == (130 if number == signal.SIGINT else -number)


def test_what_sbatch_refuses_is_shown_with_the_script(slurm, tmp_path):
    with queueing(slurm, tmp_path, 'directives = { partition = "no" }') as (tuning, client):
        assert client.wait() != 0
    assert "sbatch: error: invalid partition" in tuning.log
    assert "#SBATCH --partition=no" in tuning.log


def test_workers_that_cannot_start_stop_the_tuning(slurm, tmp_path):
    queue = 'prologue = ["echo no such module; exit 1"]'
    with queueing(slurm, tmp_path, queue) as (tuning, client):
        assert client.wait() != 0
    assert "No worker is left, and none is coming" in tuning.log
    assert "no such module" in tuning.log


def test_an_existing_scheduler_replaces_the_allocation(tuning, expected):
    with users_cluster(2) as cluster:
        tuning.submit(arguments=("job.toml", "--scheduler", cluster.scheduler_address))
        tuning.wait(lambda: tuning.started_on() == {"local": 2})
        assert tuning.finish() == expected
