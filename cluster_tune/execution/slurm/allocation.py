"""Which CPUs and GPUs, on which nodes, the SLURM job around this process has."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cluster_tune.execution.slurm import commands as slurm

STEP_NAME = "cluster-tune-worker"


class Share(NamedTuple):
    """What a job has on one node, and the options with which srun starts a step on all of it."""

    node: str
    cpus: int
    options: tuple[str, ...]


def shares(say: Callable[[str], None]) -> list[Share]:
    """The whole allocation. It is empty outside SLURM, and where no step is to be started."""
    job, environment = os.environ.get("SLURM_JOB_ID"), os.environ
    # Each component of a heterogeneous job has its own variables. They may be another job's.
    groups = {"": ""}
    if job and environment.get("SLURM_JOB_ID_HET_GROUP_0") == job:
        size = int(environment.get("SLURM_HET_SIZE", 1))
        groups = {f"_HET_GROUP_{n}": f"--het-group={n}" for n in range(size)}
    lists = [environment.get(f"SLURM_JOB_NODELIST{group}", "") for group in groups]
    counts = [expand_counts(environment.get(f"SLURM_JOB_CPUS_PER_NODE{g}", "")) for g in groups]
    if not (job and all(lists) and all(counts)):
        return []
    no_srun = None if shutil.which("srun") else "srun is not found"
    if obstacle := no_srun or _own_step(job):
        ours, total = environment.get("SLURM_CPUS_ON_NODE", ""), sum(map(sum, counts))
        if ours != str(total):
            say(f"Only {ours or 'some'} of the job's {total} CPUs are used, since {obstacle}.")
        return []
    found = []
    for (group, option), nodes, cpus in zip(groups.items(), lists, counts, strict=True):
        resources = _generic_resources(environment[f"SLURM_JOB_ID{group}"])
        for node, number in zip(_host_names(nodes), cpus, strict=True):
            options = (f"--jobid={job}", f"--nodelist={node}", option, resources.get(node, ""))
            found.append(Share(node, number, tuple(filter(None, options))))
    return found


def expand_counts(text: str) -> list[int]:
    """`24(x2),8` is 24, 24 and 8."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(cpus) for cpus, times in groups for _ in range(int(times or 1))]


def _own_step(job: str) -> str | None:
    """Says so if srun has confined us to one node. The variables may be those of another job."""
    step = int(os.environ.get("SLURM_STEP_ID", 2**32))  # salloc's own is numbered near 2**32
    if step < 2**31 and os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        with suppress(slurm.SlurmError):
            found = slurm.fields(slurm.ask("scontrol", "show", "step", f"{job}.{step}"))
            if found.get("Name", STEP_NAME) != STEP_NAME:
                return "srun has confined this command to one step. Start it without srun"
    return None


def _generic_resources(job: str) -> dict[str, str]:
    """Each node's `--gres`. Without it, a step on one node asks for the whole job's GPUs."""
    options: dict[str, str] = {}
    with suppress(slurm.SlurmError):  # srun will say what is wrong
        for nodes, held in re.findall(r"Nodes=(\S+) CPU_IDs=.* GRES=(\S+)", slurm.job_record(job)):
            counted = re.sub(r"\(CNT:(\w+)\)", r":\1", held)
            option = "--gres=" + re.sub(r"\(.*?\)", "", counted)
            options |= dict.fromkeys(_host_names(nodes), option)
    return options


def _host_names(nodes: str) -> list[str]:
    plain = "[" not in nodes
    return nodes.split(",") if plain else slurm.ask("scontrol", "show", "hostnames", nodes).split()
