"""What a convention is given for a run, and what it must do with it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cluster_tune.execution.conventions.shell import Surroundings
from cluster_tune.execution.supervisor.messages import MEASURED, CommandPlan, Outcome
from cluster_tune.execution.supervisor.numbers import FIGURE, number, plain, why_unreadable
from cluster_tune.execution.supervisor.output import Finder, LastNumber, Output

UNLIMITED = "2147483647"  # for a limit's argument that cannot be left out


class Told(NamedTuple):
    """A run's limits as its target learns them: the job's cutoffs, or the cap in place of one."""

    seconds: float | None = None
    length: int | None = None  # of a counter


class PassedValue(NamedTuple):
    """An active parameter, with its value in one run."""

    name: str
    switch: str | None
    value: object
    text: str
    depth: int = 0  # the length of the longest chain of conditions above it


class Call(NamedTuple):
    """All that a wrapper's arguments are made from."""

    words: Sequence[str]  # the wrapper's own
    assignments: Sequence[PassedValue]
    instance: Sequence[str]  # its name, then any further words of its line
    instance_number: int
    seed: int
    deterministic: bool
    seconds: str | None  # from `Told`
    length: str | None
    scratch: str
    features: Sequence[float]  # the instance's
    shell: bool  # `words` is one text, for a shell to read
    place: Surroundings

    def followed_by(self, arguments: Sequence[str]) -> list[str]:
        """The wrapper's own call, and then these."""
        if self.shell:
            return ["sh", "-c", f'{self.words[0]} "$@"', "sh", *arguments]
        return [*self.words, *arguments]


class Convention:
    """The way to call one kind of command, and to read its answer."""

    costs: tuple[str, ...] = ("reported", *MEASURED)  # that a job may choose for a wrapper
    cost_file: str | None = None  # in the run's scratch folder, if the answer goes there
    sought = "there is no number"  # what to say if there is no answer
    exit_advice = ""  # what to add about an exit code that means failure
    states_status = False  # it says how the run went, whatever its exit code
    of_irace = False  # its time limit is irace's bound, and it has one number for both costs
    order: tuple[str, ...] = ()  # the fields of PassedValue that sort its parameters

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        """Whether the wrapper is told its cutoff, and so is expected to stop by itself."""
        return False

    def arguments(self, call: Call) -> list[str]:
        ordered = sorted(call.assignments, key=lambda a: [getattr(a, key) for key in self.order])
        spelled = [word for assignment in ordered for word in self.spell(assignment, call.place)]
        return call.followed_by([*self.opening(call), *spelled])

    def opening(self, call: Call) -> list[str]:
        """The arguments before the parameters."""
        return []

    def spell(self, assignment: PassedValue, place: Surroundings) -> list[str]:
        """The arguments that pass one parameter."""
        return [f"-{assignment.name}", assignment.text]

    def searches(self, plan: CommandPlan) -> list[Finder]:
        """The ways to find the answer in one stream, the best first."""
        if plan.pattern:
            return [Finder(plan.pattern)]
        shown = plan.progress and not plan.cost_file  # its last number may be anything else
        return [] if shown or plan.cost in MEASURED else [LastNumber()]

    def answer(self, output: Output, errors: Output, plan: CommandPlan) -> str | None:
        """The text to interpret. A bare number on standard error is too likely to be another."""
        return output.answer() or (errors.answer() if plan.pattern or self.states_status else None)

    def interpret(self, plan: CommandPlan, found: str | None) -> Outcome:
        """Raises SetupError if a wrapper asks to abort."""
        if plan.cost in MEASURED and not (found and self.states_status):
            return Outcome("ok")
        if found is None:
            pattern = plan.pattern or plan.progress
            sought = f"nothing matches '{pattern}'" if pattern else self.sought
            file = plan.cost_file and f"{plan.cost_file}, in the run's {{scratch}} folder"
            return unreadable(f"{sought} in {file or 'its output'}")
        return self.read(found, plan.cost)

    def read(self, found: str, cost: str) -> Outcome:
        return cost_of(found)


class Templated(Convention):
    """A command that the user wrote as a template, which spells out its own arguments."""

    exit_advice = "; if that is a success, add {} to `exit_codes`"


class EvoCa(Convention):
    """`instance outfile seed -name value…`, and the cost is the first number in the file."""

    cost_file = "cost.txt"

    def opening(self, call: Call) -> list[str]:
        return [call.instance[0], f"{call.scratch}/{self.cost_file}", str(call.seed)]

    def spell(self, assignment: PassedValue, place: Surroundings) -> list[str]:
        """Reals have four decimals, unless that would change them."""
        short = isinstance(value := assignment.value, float) and round(value, 4) == value
        return [f"-{assignment.name}", f"{value:.4f}" if short else assignment.text]

    def searches(self, plan: CommandPlan) -> list[Finder]:
        return [Finder(FIGURE, first=True, take=lambda match: plain(match[0], 0))]


def shortest(value: object, text: str) -> str:
    """As R prints it: 1 for 1.0."""
    return text.removesuffix(".0") if isinstance(value, float) else text


def rounded_up(seconds: float, digits: int) -> float:
    """The inner rounding keeps 0.07 from becoming 0.08, since 0.07 * 100 is above 7."""
    scale: int = 10**digits
    return max(1, math.ceil(round(seconds * scale, 9))) / scale


def unreadable(why: str) -> Outcome:
    return Outcome("unreadable", detail=why)


def cost_of(text: object) -> Outcome:
    if math.isfinite(value := number(text)):
        return Outcome("ok", value)
    return unreadable(f"its cost '{text!s:.100}' {why_unreadable(str(text)[:100])}")


def effort_of(text: object) -> float | None:
    """A time or a count. A wrapper gives a negative one when it has none."""
    return value if 0 <= (value := number(text)) < math.inf else None
