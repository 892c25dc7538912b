"""SLURM as sites run it: jobs submitted from within jobs, GPUs, arrays, and killed steps."""

import pyarrow.parquet as pq
import pytest

import cluster_tune
from tests.slurm.tuning import Tuning

pytestmark = pytest.mark.xdist_group("slurm")

# What an interactive shell, or a task of another job, leaves to the job that it submits.
LEFTOVERS = {
    "SLURM_MEM_PER_NODE": "100",
    "SLURM_ARRAY_JOB_ID": "999",
    "SLURM_ARRAY_TASK_ID": "7",
    "SLURM_HET_SIZE": "2",
    "SLURM_JOB_ID_HET_GROUP_0": "998",
    "SLURM_GRES": "gpu:9",
    "SLURM_HINT": "nomultithread",
    "SLURM_STDINMODE": "none",
    "SRUN_CPUS_PER_TASK": "64",
    "SCONTROL_FEDERATION": "1",
    "SINFO_PARTITION": "none",
    "SLURM_SCRATCH": "for the target",
}
RECORD = 'echo "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_SCRATCH" >> seen\n'


@pytest.mark.parametrize(
    "gpus",
    ["--gpus=4", "--gpus-per-task=1"],
)
def test_a_job_from_within_a_step_has_all_its_nodes_and_each_slot_a_gpu(tuning, gpus):
    tuning.edit("[target]", "[target]\ngpus = 1")
    (tuning.folder / "hook.sh").write_text(RECORD)
    shell = ("srun", "-Q", "-w", "n3", "env", *map("=".join, LEFTOVERS.items()))
    options = ("--nodelist=n1,n2", "-N2", "--ntasks-per-node=2", "--mem-per-cpu=200", gpus)
    tuning.submit(*options, through=shell)
    tuning.wait(lambda: tuning.started_on() == {"n1": 2, "n2": 2})
    tuning.wait(lambda: len(tuning.lines("seen")) == 4)
    wanted = [f"{node} {gpu} for the target" for node in ("n1", "n2") for gpu in (0, 1)]
    assert sorted(tuning.lines("seen")) == wanted
    assert (tuning.out / "manifest.json").exists()  # it is no task of that array


def test_a_target_has_the_batch_scripts_variables_and_the_documented_ones(tuning):
    """Under `ulimit -v`, we set some for our own sake. In the C locale, so does Python."""
    (tuning.folder / "hook.sh").write_text("env -0 > run.tmp; mv run.tmp run.env")
    script = tuning.folder / "own.sh"
    lines = [
        "#!/bin/sh",
        "ulimit -v 30000000",
        "export SLURM_OOM_KILL_STEP=0",
        "env -0 > script.env",
    ]
    script.write_text("\n".join([*lines, "exec cluster-tune run job.toml"]))
    tuning.environment = {
        k: v for k, v in tuning.environment.items() if k[:3] not in ("LC_", "LAN")
    }
    tuning.submit("--nodelist=n3", script=script, arguments=())
    tuning.wait((tuning.folder / "run.env").exists)
    own, runs = (
        set((tuning.folder / f"{name}.env").read_text().split("\0")) for name in ("script", "run")
    )
    changed = {line.partition("=")[0] for line in own ^ runs}
    documented = {name for name in changed if "THREADS" in name or name.startswith("CLUSTER_TUNE")}
    assert changed - documented <= {"TMPDIR", "PWD", "OLDPWD", "_"}
    assert "OMP_NUM_THREADS=1" in runs
    assert tuning.workers()[0].environ()["SLURM_OOM_KILL_STEP"] == "0"  # so srun had it


def test_cpu_time_behind_srun_is_refused(tuning):
    (tuning.folder / "hook.sh").write_text("srun -n1 sleep 0.2")
    tuning.edit("[target]", '[target]\ncost = "cpu-time"\ncutoff = 60')
    tuning.hurry()
    tuning.submit("--nodelist=n3")
    assert tuning.ended() == "1:0"
    assert "the target has srun start its work" in tuning.log
    assert not tuning.logged()


def test_every_component_of_a_heterogeneous_job_is_used(tuning):
    tuning.submit("-w", "n3", "-c1", ":", "-w", "n1", "-c3", "--gres=gpu:2")
    tuning.wait(lambda: tuning.started_on() == {"n3": 1, "n1": 3})
    tuning.says("n1 joined with 3 slots (all runs see its 2 GPUs")


def test_a_command_that_srun_confines_says_what_it_leaves_unused(tuning):
    script = tuning.folder / "own.sh"
    script.write_text("#!/bin/sh\nexec srun -N1 -n1 -c1 -w n3 cluster-tune run job.toml\n")
    tuning.submit("--nodelist=n2,n3", "--exclusive", script=script, arguments=())
    tuning.says("Only 1 of the job's 3 CPUs are used, since srun has confined")
    tuning.wait(lambda: tuning.started_on() == {"n3": 1})


def test_where_no_step_can_start_the_cause_is_shown_and_this_node_still_works(tuning):
    (mock := tuning.folder / "bin/srun").parent.mkdir()
    mock.write_text("#!/bin/sh\necho 'srun: fatal: steps are not allowed' >&2; exit 1\n")
    mock.chmod(0o755)
    tuning.environment["PATH"] = f"{mock.parent}:{tuning.environment['PATH']}"
    tuning.submit("--nodelist=n2,n3")
    tuning.says("n3 ended before it joined: srun: fatal: steps are not allowed. It will be tried")
    tuning.wait(lambda: tuning.started_on() == {"n2": 1})


def test_each_task_of_an_array_has_its_seed_and_folder(tuning):
    tuning.hurry()
    tuning.submit("--array=1-2", arguments=("job.toml", "--budget=9", "--seed=10", "--out=out1"))
    tuning.wait(lambda: not tuning.slurm.jobs())
    folders = [tuning.folder / f"out1/task-{task}" for task in (1, 2)]
    seeds = [set(pq.read_table(folder / "evaluations")["seed"].to_pylist()) for folder in folders]
    assert seeds[0].isdisjoint(seeds[1]), tuning.log
    assert all(cluster_tune.load(folder).summary.complete for folder in folders)
    assert "seed 11" in tuning.log and "seed 12" in tuning.log


def test_a_calibration_that_kills_its_step_fails_and_the_job_goes_on(tuning):
    """As SLURM's OOMKillStep does. Here the first calibration does it, on one of its instances."""
    kill = "scancel -s KILL $(squeue -hs -o %i | grep -v batch); sleep 900"
    hook = f'read node x y seed < started\ncase "$1 $2 $4" in "$x $y "*a.instance) {kill};; esac\n'
    (tuning.folder / "hook.sh").write_text(hook)
    tuning.edit('tuner = "clois"', 'tuner = "random"')
    tuning.submit("--nodelist=n2", "--exclusive", arguments=("job.toml", "--budget=12"))
    rows = tuning.finish()
    failed = [row for row in rows if row["status"] != "ok"]
    assert len(rows) == 12
    killer = tuple(map(int, tuning.lines("started")[0].split()[1:3]))
    assert {(row["params_x"], row["params_y"]) for row in failed} == {killer}
    assert len(failed) < sum((row["params_x"], row["params_y"]) == killer for row in rows)
    assert "it took its worker down" in tuning.log


def test_jobs_on_another_cluster_are_followed_and_cancelled_there(tmp_path):
    """With mock commands, since a second cluster needs an accounting database."""
    answers = {
        "sinfo": "echo CLUSTER: other; echo 127.0.0.1",
        "sbatch": "echo '41;other'",
        "squeue": "echo CLUSTER: other; echo '41|PENDING|Priority'",
        "scancel": "",
    }
    for name, answer in answers.items():
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\n{answer}\n')
        (tmp_path / name).chmod(0o755)
    mocks = type("Mocks", (), {"environment": {"PATH": f"{tmp_path}:/usr/bin:/bin"}})
    tuning = Tuning(mocks, tmp_path, more='[cluster.queue]\ndirectives = { clusters = "other" }')
    with tuning.on_the_login_node():
        tuning.says("1 of 1 worker jobs (Priority)")
    tuning.wait(lambda: "scancel -Q --clusters=other 41" in tuning.lines("calls"))
    assert all("--clusters=other" in call for call in tuning.lines("calls"))
