"""What a run finds around it: its variables, and faults of the machine such as a `ulimit`."""

import os
import re
import resource

from cluster_tune.execution.supervisor.messages import NOT_STARTED, Outcome

_NO_PROCESS = (
    r"(?i)temporarily unavailable|can(not|'t) fork|pthread_create|(start|launch|create).*thread"
)
_NO_MEMORY = r"(?i)MemoryError|alloc|out of memory|failed to map"


def initial_environment(pid: int | str = "self") -> dict[str, str]:
    """The variables with which a process started. Python itself adds some, such as LC_CTYPE."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:  # not on Linux, where only commands that make no runs work
        return dict(os.environ)
    return {name: text for name, _, text in (entry.partition("=") for entry in entries) if name}


def not_started(error: Exception | str) -> Outcome:
    return _advised(Outcome("crashed", detail=f"{NOT_STARTED}{error}"))


def blamed(failure: Outcome, scratch: str) -> Outcome:
    """A failure, with what the machine did to it added to its cause."""
    if failure.detail.startswith(NOT_STARTED):
        return failure
    if not os.access(scratch.rpartition("/")[0], os.W_OK):
        failure = failure._replace(
            detail=f"{NOT_STARTED}its scratch folder vanished, and {failure.detail}"
        )
    return _advised(failure)


def _advised(failure: Outcome) -> Outcome:
    """The first line of a failure's detail is its cause, so any remedy goes there."""
    cause, end, rest = failure.detail.partition("\n")
    advice = ulimit_advice(failure.detail)
    return failure._replace(detail=f"{cause}. {advice}{end}{rest}") if advice else failure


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
