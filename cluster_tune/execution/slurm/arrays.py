"""A seed and a results folder for each task of a SLURM job array."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cluster_tune.execution.slurm import commands as slurm


class ArrayTask(NamedTuple):
    seed: int
    folder: Path


def array_task(seed: int, folder: Path, seed_given: bool, folder_given: bool) -> ArrayTask | None:
    """Task N has `seed + N` and `folder/task-N`. None if the tuning is to stay as it is.

    A script that tells its tasks apart keeps the folder and the seed that it has chosen.
    """
    number, script = os.environ.get("SLURM_ARRAY_TASK_ID"), ""
    if number and (job := os.environ.get("SLURM_JOB_ID")):
        with suppress(slurm.SlurmError):
            script = slurm.job_record(job)
            number = slurm.fields(script).get("ArrayTaskId")  # a job inherits its submitter's
            script += slurm.ask("scontrol", "write", "batch_script", job, "-")
    if not number:
        return None
    named_after = re.search(rf"(?<!\d)0*{number}(?!\d)", folder.name) and folder.name not in script
    own_way = "SLURM_ARRAY_TASK_ID" in script or (folder_given and named_after)
    if own_way and (folder_given or (folder / "manifest.json").exists()):
        return None
    return ArrayTask(
        seed if own_way and seed_given else seed + int(number), folder / f"task-{number}"
    )
