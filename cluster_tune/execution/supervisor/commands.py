"""Runs a command once, within the supervisor."""

import errno
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import Any

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions import CONVENTIONS, Convention
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.supervisor.messages import CommandPlan, CommandRun, Outcome
from cluster_tune.execution.supervisor.output import Match, Stream, finite_numbers, number
from cluster_tune.execution.supervisor.watch import Watch, death

# The kernel counts the supervisor's own memory into the peak of a process that it starts.
_INHERITED_BYTES = 32 * 2**20


class Commands:
    """Starts a command for each run, and reads its answer."""

    def __init__(self, plan: CommandPlan, watch: Watch) -> None:
        self._plan, self._watch, self._limits = plan, watch, watch.limits
        self._convention = CONVENTIONS[plan.convention]
        self._is_wrapper = type(self._convention) is not Convention
        os.environ.update(plan.environment)
        self._environment = dict(os.environb)

    def prepare(self, runs: Sequence[Any]) -> Sequence[Any]:
        return runs

    def attempt(self, runs: Sequence[Any], until: float) -> list[Outcome]:
        """The outcome of the first run, unless it was stopped."""
        run: CommandRun = runs[0]
        arguments, scratch = run.arguments, run.scratch
        self._watch.limits = run.limits or self._limits
        self._environment[b"CLUSTER_TUNE_CAP"] = run.cap.encode()
        outcome = None
        for _ in range(1 + self._plan.retries):
            try:
                os.makedirs(scratch)  # noqa: PTH103
                os.chdir(self._plan.workdir or scratch)
                outcome = self._run(arguments, scratch)
            except OSError as error:
                raise SetupError(f"a run cannot start: {error}") from None
            finally:
                processes.remove_folder(scratch)
            failed = outcome and outcome.status in ("crashed", "unreadable")
            if not failed or self._watch.signalled:
                break
        return [outcome] if outcome else []

    def _run(self, arguments: list[str], scratch: str) -> Outcome | None:
        plan, watch = self._plan, self._watch
        # A bare number on standard error is too likely to be something else.
        searches_errors = plan.pattern or self._is_wrapper
        output = Stream() if plan.cost_file else self._convention.reader(plan)
        errors = self._convention.reader(plan) if searches_errors and not plan.cost_file else None
        streams = (output, errors or Stream())
        pipes = (os.pipe(), os.pipe())
        metrics = [self._metric_readers() for _ in pipes]
        for (reader, _), stream, others in zip(pipes, streams, metrics, strict=True):
            watch.read(reader, _feeding(stream, *others.values()) if others else stream.feed)
        started, start = time.time(), time.monotonic()
        try:
            try:
                watch.follow(self._spawn(arguments, scratch, pipes[0][1], pipes[1][1]))
            finally:
                for _, writer in pipes:
                    os.close(writer)
            breach = self._await_end(start)
            wall, exit_code = time.monotonic() - start, watch.exit_code
            watch.end_tree(breach)
        finally:
            for reader, _ in pipes:
                watch.finish_reading(reader)
        peak = watch.peak_memory if watch.peak_memory > _INHERITED_BYTES else 0
        outcome = breach or watch.breach(0, 0, peak)
        try:
            if outcome is None and exit_code is not None:
                found = self._read_file(scratch, metrics) if plan.cost_file else output.found()
                outcome = self._judge(exit_code, found or (errors.found() if errors else None))
                outcome = _with_metrics(outcome, metrics)._replace(exit_code=exit_code)
        except SetupError as error:
            raise SetupError(_with_tails(f"{error}: {' '.join(arguments)}", *streams)) from None
        if outcome is None:
            return None
        detail = "" if outcome.status == "ok" else _with_tails(outcome.detail, *streams)
        return outcome._replace(
            detail=detail,
            wall=wall,
            cpu=watch.reaped_cpu,
            started=started,
            memory=watch.peak_memory,
        )

    def _metric_readers(self) -> dict[str, Match]:
        return {name: Match(pattern) for name, pattern in self._plan.metrics.items()}

    def _await_end(self, start: float) -> Outcome | None:
        """Wait until the command ends, is stopped, or breaks a limit, which is then returned."""
        watch = self._watch
        breach, look = watch.check(0)
        while watch.exit_code is None and not watch.stopped and breach is None:
            wall = time.monotonic() - start
            if wall < look:
                watch.wait(look - wall)
            else:
                breach, pause = watch.check(wall)
                look = wall + pause
        return breach

    def _spawn(self, arguments: list[str], scratch: str, output: int, errors: int) -> int:
        self._environment[b"TMPDIR"] = os.fsencode(scratch)
        self._environment[b"PWD"] = os.fsencode(self._plan.workdir or scratch)
        try:
            return os.posix_spawnp(
                arguments[0],
                arguments,
                self._environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, errors, 2)],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except (OSError, ValueError) as error:
            if getattr(error, "errno", 0) == errno.ENOEXEC and _is_plain_script(arguments[0]):
                return self._spawn(["/bin/sh", *arguments], scratch, output, errors)
            raise SetupError(_why_not(arguments[0], error)) from None

    def _read_file(self, scratch: str, metrics: list[dict[str, Match]]) -> str | None:
        """The cost's text in the cost file, which is also searched first for the metrics."""
        stream = self._convention.reader(self._plan)
        metrics.insert(0, self._metric_readers())
        feed = _feeding(stream, *metrics[0].values())
        try:
            with open(f"{scratch}/{self._plan.cost_file}", "rb") as file:  # noqa: PTH123
                while block := file.read(2**16):
                    feed(block)
        except OSError:
            return None
        return stream.found()

    def _judge(self, exit_code: int, found: str | None) -> Outcome:
        plan = self._plan
        outcome = self._convention.interpret(plan, found)
        if exit_code in plan.exit_codes:
            if found is None and plan.cost_file and outcome.status != "ok":
                return outcome._replace(detail=f"{outcome.detail}, in the run's {{scratch}} folder")
            return outcome
        listable = exit_code >= 0 and not self._is_wrapper  # a scenario has no such key
        advice = f"; if that is a success, add {exit_code} to `exit_codes`" if listable else ""
        died = death(exit_code, advice)
        trusted = found and self._convention.states_status
        return (
            outcome if trusted and died.status != "killed" else died._replace(value=outcome.value)
        )


def _feeding(*streams: Stream) -> Callable[[bytes], None]:
    def feed(block: bytes) -> None:
        for stream in streams:
            stream.feed(block)

    return feed


def _with_metrics(outcome: Outcome, sources: list[dict[str, Match]]) -> Outcome:
    """Add what the patterns found. The first source in which one matches gives its value."""
    if not sources[0]:
        return outcome
    found = {
        name: number(next(filter(None, (source[name].found() for source in sources)), ""))
        for name in sources[0]
    }
    return outcome._replace(metrics=finite_numbers((outcome.metrics or {}) | found))


def _with_tails(cause: str, output: Stream, errors: Stream) -> str:
    tails = (("standard output", output.tail()), ("standard error", errors.tail()))
    return cause + "".join(f"\n--- {name} ---\n{tail}" for name, tail in tails if tail)


def _head(program: str) -> bytes:
    try:
        with open(program, "rb") as file:  # noqa: PTH123
            return file.readline(200)
    except OSError:
        return b""


def _is_plain_script(program: str) -> bool:
    """Text with no #! line, which a shell would run itself."""
    head = _head(program)
    return bool(head) and b"\0" not in head


def _why_not(program: str, error: Exception) -> str:
    head = _head(program)
    if isinstance(error, PermissionError):
        return f"the program {program} is not executable: try chmod +x"
    if not isinstance(error, FileNotFoundError):
        return f"the program {program} cannot start: {error}"
    if head.startswith(b"#!") and head.endswith(b"\r\n"):
        return f"the script {program} has Windows line endings: convert it with dos2unix"
    if head.startswith(b"#!"):
        return f"the interpreter of {program} is missing: {head.decode(errors='replace').strip()}"
    where = "" if "/" in program else " on the PATH or in the job's folder"
    return f"the program {program} was not found{where}"
