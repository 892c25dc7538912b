"""Runs a command once, within the supervisor."""

import errno
import math
import os
import signal
import termios
import tty
from functools import partial

from cluster_tune.errors import SetupError
from cluster_tune.execution.environment import initial_environment
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.supervisor.evaluator import Evaluator
from cluster_tune.execution.supervisor.messages import (
    FRESH_ID,
    CommandPlan,
    CommandRun,
    Limits,
    Outcome,
)
from cluster_tune.execution.supervisor.transcript import Transcript
from cluster_tune.execution.supervisor.watch import Watch

# The kernel counts the supervisor's own memory into the peak of a process that it starts.
_INHERITED_BYTES = 32 * 2**20


class Commands:
    """Starts a command for each run, and reads its answer.

    A command that shows its progress writes to a terminal, which costs it a system call for each
    line. Once a run has poured out lines, the next gets a pipe, and so may buffer them.
    """

    def __init__(self, plan: CommandPlan, watch: Watch, job_limits: Limits) -> None:
        self._plan, self._watch = plan, watch
        self._evaluator = Evaluator(self._run, job_limits)
        self._may_pipe, self._pouring = True, False
        os.environ.update(plan.environment)
        plain = {"TERM": "dumb"} if plan.progress else {}  # its terminal cannot be drawn on
        variables = initial_environment() | plain | dict(plan.environment)
        self._environment = {os.fsencode(k): os.fsencode(v) for k, v in variables.items()}

    def attempt(self, runs: list[CommandRun], until: float) -> list[Outcome | None]:
        """Only the first run is made."""
        run = runs[0]
        self._environment |= {k.encode(): v.encode() for k, v in run.variables.items()}
        for _ in range(1 + self._plan.retries):
            own = _identified(run)
            try:
                _furnish(run)
                os.chdir(self._plan.workdir or run.scratch)
                # Before an evaluator, the runner prints at most its time.
                outcome = self._run(own, gives_cost=not run.evaluator)
                if run.evaluator and outcome and outcome.status == "ok":
                    outcome = self._evaluator.completed(own, outcome)
            finally:
                processes.remove_folder(run.scratch)
            failed = outcome and outcome.status in ("crashed", "unreadable")
            if self._watch.signalled or not failed:
                break
        return [outcome]

    def _run(self, run: CommandRun, gives_cost: bool = True) -> Outcome | None:
        """Run one program. None if it was stopped."""
        piped = self._may_pipe and self._pouring
        watch, transcript = self._watch, Transcript(self._plan, run, self._watch, piped)
        lines = transcript.lines
        pipes = (_terminal() if lines and not piped else os.pipe(), os.pipe())
        for descriptor, (reader, _) in enumerate(pipes, 1):
            watch.read(reader, partial(transcript.feed, descriptor))
        watch.position.begin()
        try:
            try:
                watch.follow(self._spawn(run.arguments, run.scratch, pipes[0][1], pipes[1][1]))
            finally:
                for _, writer in pipes:
                    os.close(writer)
            look = lines.look if lines else None
            breach = watch.await_end([run.limits], lambda: transcript.over, look)
            wall, exit_code = watch.position.seconds, watch.exit_code
            if lines and exit_code is None:
                watch.wait(0)
                lines.hold()
            obeyed = watch.end_tree(breach, run.limits.grace)
        finally:
            for reader, _ in pipes:
                watch.finish_reading(reader)
        if lines:
            lines.finish(exit_code is not None or obeyed, whole=(watch.exit_code or 0) >= 0)
        peak = watch.peak_memory if watch.peak_memory > _INHERITED_BYTES else 0
        end = breach or run.limits.breach(0, 0, peak) or exit_code
        if end is None and not transcript.over:
            return None
        try:
            outcome = transcript.outcome(
                Outcome("partial") if end is None else end, wall, gives_cost
            )
        except SetupError as error:
            raise SetupError(transcript.explained(f"{error}: {' '.join(run.arguments)}")) from None
        if lines and lines.trace.over != "partial":
            complete = transcript.over or (end in self._plan.exit_codes and lines.has_shown)
            # Its last lines may have died with it in the buffer, or have waited there for long.
            if piped and not (complete and (lines.pours(wall) or not run.course.by_clock)):
                self._may_pipe = False
                return self._run(run, gives_cost)
            self._pouring = complete and lines.pours(wall) and _bears_delay(run)
        needs_tails = outcome.status not in ("ok", "partial") or run.evaluator
        return outcome._replace(
            detail=transcript.explained(outcome.detail) if needs_tails else "",
            wall=wall,
            cpu=watch.reaped_cpu + watch.counter.missed(watch.reaped_cpu),
            started=watch.position.started,
            memory=watch.peak_memory,
            exit_code=None if breach else exit_code,
        )

    def _spawn(self, arguments: list[str], scratch: str, output: int, errors: int) -> int:
        self._environment[b"TMPDIR"] = os.fsencode(scratch)
        self._environment[b"PWD"] = os.fsencode(self._plan.workdir or scratch)
        try:
            return os.posix_spawnp(
                arguments[0],
                arguments,
                self._environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, errors, 2)],
                setpgroup=0,  # not `setsid`, which conda's Python lacks
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except (OSError, ValueError) as error:
            head = processes.read_file(arguments[0], 200)
            # A shell runs text with no #! line itself.
            if getattr(error, "errno", 0) == errno.ENOEXEC and head and b"\0" not in head:
                return self._spawn(["/bin/sh", *arguments], scratch, output, errors)
            raise OSError(_why_not(arguments[0], head.partition(b"\n")[0], error)) from error


def _bears_delay(run: CommandRun) -> bool:
    """Whether lines may come late: the cost is no area over time, and the run ends anyway."""
    course = run.course
    ends = course.end == math.inf or run.limits.wall < math.inf
    return bool(ends and not (course.area and course.by_clock))


def _identified(run: CommandRun) -> CommandRun:
    """With a number of its own in place of FRESH_ID, small enough for a 32-bit integer."""
    number = str(1 + int.from_bytes(os.urandom(4)) % (2**31 - 1))
    return run._replace(
        arguments=[word.replace(FRESH_ID, number) for word in run.arguments],
        evaluator=[word.replace(FRESH_ID, number) for word in run.evaluator],
    )


def _furnish(run: CommandRun) -> None:
    """Make a run's scratch folder, with the files that it is given."""
    for folder in (run.scratch, *(path.rpartition("/")[0] for path in (*run.texts, *run.copies))):
        os.makedirs(folder, 0o700, exist_ok=True)  # noqa: PTH103
    for path, text in run.texts.items():
        with open(path, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(text)
    for path, source in run.copies.items():
        import shutil

        shutil.copyfile(source, path)


def _terminal() -> tuple[int, int]:
    """A pipe that is a terminal to its writer. Most programs then send each line at once."""
    reader, writer = os.openpty()
    tty.setraw(writer)
    termios.tcsetwinsize(writer, (50, 1000))  # so that no line is folded
    return reader, writer


def _why_not(program: str, head: bytes, error: Exception) -> str:
    if isinstance(error, PermissionError):
        return f"the program {program} is not executable: try chmod +x"
    if not isinstance(error, FileNotFoundError):
        return f"the program {program} cannot start: {error}"
    if head.startswith(b"#!") and head.endswith(b"\r"):
        return f"the script {program} has Windows line endings: convert it with dos2unix"
    if head.startswith(b"#!"):
        return f"the interpreter of {program} is missing: {head.decode(errors='replace').strip()}"
    where = "" if "/" in program else " on the PATH or in the job's folder"
    return f"the program {program} was not found{where}"
