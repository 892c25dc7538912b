"""Tells when a failure is the machine's doing: a folder that has gone, or a `ulimit`."""

import os
import re
import resource

from cluster_tune.execution.supervisor.messages import NOT_STARTED, Outcome

_NO_PROCESS = (
    r"(?i)temporarily unavailable|can(not|'t) fork|pthread_create|(start|launch|create).*thread"
)
_NO_MEMORY = r"(?i)MemoryError|alloc|out of memory|failed to map"


def not_started(error: Exception | str) -> Outcome:
    return Outcome("crashed", detail=f"{NOT_STARTED}{error}")


def blamed(failure: Outcome, scratch: str) -> Outcome:
    """A failure, with what the machine did to it added to its cause, which is the first line."""
    cause, end, rest = failure.detail.partition("\n")
    if not cause.startswith(NOT_STARTED) and not os.access(scratch.rpartition("/")[0], os.W_OK):
        cause = f"{NOT_STARTED}its scratch folder vanished, and {cause}"
    if advice := ulimit_advice(failure.detail):
        cause = f"{cause}. {advice}"
    return failure._replace(detail=cause + end + rest)


def ulimit_advice(message: str) -> str:
    """The remedy, if an error's text suggests that a limit which is in force caused it."""
    processes, _ = resource.getrlimit(resource.RLIMIT_NPROC)
    memory, _ = resource.getrlimit(resource.RLIMIT_AS)
    no_process = re.search(_NO_PROCESS, message)
    if memory != resource.RLIM_INFINITY and (no_process or re.search(_NO_MEMORY, message)):
        limit = f"`ulimit -v` allows a process only {memory // 2**20} MB of address space"
    elif no_process and processes != resource.RLIM_INFINITY:
        limit = f"`ulimit -u` allows you only {processes} processes and threads"
    else:
        return ""
    return f"Here {limit}: raise that limit, use fewer --workers, or run on a compute node."
