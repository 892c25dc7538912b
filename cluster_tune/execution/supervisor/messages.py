"""What a slot and its supervisor tell each other: plain data, pickled behind its length.

The supervisor says `True` when it begins to load something, which cannot be stopped, and `False`
when it is ready for a chunk of runs, as it first is once it has loaded the target. It answers a
chunk with a `Reply`, or else it loads what the chunk needs and is then sent the chunk again. So
neither waits to write. `None` from the slot stops the chunk. If the supervisor cannot go on, its
last message is the exception.
"""

import math
import os
import pickle
import signal
from collections.abc import Mapping
from typing import Any, NamedTuple

HEADER_BYTES = 8
MB = 2**20
MEASURED = ("cpu-time", "wall-time")  # the costs that a supervisor measures
# How the cause begins when a run failed before its target had any say.
NOT_STARTED = "the run could not start: "
# Stands in a command's arguments for a number that no other call has had.
FRESH_ID = "@fresh-id@"


class Outcome(NamedTuple):
    """How a run went. "killed" is a death by a signal that may have come from outside."""

    status: str
    value: float | None = None
    detail: str = ""
    reported_seconds: float | None = None
    wall: float = 0.0
    cpu: float = 0.0
    started: float = 0.0
    memory: float = 0.0  # bytes, at the peak
    metrics: dict[str, float] | None = None
    exit_code: int | None = None  # if it ended by itself; 0 for a function that returned
    stopped_by: str = ""  # the clock whose limit it broke: "cpu" or "wall"
    curve: tuple[tuple[float, float], ...] = ()  # its progress, in the target's own values
    verdict: str | None = None
    hidden: Mapping[str, str] = {}  # the measurements that are not the solver's, and why not


class Limits(NamedTuple):
    """Where a run is stopped. Infinity is no limit."""

    wall: float = math.inf
    cpu: float = math.inf
    memory: float = math.inf  # bytes
    grace: float = 1.0  # seconds between SIGTERM and SIGKILL
    sums_threads: bool = True  # if not, a second of wall time counts as at most one of CPU time

    def breach(self, wall: float, cpu: float, memory: float) -> Outcome | None:
        """The outcome of a run that has used this much, if that breaks a limit."""
        if memory > self.memory:
            used = f"it used {memory / MB:.0f} MB, and the limit is {self.memory / MB:g} MB"
            return Outcome("memout", detail=used)
        if (cpu if self.sums_threads else min(cpu, wall)) >= self.cpu:
            detail = f"it reached its limit of {self.cpu:g} s of CPU time"
            return Outcome("timeout", detail=detail, stopped_by="cpu")
        if wall >= self.wall:
            detail = f"it reached its limit of {self.wall:g} s of wall time"
            return Outcome("timeout", detail=detail, stopped_by="wall")
        return None


class CommandPlan(NamedTuple):
    """What a supervisor needs of a `Command`."""

    convention: str
    cost: str
    pattern: str | None
    cost_file: str | None  # within the scratch folder
    exit_codes: tuple[int, ...]
    retries: int
    workdir: str | None
    environment: Mapping[str, str]
    metrics: Mapping[str, str]
    progress: str | None
    success: str | None
    secrets: dict[str, str]  # texts that must not be stored, and what stands for each


class CommandRun(NamedTuple):
    """One run of a command, spelled out."""

    arguments: list[str]
    evaluator: list[str]  # the arguments of a second program that gives the cost, if any
    texts: dict[str, str]  # the files to write before it starts, by their paths
    copies: dict[str, str]  # and those to copy, each from the path that goes with it
    scratch: str  # the folder that is made for it
    variables: dict[str, str]  # for its environment
    limits: Limits = Limits()
    course: Any = None  # a `Course`, if it shows its progress


class FunctionPlan(NamedTuple):
    """What a supervisor needs of a `Function`.

    A run is a plain tuple, which pickles fastest: its named values, instance, seed, cap, fidelity,
    limits and course.
    """

    reference: str
    pickled: bytes | None  # the function itself, where a Python caller gave one
    options: bytes
    cost: str
    folder: str
    workdir: str | None
    search_path: tuple[str, ...]  # the client's `sys.path`, without its libraries
    counts: bool  # its cap is a count, and not a time
    fresh_forks: bool  # one for each run, so that no run's memory depends on those before it
    preload: bool = True  # in the supervisor; otherwise each runner loads it anew


class Plan(NamedTuple):
    """What a supervisor is told when it starts."""

    program: CommandPlan | FunctionPlan
    limits: Limits  # the job's; a capped run brings tighter ones
    chunk_seconds: float
    measured: frozenset[str]  # those of "cpu_time" and "memory" that the job goes by
    on_the_clock: bool  # wall time has a say in the cost


class UnforkableError(Exception):
    """Loading the target started threads or processes, which a fork would lack."""


Reply = tuple[list[Outcome], bool]  # of a chunk's first runs, and whether a signal ended it


def not_started(why: Exception | str) -> Outcome:
    return Outcome("crashed", detail=NOT_STARTED + str(why).removeprefix(NOT_STARTED))


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"it ended with exit code {code}"
    return f"it was ended by signal {-code} ({signal.strsignal(-code)})"


def send(descriptor: int, message: object) -> None:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    rest = memoryview(len(body).to_bytes(HEADER_BYTES) + body)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def receive(descriptor: int) -> Any:
    """Read one message and not a byte more, so that polling shows whether another waits."""
    return pickle.loads(_read(descriptor, int.from_bytes(_read(descriptor, HEADER_BYTES))))


def _read(descriptor: int, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (block := os.read(descriptor, size - len(data))):
            raise EOFError
        data += block
    return data
