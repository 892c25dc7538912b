"""Questions to SLURM, through its commands."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Sequence
from math import inf

from cluster_tune.execution.environment import users_environment

_OPTIONS = (
    *("SLURM_", "SRUN_", "SALLOC_", "SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_"),
    *("SBATCH_WAIT", "SBATCH_ARRAY"),  # sbatch's others, such as the account, are meant for us too
)
# These say where the controller is, who we are, and how the user wants all steps to be treated.
_KEPT = (
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_WORKING_CLUSTER",
    "SLURM_JWT",
    "SLURM_SACK_SOCKET",
    "SLURM_OOM_KILL_STEP",
    "SLURM_CPU_FREQ_REQ",
)
_OF_THE_NODE = ("SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_TOPOLOGY_ADDR")


class SlurmError(Exception):
    """A command failed. The message is SLURM's own."""


def clean_environment() -> dict[str, str]:
    """The user's, without the variables that SLURM's commands would take for options.

    A job inherits them from the shell that submitted it, which may itself be in another job.
    """
    debug = {k: v for k, v in os.environ.items() if k == "CLUSTER_TUNE_DEBUG"}
    users = users_environment()
    return {k: v for k, v in users.items() if k in _KEPT or not k.startswith(_OPTIONS)} | debug


def withheld_variables() -> dict[str, str]:
    """The user's variables that `clean_environment` leaves out."""
    return dict(users_environment().items() - clean_environment().items())


def script_environment(withheld: dict[str, str]) -> dict[str, str]:
    """Within a step of ours, the variables that the batch script would have on this node.

    With the step's own, MPI would take a target for the step's one task.
    """
    node = {k: v for k, v in os.environ.items() if k in _OF_THE_NODE}
    return clean_environment() | withheld | node


def ask(*words: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            env=clean_environment() | variables | {"SLURM_TIME_FORMAT": "%s"},
            start_new_session=True,  # or Ctrl-C could cost us the number of a new job
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(str(error)) from None
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{words[0]} ended with status {done.returncode}")
    return re.sub(r"(?m)^CLUSTER: .*", "", done.stdout).strip()  # the heading of --clusters


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname().partition(".")[0]


def node_address(preference: Sequence[str], *options: str) -> str:
    """Where SLURM reaches a node: if it can be, one that sinfo selects by `preference`."""
    words = ("sinfo", "--noheader", "--Node", "--format=%o", *options)
    addresses = (ask(*words, *preference) or ask(*words, "--all")).split()
    if not addresses:
        raise SlurmError("sinfo lists no node")
    return addresses[0]


def fields(text: str) -> dict[str, str]:
    """Of `scontrol show`. Free text, such as a name or a comment, replaces no earlier field."""
    return dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", re.sub("JobName=.*", "", text))))


def job_record(job: str) -> str:
    """What the controller knows of one job. It shows an array's or a group's others as well."""
    records = re.split(r"(?m)^(?=JobId=)", ask("scontrol", "--details", "show", "job", job))
    return next((text for text in records if text.startswith(f"JobId={job} ")), records[-1])


def seconds_left(job: str) -> float:
    end = fields(job_record(job)).get("EndTime", "")
    return int(end) - time.time() if end.isdigit() else inf
