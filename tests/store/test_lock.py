import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster_tune.errors import StoreError
from cluster_tune.store.lock import LEASE, Lock, in_use


def elsewhere(folder, silence, job=None):
    path = folder / "lock" / "0-other.json"
    path.parent.mkdir()
    owner = {"host": "node-17", "pid": 5, "created": 0, "job": job, "restarts": 0}
    path.write_text(json.dumps(owner))
    os.utime(path, (time.time() - silence,) * 2)


def test_a_live_owner_excludes_others_and_a_killed_one_does_not(tmp_path):
    code = (
        "import sys, pathlib; from cluster_tune.store.lock import Lock;"
        "Lock(pathlib.Path(sys.argv[1])); print(flush=True); sys.stdin.read()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=pipe, stdout=pipe) as owner:
        owner.stdout.readline()
        assert in_use(tmp_path)
        with pytest.raises(StoreError, match=f"in use by process {owner.pid}"):
            Lock(tmp_path)
        owner.kill()
    assert not in_use(tmp_path)
    Lock(tmp_path).release()
    assert not list((tmp_path / "lock").iterdir())


@pytest.mark.parametrize("alive", [True, False])
def test_a_claim_of_the_first_release_ends_with_its_process(tmp_path, alive):
    with subprocess.Popen(["true"]) as ended:
        pid = os.getpid() if alive else ended.pid
    owner = {"host": socket.gethostname(), "pid": pid, "created": 0, "job": None, "restarts": 0}
    (tmp_path / "lock").mkdir()
    (tmp_path / "lock/old.json").write_text(json.dumps(owner))
    assert in_use(tmp_path) == alive


def test_an_owner_on_another_node_counts_while_it_is_heard(tmp_path):
    elsewhere(tmp_path, silence=10)
    with pytest.raises(StoreError, match="node-17"):
        Lock(tmp_path)


def test_a_step_of_the_clock_lets_no_second_writer_in(tmp_path, monkeypatch):
    """The other node's heartbeats seem a day old, but they go on."""
    monkeypatch.setattr("cluster_tune.store.lock.HEARTBEAT", 2)
    elsewhere(tmp_path, silence=86400)
    with ThreadPoolExecutor() as threads:
        second = threads.submit(Lock, tmp_path)
        while not second.done():
            os.utime(tmp_path / "lock/0-other.json", (time.time() - 86400,) * 2)
            time.sleep(0.05)
    assert "node-17" in str(second.exception())


def test_a_writer_on_this_node_is_known_by_no_clock(tmp_path, monkeypatch):
    lock, later = Lock(tmp_path), time.time() + 86400
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: later)
    monkeypatch.setattr(time, "time", lambda: later)
    assert in_use(tmp_path)
    with pytest.raises(StoreError, match="in use"):
        Lock(tmp_path)
    lock.release()


def test_a_silent_node_loses_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster_tune.store.lock.HEARTBEAT", 0.02)
    elsewhere(tmp_path, silence=LEASE + 1)
    Lock(tmp_path).release()
    assert not in_use(tmp_path)


def test_a_requeued_job_takes_over_from_itself_only(tmp_path, monkeypatch):
    elsewhere(tmp_path, silence=0, job="42")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    monkeypatch.setenv("SLURM_JOB_ID", "43")
    with pytest.raises(StoreError, match="SLURM job 42"):
        Lock(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    Lock(tmp_path).release()


def test_an_owner_notices_that_it_was_replaced(tmp_path):
    lock = Lock(tmp_path)
    lock.check()
    next((tmp_path / "lock").iterdir()).unlink()
    with pytest.raises(StoreError, match="taken over"):
        lock.check()
    lock.release()


def test_of_those_that_start_together_exactly_one_writes(tmp_path, monkeypatch):
    """The worst case: every claim is made before any is read."""
    monkeypatch.setattr("cluster_tune.store.lock.PATIENCE", 60)
    together, contend = threading.Barrier(3), Lock._contend
    monkeypatch.setattr(Lock, "_contend", lambda *both: (together.wait(60), contend(*both)))
    for _ in range(10):
        with ThreadPoolExecutor(3) as threads:
            tries = [threads.submit(Lock, tmp_path) for _ in range(3)]
        (winner,) = [each.result() for each in tries if not each.exception()]
        assert sum("in use" in str(each.exception()) for each in tries) == 2
        winner.release()


def test_a_copy_of_a_folder_in_use_is_free(tmp_path):
    lock = Lock(tmp_path / "original")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert (in_use(tmp_path / "original"), in_use(tmp_path / "copy")) == (True, False)
    lock.release()


def test_a_writer_whose_clock_is_ahead_keeps_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster_tune.store.lock.PATIENCE", 0.05)
    elsewhere(tmp_path, silence=0)
    (tmp_path / "lock/0-other.json").rename(tmp_path / "lock/9-other.json")
    with pytest.raises(StoreError, match="node-17"):
        Lock(tmp_path)


def test_a_writer_in_a_container_counts_exactly_while_it_lives(tmp_path):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("no process namespace can be made here")
    code = (
        "import os, sys, pathlib; from cluster_tune.store.lock import Lock;"
        "lock = Lock(pathlib.Path(sys.argv[1])); print(flush=True); sys.stdin.read(); os._exit(1)"
    )
    words, pipe = [*container, sys.executable, "-c", code, tmp_path], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe) as owner:
        owner.stdout.readline()
        with pytest.raises(StoreError, match="in use by process 1 "):
            Lock(tmp_path)
    assert len(list((tmp_path / "lock").iterdir())) == 1
    Lock(tmp_path).release()
