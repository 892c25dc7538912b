"""The program that is tuned, and the limits of its runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cluster_tune.variables import expand_variables

ConventionName = Literal[
    "template", "irace", "irace-aclib", "paramils", "smac", "aclib", "smac3", "evoca"
]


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

    @property
    def is_wrapper(self) -> bool:
        return self.convention != "template"

    def has_placeholder(self, name: str) -> bool:
        return not self.is_wrapper and any(
            f"{{{name}}}" in word.replace("{{", "") for word in self.words
        )

    def expanded_environment(self) -> dict[str, str]:
        return {name: expand_variables(value) for name, value in self.environment.items()}


@dataclass(frozen=True)
class Function:
    """`function(calibration, instance, seed, **options)`, which returns the cost.

    It may return a dict of measurements that holds `cost`, and may take a parameter `cap`.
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
    # The least and the most that the target can be told to do. Whole numbers give whole ones.
    fidelity: tuple[int | float, int | float] | None = None
    shows_progress: bool = False  # a run reports its cost as it goes, so a `Stop` can end it

    @property
    def template(self) -> Command | None:
        """The program, unless it is a wrapper or a function."""
        program = self.program
        return program if isinstance(program, Command) and not program.is_wrapper else None

    @property
    def timed(self) -> bool:
        return self.program.cost in ("cpu-time", "wall-time", "runtime")

    @property
    def most_effort(self) -> float | None:
        """The cutoff in the cost's own unit, where the cost is the effort spent."""
        if self.timed:
            return self.cutoff
        return None if self.program.cost == "reported" else self.program.cutoff_length
