"""What one program writes, and the outcome that it gives."""

import contextlib

from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import effort_of
from cluster_tune.execution.conventions.paramils import VERDICTS
from cluster_tune.execution.supervisor.messages import CommandPlan, CommandRun, Outcome
from cluster_tune.execution.supervisor.numbers import finite_numbers
from cluster_tune.execution.supervisor.output import Output, masked
from cluster_tune.execution.supervisor.progress import ProgressLines
from cluster_tune.execution.supervisor.watch import Watch, death

# Verdicts, as in the SAT competitions. An answer set solver adds 20 for a complete search.
_BY_EXIT_CODE = {10: "SAT", 20: "UNSAT", 30: "SAT"}


class Transcript:
    """Reads a program's streams as they come, and its cost file at the end."""

    def __init__(self, plan: CommandPlan, run: CommandRun, watch: Watch, piped: bool) -> None:
        self._plan, self._convention = plan, CONVENTIONS[plan.convention]
        self._cost_file = plan.cost_file and f"{run.scratch}/{plan.cost_file}"
        # In this order, a later one's measurement replaces an earlier one's.
        self._errors, self._output, self._file = self._sources = [
            Output(self._convention.searches(plan), plan.metrics, plan.success) for _ in range(3)
        ]
        pattern = plan.progress
        self.lines = ProgressLines(pattern, run.course, watch, piped) if pattern else None

    def feed(self, descriptor: int, block: bytes) -> None:
        (self._output if descriptor == 1 else self._errors).feed(block)
        if self.lines:
            self.lines.feed(descriptor, block)

    @property
    def over(self) -> bool:
        """Whether its progress says that the run must end."""
        return bool(self.lines and self.lines.trace.over)

    def outcome(self, end: Outcome | int, seconds: float, gives_cost: bool) -> Outcome:
        """`end` is the program's exit code, or why it was stopped. Raises SetupError on ABORT."""
        plan = self._plan
        if file := self._cost_file:
            with contextlib.suppress(OSError), open(file, "rb") as opened:  # noqa: PTH123
                while block := opened.read(2**16):
                    self._file.feed(block)
        metrics: dict[str, float] = {}
        for source in self._sources:
            source.search()
            metrics |= source.metrics()
        outcome = end if isinstance(end, Outcome) else self._answer(end, gives_cost)
        outcome = outcome._replace(metrics=finite_numbers((outcome.metrics or {}) | metrics))
        if self.lines:
            outcome = self.lines.trace.ended(outcome, seconds)
        said = [text for source in self._sources if (text := source.success()) is not None]
        if plan.success and not said and outcome.status in ("ok", "unreadable"):
            detail = f"nothing in its output matches '{plan.success}', the pattern of `success`"
            return outcome._replace(status="unsolved", detail=detail)
        verdict = said[-1].upper() if said else ""
        return outcome._replace(verdict=VERDICTS.get(verdict, verdict) or outcome.verdict)

    def _answer(self, exit_code: int, gives_cost: bool) -> Outcome:
        plan, convention = self._plan, self._convention
        found = convention.answer(self._output, self._errors, plan)
        found = self._file.answer() if plan.cost_file else found
        if not gives_cost or (found is None and self.lines and self.lines.has_shown):
            outcome = Outcome("ok", reported_seconds=effort_of(found))
        else:
            outcome = convention.interpret(plan, found)
        if exit_code not in plan.exit_codes:
            died = death(exit_code, convention.exit_advice)
            if died.status == "killed" or not (found and convention.states_status):
                return died._replace(value=outcome.value, metrics=outcome.metrics)
        if not outcome.verdict and {10, 20} <= {*plan.exit_codes}:
            return outcome._replace(verdict=_BY_EXIT_CODE.get(exit_code))
        return outcome

    def explained(self, cause: str) -> str:
        """A cause, and then the end of each stream."""
        secrets = self._plan.secrets
        tails = (("output", self._output.tail(secrets)), ("error", self._errors.tail(secrets)))
        shown = "".join(f"\n--- standard {name} ---\n{tail}" for name, tail in tails if tail)
        return masked(cause, secrets) + shown
