"""Cancels, signals and kills: a stopped run has no result, and leaves no process."""

import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from cluster_tune.execution.dask.hardware import Berth
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.target import Workload
from tests.execution.target.jobs import (
    alive,
    command,
    finish,
    job_of,
    module,
    pids_in,
    results_of,
    runs_of,
    script,
    slot_of,
    wait_for,
)

KINDS = pytest.mark.parametrize("kind", ["command", "function"])


def hanging(kind, folder):
    """At x = 0 it lists an escaped child and itself in `pids` and hangs, but only once."""
    shell = f"""
        [ $1 = 0 ] && [ ! -e {folder}/pids ] || {{ echo $1; exit; }}
        setsid sleep 99 & echo $! >> {folder}/pids; echo $$ >> {folder}/pids; exec sleep 99"""
    python = f"""
import os, subprocess, time
def solve(calibration, instance, seed):
    if calibration["x"] or os.path.exists("{folder}/pids"):
        return calibration["x"]
    child = subprocess.Popen(["sleep", "99"], start_new_session=True)
    print(child.pid, os.getpid(), sep="\\n", file=open("{folder}/pids", "w"), flush=True)
    time.sleep(99)
"""
    return script(folder, shell) if kind == "command" else module(folder, python)


def family(folder):
    escapee, target = pids_in(folder / "pids", 2)
    supervisor = psutil.Process(target).parent()
    names = ("escapee", "target", "supervisor", "keeper")
    return dict(zip(names, (escapee, target, supervisor.pid, supervisor.ppid()), strict=True))


def costs(results):
    return [result.cost for result in results]


def one_slot(program, folder):
    """A worker's slots, which take chunks by their tickets."""
    slots = Slots(Workload.of(job_of(program, folder)), "node")
    slots.berths = [Berth(0)]
    return closing(slots)


@pytest.fixture
def thread():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture(autouse=True)
def long_chunks(monkeypatch):
    monkeypatch.setattr("cluster_tune.execution.target.plan.CHUNK_SECONDS", 60)


@KINDS
def test_cancel_keeps_finished_runs_and_hits_only_its_ticket(kind, tmp_path, thread):
    with one_slot(hanging(kind, tmp_path), tmp_path) as slot:
        slot.cancel(1)
        assert slot.perform(1, runs_of(0)) == []
        chunk = thread.submit(slot.perform, 2, runs_of(4, 0, 5))
        pids = family(tmp_path)
        slot.cancel(2)
        assert costs(chunk.result()) == [4]
        assert not alive(pids["escapee"]) and not alive(pids["target"])
        slot.cancel(2)
        assert costs(slot.perform(3, runs_of(6, 7))) == [6, 7]


@KINDS
def test_cancels_at_any_moment_never_mix_results(kind, tmp_path, thread):
    source = "import time\ndef solve(c, i, s):\n time.sleep(c['x'] % 2 * 0.03)\n return c['x']"
    program = command("echo {x}") if kind == "command" else module(tmp_path, source)
    rng = random.Random(1)
    with one_slot(program, tmp_path) as slot:
        for ticket in range(40):
            values = [rng.randrange(100) for _ in range(3)]
            chunk = thread.submit(slot.perform, ticket, runs_of(*values))
            time.sleep(rng.random() * 0.008)
            cancelled = rng.random() < 0.8
            slot.cancel(ticket if cancelled else ticket - 1)
            done = costs(chunk.result())
            assert done == (values[: len(done)] if cancelled else values)


def test_cancel_and_close_do_not_wait_for_an_import(tmp_path, thread):
    source = (
        "import os, time\nprint(os.getpid(), file=open('pid', 'w'), flush=True)\ntime.sleep(999)"
    )
    with one_slot(module(tmp_path, source), tmp_path) as slot:
        chunk = thread.submit(slot.perform, 1, runs_of(*range(100)) * 500)
        (pid,) = pids_in(tmp_path / "pid", 1)
        slot.cancel(1)
        assert chunk.result() == []
        chunk = thread.submit(slot.perform, 2, runs_of(1))
    assert chunk.result() == [] and not alive(pid)


@KINDS
@pytest.mark.parametrize(
    ("number", "victims"),
    [
        (signal.SIGKILL, ["target"]),
        (signal.SIGKILL, ["supervisor"]),
        (signal.SIGTERM, ["target", "keeper", "supervisor"]),
        (signal.SIGTERM, ["keeper", "supervisor"]),
    ],
)
def test_a_run_that_is_hit_from_outside_is_repeated(kind, number, victims, tmp_path, thread):
    with slot_of(hanging(kind, tmp_path), tmp_path) as slot:
        chunk = thread.submit(finish, slot, runs_of(3, 0, 5))
        pids = family(tmp_path)
        for victim in victims:
            os.kill(pids[victim], number)
        assert costs(chunk.result()) == [3, 0, 5]
        assert not alive(pids["escapee"]) and not alive(pids["target"])


def test_a_cost_given_in_answer_to_the_jobs_signal_is_no_result(tmp_path):
    with slot_of(script(tmp_path, "kill $PPID; echo 0"), tmp_path) as slot:
        assert slot.perform(runs_of(1)) == []


@pytest.mark.parametrize("act", ["kill $$", "kill -9 $$", "exit 137", "kill -9 $PPID; sleep 9"])
def test_a_target_that_always_dies_by_a_signal_fails_in_the_end(act, tmp_path):
    program = script(tmp_path, f"if [ $1 = 0 ]; then {act}; fi; echo $1")
    results = results_of(program, tmp_path, 1, 0, 2)
    assert [(r.status, r.cost) for r in results] == [("ok", 1), ("crashed", None), ("ok", 2)]


@KINDS
@pytest.mark.parametrize("with_keeper", [False, True])
def test_nothing_outlives_a_killed_worker(kind, with_keeper, tmp_path):
    code = (
        "import pathlib, sys; from tests.execution.target.jobs import *;"
        f"results_of({hanging(kind, tmp_path)!r}, sys.argv[1], 0)"
    )
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    arguments = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[3], env=environment) as worker:
        pids = family(tmp_path)
        if with_keeper:
            os.kill(pids["keeper"], signal.SIGKILL)
        worker.kill()
    wait_for(lambda: not any(map(alive, pids.values())))
    assert list(scratch.iterdir()) == []


@KINDS
def test_the_kernel_ends_a_run_when_no_one_else_is_left(kind, tmp_path, thread):
    with slot_of(hanging(kind, tmp_path), tmp_path) as slot:
        chunk = thread.submit(slot.perform, runs_of(0))
        pids = family(tmp_path)
        # A waiting supervisor wakes only to look for new process groups, such as the escapee's.
        supervisor = psutil.Process(pids["supervisor"])
        woken = supervisor.num_ctx_switches().voluntary
        wait_for(lambda: supervisor.num_ctx_switches().voluntary >= woken + 3)
        os.killpg(pids["keeper"], signal.SIGKILL)
        assert chunk.result() == []
        wait_for(lambda: not alive(pids["target"]) and not alive(pids["escapee"]))


def test_a_suspended_job_is_not_a_time_out(tmp_path, thread):
    with slot_of(hanging("command", tmp_path), tmp_path, cutoff=1) as slot:
        chunk = thread.submit(finish, slot, runs_of(0))
        supervisor = family(tmp_path)["supervisor"]
        os.kill(supervisor, signal.SIGSTOP)
        time.sleep(1)
        os.kill(supervisor, signal.SIGCONT)
        assert costs(chunk.result()) == [0]


def test_a_suspension_is_no_part_of_a_wall_time(tmp_path, thread):
    body = f"cd {tmp_path}; echo $PPID >> pids; until [ -e go ]; do sleep 0.01; done"
    with slot_of(script(tmp_path, body, cost="wall-time"), tmp_path) as slot:
        chunk = thread.submit(finish, slot, runs_of(0))
        (supervisor,) = pids_in(tmp_path / "pids", 1)
        os.kill(supervisor, signal.SIGSTOP)
        os.kill(supervisor, signal.SIGCONT)
        (tmp_path / "go").touch()
        assert chunk.result()[0].status == "ok"
    assert len(pids_in(tmp_path / "pids", 1)) == 2


def test_the_tree_is_found_on_kernels_that_do_not_list_children(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_LISTS_CHILDREN", False)
    line = f"sleep 99 & echo $! > {tmp_path}/pid; wait"
    with subprocess.Popen(["sh", "-c", line]) as shell:
        (sleeper,) = pids_in(tmp_path / "pid", 1)
        found = processes.descendants()
        os.kill(sleeper, signal.SIGKILL)
    assert {shell.pid, sleeper} <= set(found) and os.getppid() not in found
    assert sleeper not in processes.descendants()
