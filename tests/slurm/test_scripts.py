"""The batch scripts: slurm/tune.sh, and the one that `init` writes."""

import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from tests.slurm.tuning import CHECKOUT, PROGRAM

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "my checkout"
    for name in ("slurm/tune.sh", "jobs/ga-nk.toml"):
        (copy / name).parent.mkdir(parents=True)
        shutil.copy(CHECKOUT / name, copy / name)
    return copy


def test_the_main_job_runs_from_another_folder_with_no_environment_active(tuning, checkout):
    (checkout / ".venv/bin").mkdir(parents=True)
    (checkout / ".venv/bin/cluster-tune").symlink_to(PROGRAM)
    tuning.environment["PATH"] = "/usr/bin:/bin"
    arguments = ("--tuner=clois", "--budget=100")
    tuning.submit("--cpus-per-task=2", script=checkout / "slurm/tune.sh", arguments=arguments)
    assert tuning.ended() == "0:0", tuning.log
    table = pq.read_table(tuning.folder / "results/ga-nk/evaluations").to_pydict()
    assert table["order"] == list(range(100))
    assert set(table["status"]) == {"ok"}
    assert {worker.partition("/")[2] for worker in table["worker"]} == {"0", "1"}
    assert {"params_cr", "params_mr", "params_ps", "instance", "seed", "cost"} <= table.keys()


def test_the_starter_script_finds_its_job_from_another_folder(tuning):
    starter = tuning.folder / "a start"
    tuning.slurm(PROGRAM, "init", starter)
    job = starter / "job.toml"
    job.write_text("no_such_key = 1\n" + job.read_text())
    tuning.environment["PATH"] = "/usr/bin:/bin"
    tuning.submit(script=starter / "tune.sh", arguments=("--budget=10",))
    assert tuning.ended() != "0:0"
    assert f"{job}:1" in tuning.log


def test_under_the_starter_script_a_failed_node_does_not_end_the_job(tuning):
    tuning.slurm(PROGRAM, "init", tuning.folder / "start")
    tuning.submit("--nodelist=n2,n3", script=tuning.folder / "start/tune.sh")
    tuning.says("joined with", 2)
    tuning.slurm("scontrol", "update", "NodeName=n3", "State=DOWN", "Reason=broken")
    try:
        tuning.says("The worker on n3 was lost")
        tuning.let_pass()
        assert tuning.slurm.field(tuning.job, "Restarts") == "0"
    finally:
        tuning.slurm("scontrol", "update", "NodeName=n3", "State=RESUME", check=False)


def test_options_and_the_exit_status_are_passed_on(checkout, tmp_path):
    echo = tmp_path / "cluster-tune"
    echo.write_text('#!/bin/sh\nprintf "%s\\n" "$@"; exit 7\n')
    echo.chmod(0o755)
    for given, passed in [
        (["--budget", "5"], ["run", f"{checkout}/jobs/ga-nk.toml", "--budget", "5"]),
        (["my job.toml", "--seed=2"], ["run", "my job.toml", "--seed=2"]),
        (["ablate", "results/x"], ["ablate", "results/x"]),
    ]:
        done = subprocess.run(
            [checkout / "slurm/tune.sh", *given],
            env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stdout.splitlines()) == (7, passed)


def test_a_missing_environment_is_explained(checkout):
    done = subprocess.run(
        [checkout / "slurm/tune.sh"], env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert f"run `make` in {checkout}" in done.stderr
