"""Runs a command once, within the supervisor."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import effort_of
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.supervisor.evaluator import Evaluator
from cluster_tune.execution.supervisor.messages import CommandPlan, CommandRun, Limits, Outcome
from cluster_tune.execution.supervisor.numbers import finite_numbers
from cluster_tune.execution.supervisor.output import Output
from cluster_tune.execution.supervisor.surroundings import blamed, initial_environment, not_started
from cluster_tune.execution.supervisor.watch import Watch, death

# The kernel counts the supervisor's own memory into the peak of a process that it starts.
_INHERITED_BYTES = 32 * 2**20


class Commands:
    """Starts a command for each run, and reads its answer."""

    def __init__(self, plan: CommandPlan, watch: Watch, job_limits: Limits) -> None:
        self._plan, self._watch = plan, watch
        self._evaluator = Evaluator(self._run, job_limits)
        self._convention = CONVENTIONS[plan.convention]
        os.environ.update(plan.environment)
        variables = initial_environment() | plan.environment
        self._environment = {os.fsencode(k): os.fsencode(v) for k, v in variables.items()}

    def prepare(self, runs: Sequence[Any]) -> Sequence[Any]:
        return runs

    def attempt(self, runs: Sequence[Any], until: float) -> list[Outcome]:
        """The outcome of the first run, unless it was stopped."""
        run: CommandRun = runs[0]
        self._environment[b"CLUSTER_TUNE_CAP"] = run.cap.encode()
        outcome = None
        for _ in range(1 + self._plan.retries):
            try:
                os.makedirs(run.scratch, 0o700, exist_ok=True)  # noqa: PTH103
                os.chdir(self._plan.workdir or run.scratch)
                outcome = self._evaluated(run) if run.evaluator else self._run(run)
            except (OSError, ValueError) as error:
                outcome = not_started(error)
            finally:
                processes.remove_folder(run.scratch)
            if not outcome or outcome.status not in ("crashed", "unreadable"):
                break
            outcome = blamed(outcome, run.scratch)
            if self._watch.signalled:
                break
        return [outcome] if outcome else []

    def _evaluated(self, run: CommandRun) -> Outcome | None:
        """The runner prints at most its time, and then the evaluator prints the cost."""
        first = self._run(run, gives_cost=False)
        if first is None or first.status != "ok":
            return first
        return self._evaluator.completed(run, first)

    def _run(self, run: CommandRun, gives_cost: bool = True) -> Outcome | None:
        """Run one program. None if it was stopped."""
        watch = self._watch
        streams, pipes = (self._output(), self._output()), (os.pipe(), os.pipe())
        for (reader, _), stream in zip(pipes, streams, strict=True):
            watch.read(reader, stream.feed)
        started, start = time.time(), time.monotonic()
        try:
            try:
                watch.follow(self._spawn(run.arguments, run.scratch, pipes[0][1], pipes[1][1]))
            finally:
                for _, writer in pipes:
                    os.close(writer)
            breach = self._await_end(run.limits, start)
            wall, exit_code = time.monotonic() - start, watch.exit_code
            watch.end_tree(breach, run.limits.grace)
        finally:
            for reader, _ in pipes:
                watch.finish_reading(reader)
        peak = watch.peak_memory if watch.peak_memory > _INHERITED_BYTES else 0
        if not (outcome := breach or run.limits.breach(0, 0, peak)):
            if exit_code is None:
                return None
            try:
                outcome = self._read(run.scratch, *streams, exit_code, gives_cost)
            except SetupError as error:
                cause = f"{error}: {' '.join(run.arguments)}"
                raise SetupError(_with_tails(cause, *streams)) from None
        needs_tails = outcome.status != "ok" or run.evaluator
        return outcome._replace(
            detail=_with_tails(outcome.detail, *streams) if needs_tails else "",
            wall=wall,
            cpu=watch.reaped_cpu + watch.counter.missed(watch.reaped_cpu),
            started=started,
            memory=watch.peak_memory,
            exit_code=None if breach else exit_code,
        )

    def _output(self) -> Output:
        return Output(self._convention.searches(self._plan), self._plan.metrics)

    def _await_end(self, limits: Limits, start: float) -> Outcome | None:
        """Wait until the command ends, is stopped, or breaks a limit, which is then returned."""
        watch = self._watch
        breach, look = watch.check(limits, 0)
        while watch.exit_code is None and not watch.stopped and breach is None:
            wall = time.monotonic() - start
            if wall < look:
                watch.wait(look - wall)
            else:
                breach, pause = watch.check(limits, wall)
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
            head = processes.read_file(arguments[0], 200)
            # A shell runs text with no #! line itself.
            if getattr(error, "errno", 0) == errno.ENOEXEC and head and b"\0" not in head:
                return self._spawn(["/bin/sh", *arguments], scratch, output, errors)
            raise OSError(_why_not(arguments[0], head.partition(b"\n")[0], error)) from error

    def _read(
        self, scratch: str, output: Output, errors: Output, exit_code: int, gives_cost: bool
    ) -> Outcome:
        """The outcome of a program that ended by itself, from its exit code and what it wrote."""
        plan, convention, file = self._plan, self._convention, self._output()
        if plan.cost_file:
            with contextlib.suppress(OSError), open(f"{scratch}/{plan.cost_file}", "rb") as source:  # noqa: PTH123
                while block := source.read(2**16):
                    file.feed(block)
        for stream in (file, output, errors):
            stream.search()
        found = file.answer() if plan.cost_file else convention.answer(output, errors, plan)
        if gives_cost:
            outcome = convention.interpret(plan, found)
        else:
            outcome = Outcome("ok", reported_seconds=effort_of(found))
        if exit_code not in plan.exit_codes:
            died = death(exit_code, convention.exit_advice)
            if died.status == "killed" or not (found and convention.states_status):
                outcome = died._replace(value=outcome.value)
        metrics = (outcome.metrics or {}) | errors.metrics() | output.metrics() | file.metrics()
        return outcome._replace(metrics=finite_numbers(metrics))


def _with_tails(cause: str, output: Output, errors: Output) -> str:
    tails = (("standard output", output.tail()), ("standard error", errors.tail()))
    return cause + "".join(f"\n--- {name} ---\n{tail}" for name, tail in tails if tail)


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
