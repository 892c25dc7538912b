"""Questions to SLURM, through its commands."""

import os
import re
import socket
import subprocess
from math import inf


class SlurmError(Exception):
    """A command failed. The message is SLURM's own."""


def ask(*words: str) -> str:
    # Variables such as SQUEUE_STATES would change the answer.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SINFO_"))}
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=60,
            env=environment | {"SLURM_TIME_FORMAT": "%s"},
            start_new_session=True,  # or Ctrl-C could cost us the number of a new job
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmError(str(error)) from None
    if done.returncode:
        raise SlurmError(done.stderr.strip() or f"{words[0]} ended with status {done.returncode}")
    return done.stdout.strip()


def own_job() -> str | None:
    """The job that we run in. One task of an array shares its plain number with the whole array."""
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def node_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname().partition(".")[0]


def allocated_cpus() -> dict[str, int]:
    """Each node's CPUs, in an allocation that reaches beyond this node; else nothing."""
    nodes = os.environ.get("SLURM_JOB_NODELIST")
    counts = os.environ.get("SLURM_JOB_CPUS_PER_NODE")
    # `srun --nodes=1` gave us one node of it. salloc's own step has a number near 2**32.
    step = int(os.environ.get("SLURM_STEP_ID", 2**32))
    confined = step < 2**31 and os.environ.get("SLURM_STEP_NUM_NODES") == "1"
    if not nodes or not counts or nodes == node_name() or confined:
        return {}
    names = ask("scontrol", "show", "hostnames", nodes).split()
    return dict(zip(names, expand_counts(counts), strict=True))


def expand_counts(text: str) -> list[int]:
    """`24(x2),8` is 24, 24 and 8."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(cpus) for cpus, times in groups for _ in range(int(times or 1))]


def node_address(preference: str) -> str:
    """Where SLURM reaches a node: if it can be, one that this option of sinfo selects."""
    words = ("sinfo", "--noheader", "--Node", "--format=%o")
    addresses = (ask(*words, preference) or ask(*words, "--all")).split()
    if not addresses:
        raise SlurmError("sinfo lists no node")
    return addresses[0]


def show(kind: str, name: str) -> dict[str, str]:
    """The fields of `scontrol show`. Free text, such as a comment, replaces no earlier field."""
    text = ask("scontrol", "show", kind, name)
    return dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", text.partition("\n")[2])))


def seconds_left(job: str) -> float:
    return parse_duration(ask("squeue", "--noheader", "--format=%L", f"--jobs={job}"))


def parse_duration(text: str) -> float:
    """squeue's `[[days-]hours:]minutes:seconds`. Its words, such as UNLIMITED, mean no end."""
    if not re.fullmatch(r"((\d+-)?\d+:)?\d+:\d+", text):
        return inf
    parts = reversed(re.split("[-:]", text))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))
