import json
import os
import pty
import random
import resource
import signal
import subprocess
import sys
from collections import defaultdict
from statistics import fmean

import pytest

import cluster_tune
from cluster_tune.tuners import TUNERS
from tests.commands import CLI, JOB, calls, cli, evaluations, wait_until, write_job

CAMPAIGN = JOB.replace('tuner = "clois"', "") + "".join(
    f'[[tuners]]\nname = "{name}"\n' + "r = 2\n" * name.startswith("evoca") for name in TUNERS
)
CONTROLS = 10  # logged runs, at most, that are repeated as controls on carrying on


def test_run_best_and_status(tmp_path):
    write_job(tmp_path / "my job")
    shown = cli("run", "my job/job.toml", "--workers", 2, cwd=tmp_path)
    folder = tmp_path / "results" / "job"
    best = json.loads(cli("best", folder, "--json"))
    rows = evaluations(folder)
    own = defaultdict(list)
    for r in rows:
        if {"x": r["params_x"], "y": r["params_y"]} == best["calibration"]:
            own[r["instance_name"]].append(r["cost"])
    assert len(rows) == 60
    assert best["runs"] == sum(map(len, own.values()))
    assert best["cost"] == pytest.approx(fmean(map(fmean, own.values())))
    for part in (f"x = {best['calibration']['x']}", "budget spent", "results/job", "utilisation"):
        assert part in shown
    assert best["command"] in cli("best", folder)
    assert "job is complete: budget spent" in cli("status", folder)


def test_every_tuner_answers_the_same_on_any_workers_and_after_kills(tmp_path):
    job, rng = write_job(tmp_path, CAMPAIGN), random.Random(0)
    cli("run", job, "--out", tmp_path / "one", "--workers", 1)
    out, logged = tmp_path / "killed", set()
    for workers in (2, 3, 24, 2):
        (tmp_path / "calls").unlink()
        command = [*CLI, "run", job, "--out", out, "--workers", str(workers)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
            wait_until(lambda n=rng.randrange(20, 60): len(calls(tmp_path)) > n)  # noqa: B008
            client.kill()
        assert len(logged & set(calls(tmp_path))) <= CONTROLS
        results = cluster_tune.load(out)
        now = {
            f"{row['instance']} {row['seed']} {row['params_x']} {row['params_y']}"
            for table in (results.evaluations, results.unused)
            for row in table.to_pylist()
        }
        assert logged <= now
        logged = now
    assert logged
    state, progress, *_ = cli("status", out).splitlines()
    assert "it was killed" in state
    assert "worker" not in progress
    assert "left" not in progress
    (tmp_path / "calls").unlink()
    cli("run", job, "--out", out, "--workers", 2)
    # Further controls are made as the tuning goes on, the more the longer it takes.
    assert len(logged & set(calls(tmp_path))) <= CONTROLS + len(logged) // 4
    assert evaluations(out) == evaluations(tmp_path / "one")
    one, killed = (json.loads(cli("best", f, "--json"))["answers"] for f in (tmp_path / "one", out))
    assert [a | {"seconds": 0} for a in one] == [a | {"seconds": 0} for a in killed]
    assert [answer["tuner"] for answer in one] == list(TUNERS)


def test_a_folder_in_use_is_refused_and_ctrl_c_pauses(tmp_path):
    job, out = write_job(tmp_path, sleep=0.1), tmp_path / "out"
    command = [*CLI, "run", job, "--out", out, "--budget", "9999", "--workers", "1"]

    def hear_ctrl_c():  # a shell's background jobs, and so perhaps these tests, ignore it
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as client:
        try:
            wait_until(lambda: len(calls(tmp_path)) > 4)
            assert f"in use by process {client.pid}" in cli("run", job, "--out", out, status=1)
            assert "job is running" in cli("status", out)
        finally:
            client.send_signal(signal.SIGINT)
        assert "--budget 9999" in client.stdout.read()
    assert client.returncode == 130
    assert len(evaluations(out)) >= 4
    assert "stopped: interrupted" in cli("status", out)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    job = write_job(tmp_path, sleep=0.05)
    screen, terminal = pty.openpty()
    command = [*CLI, "run", job, "--out", tmp_path / "out", "--workers", "1"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, env=environment):
        os.close(terminal)
        while b"Results:" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    assert all(part in shown.decode() for part in ("━", "/60", "best training cost", "s left"))


def test_a_full_disk_stops_cleanly_and_loses_nothing(tmp_path):
    job, out = write_job(tmp_path), tmp_path / "out"

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    shown = cli("run", job, "--out", out, "--workers", 1, status=1, preexec_fn=limit)
    assert "cannot write" in shown and "the same command carries on" in shown
    assert "which holds" in cli("run", job, "--out", out, "--workers", 1)
    assert [row["order"] for row in evaluations(out)] == list(range(60))


@pytest.mark.parametrize("command", ["best", "status", "test"])
def test_a_folder_without_results_is_named(tmp_path, command):
    assert f"{tmp_path} holds no results" in cli(command, tmp_path, status=1)


def test_a_mistake_in_the_job_stops_before_anything_starts(tmp_path):
    job = write_job(tmp_path, JOB.replace("[0, 9]", "[9, 0]"))
    shown = cli("run", job, status=1, cwd=tmp_path)
    assert shown.startswith(f"Error: {job}:13:") and shown.count("\n") == 1
    assert not (tmp_path / "results").exists()


def test_the_commands_load_no_heavy_library():
    heavy = ("numpy", "pyarrow", "dask", "numba", "scipy", "matplotlib", "lark")
    code = f"import sys, cluster_tune.cli; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_tuning_is_finished_early_and_another_starts_from_it(tmp_path):
    job, options = write_job(tmp_path), ("--workers", 2, "--retry-failures")
    stop = cluster_tune.Observer(
        interruption=lambda: "enough" if len(calls(tmp_path)) > 30 else None
    )
    cluster_tune.run(job, tmp_path / "a", budget=10**6, workers=1, observer=stop)
    assert "finished on request" in cli("run", job, "--out", tmp_path / "a", "--finish", *options)
    options += ("--from", tmp_path / "a", "--budget-seconds", 0.001)
    assert "count as evidence" in cli("run", job, "--out", tmp_path / "b", *options)
    assert len(evaluations(tmp_path / "b")) < 5
