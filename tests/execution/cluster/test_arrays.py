from pathlib import Path

import pytest

from cluster_tune.execution.slurm.arrays import array_task

SHARED, OWN_WAY = "cluster-tune run job.toml --out run3", "… $SLURM_ARRAY_TASK_ID …"


@pytest.mark.parametrize(
    ("script", "folder", "seed_given", "folder_given", "expected"),
    [
        (SHARED, "results/job", False, False, (13, "results/job/task-3")),
        (SHARED, "run3", True, True, (13, "run3/task-3")),
        (OWN_WAY, "out/x", False, True, None),
        (OWN_WAY, "results/job", True, False, (10, "results/job/task-3")),
        (OWN_WAY, "results/job", False, False, (13, "results/job/task-3")),
        (OWN_WAY, "begun", False, False, None),
        ("python study.py", "out-03", True, True, None),
        ("python study.py", "out-13", False, True, (13, "out-13/task-3")),
    ],
)
def test_a_task_has_its_own_folder_unless_the_script_chose_one(
    monkeypatch, tmp_path, script, folder, seed_given, folder_given, expected
):
    def ask(*words):
        return script if "batch_script" in words else "JobId=5 ArrayJobId=4 ArrayTaskId=3\n"

    monkeypatch.chdir(tmp_path)
    Path("begun").mkdir()
    Path("begun/manifest.json").touch()
    assert array_task(10, Path(folder), seed_given, folder_given) is None
    monkeypatch.setenv("SLURM_JOB_ID", "5")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "3")
    monkeypatch.setattr("cluster_tune.execution.slurm.commands.ask", ask)
    task = array_task(10, Path(folder), seed_given, folder_given)
    assert (task and (task.seed, str(task.folder))) == expected
