"""The program that is tuned, and the limits of its runs."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cluster_tune.runs import Result
from cluster_tune.space.expression import Expression, compile_expression
from cluster_tune.variables import expand_variables

ConventionName = Literal[
    "template", "irace", "irace-aclib", "paramils", "smac", "aclib", "smac3", "evoca"
]
_VARIABLE = r"\$(?:[A-Za-z_]\w*|\{\w+\})"
# Many targets give the largest float for "useless". A cost counts as this at most, so sums work.
LARGEST_COST = 1e250
_SHORTEST_SECRET = 8  # characters


@dataclass(frozen=True)
class Command:
    """A program or a wrapper, and the way to read its answer."""

    # A template's words hold placeholders. In every other convention they are the wrapper's own,
    # except that irace's hold the placeholders of its `targetCmdline`.
    words: tuple[str, ...]
    convention: ConventionName = "template"
    workdir: str | None = None  # None is the run's scratch folder
    # "reported" is a wrapper's cost or quality; "runtime" and "runlength" are its other fields.
    cost: Literal["output", "cpu-time", "wall-time", "reported", "runtime", "runlength"] = "output"
    pattern: str | None = None  # finds the cost in the output; None takes the last number
    cost_file: str | None = None  # holds the output, in place of standard output
    exit_codes: tuple[int, ...] = (0,)
    metrics: Mapping[str, str] = field(default_factory=dict)  # a pattern for each measurement
    cutoff_length: int | None = None  # the count at which a run gives up, as in ParamILS
    bound_digits: int = 0  # irace
    retries: int = 0  # irace
    evaluator: tuple[str, ...] = ()  # irace's second program, which prints the cost
    shell: bool = False  # `words` is one text that `sh` reads; values reach it only as data
    # As typed: a `$VARIABLE` may hold a licence key, so its value is never stored.
    environment: Mapping[str, str] = field(default_factory=dict)
    progress: str | None = None  # finds a cost so far in a line, and perhaps the group `effort`
    success: str | None = None  # a pattern that the output of every solved run has
    params_file: str = "params.txt"  # the name of the file whose path is `{params_file}`
    params_line: str = "{name} = {value}"

    @property
    def is_wrapper(self) -> bool:
        return self.convention != "template"

    def has_placeholder(self, name: str) -> bool:
        """`{instance_copy}` is also an `{instance}`."""
        pattern = re.compile(rf"\{{{name}{'(_copy)?' * (name == 'instance')}\}}")
        return not self.is_wrapper and any(pattern.search(w.replace("{{", "")) for w in self.words)

    def expanded_environment(self) -> dict[str, str]:
        return {name: expand_variables(value) for name, value in self.environment.items()}

    def secrets(self) -> dict[str, str]:
        """The texts of its environment that may be keys, each with the name to show for it."""
        found = {}
        for name, value in self.environment.items():
            for part in (*re.findall(rf"\$\$|({_VARIABLE})", value), value):
                found[expand_variables(part)] = f"<{name}>"
        return {text: name for text, name in found.items() if len(text) >= _SHORTEST_SECRET}

    def concealed(self) -> "Command":
        """The same command, with a variable in place of each value in its environment."""
        environment = {
            name: value if re.fullmatch(_VARIABLE, value) else f"${{{name}}}"
            for name, value in self.environment.items()
        }
        return replace(self, environment=environment)


@dataclass(frozen=True)
class Function:
    """`function(calibration, instance, seed, **options)`, which returns the cost.

    It may return a dict of measurements that holds `cost`, and may take the parameters `cap` and
    `fidelity`. A generator shows its progress, as costs or as pairs of effort and cost.
    """

    reference: str  # "module:function", or an entry point's name such as "ga-nk"
    options: Mapping[str, Any] = field(default_factory=dict)
    # With "runtime", what it returns is a time in seconds.
    cost: Literal["returned", "cpu-time", "wall-time", "runtime"] = "returned"
    # Given by a Python caller. It travels to the workers pickled, and is never stored.
    callable: Callable[..., Any] | None = None
    workdir: str | None = None  # None is the run's scratch folder
    cutoff_length: int | None = None  # the count at which a run gives up

    is_wrapper = False


@dataclass(frozen=True)
class Target:
    """A program, what its cost means, and what each of its runs may use."""

    program: Command | Function
    folder: str  # the job's folder, where modules are found
    maximise: bool = False  # the target's own value; a gap to a reference is always minimised
    deterministic: bool = False
    cutoff: float | None = None  # seconds: CPU time if that is the cost, else wall time
    memory_mb: float | None = None
    cpus: int = 1
    states_cpus: bool = False  # the job gave `cpus`, so even a wrapper's threads are held to it
    gpus: int = 0  # devices of its own for each run
    # The cost is the effort spent, as a time or a counter, and tuners may stop runs at a cap.
    capping: bool = False
    # The cost of any failed run. PAR-k is k × cutoff. None ranks failures below every success.
    failure_cost: float | None = None
    failure_formula: Expression | None = None  # in its place: on a run's measurements and `cutoff`
    # The least and the most that the target can be told to do. Whole numbers give whole ones.
    fidelity: tuple[int | float, int | float] | None = None
    shows_progress: bool = False  # a run reports its cost as it goes, so a `Stop` can end it
    area: bool = False  # the cost is the mean of the best so far, and not the last one shown
    # The measurements on which all solved runs of an instance must agree, besides their verdicts,
    # each with its relative tolerance. None compares nothing at all.
    agree: Mapping[str, float] | None = field(default_factory=dict)

    @property
    def template(self) -> Command | None:
        """The program, unless it is a wrapper or a function."""
        program = self.program
        return program if isinstance(program, Command) and not program.is_wrapper else None

    @property
    def by_caller(self) -> bool:
        """Whether the caller of `start` makes the runs, so that the program is only a stand-in."""
        return getattr(self.program, "reference", "") == "cluster_tune.tuning.asking:target"

    @property
    def timed(self) -> bool:
        return self.program.cost in ("cpu-time", "wall-time", "runtime")

    @property
    def progress_by_clock(self) -> bool:
        """Whether the target shows its progress with no counter, so that its effort is time."""
        pattern = self.program.progress if isinstance(self.program, Command) else None
        return pattern is not None and "effort" not in re.compile(pattern).groupindex

    @property
    def most_effort(self) -> float | None:
        """The cutoff in the cost's own unit, where the cost is the effort spent."""
        if self.timed:
            return self.cutoff
        is_quality = self.program.cost == "reported" or self.shows_progress
        return None if is_quality else self.program.cutoff_length

    def told(self, fidelity: float | None) -> float | None:
        """What the target is told in a run of this fidelity. None if it takes none."""
        if self.fidelity is None:
            return None
        low, high = self.fidelity
        wanted = high if fidelity is None else fidelity
        return round(wanted) if type(low) is type(high) is int else float(wanted)

    def gap(self, value: float, reference: float | None) -> float:
        """The cost of one of the target's own values: with a reference, its gap in per cent."""
        if reference is None:
            return value
        return 100 * ((reference - value if self.maximise else value - reference) / abs(reference))

    def counted(self, result: Result) -> float | None:
        """The cost that a result counts as, in the target's sign; None if there is none.

        A calibration that is rejected or wrong is worse than any penalty. So is a failed run that
        lacks a measurement of the formula, in which `cost` is the number that the run printed.
        """
        if not result.failed or result.bars:
            return result.cost and max(-LARGEST_COST, min(result.cost, LARGEST_COST))
        if self.failure_formula is None:
            return self.failure_cost
        own = {"cost": result.raw_cost, "cutoff": self.most_effort or self.cutoff}
        index = {name: i for i, name in enumerate(self.failure_formula.names())}
        values = [own[name] if name in own else result.measurement(name) for name in index]
        cost = compile_expression(self.failure_formula, index)(values)
        return float(cost) if cost is not None and math.isfinite(cost) else None
