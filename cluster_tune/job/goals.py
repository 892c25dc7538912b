"""What a job asks of its runs' measurements: the objectives, and the constraints."""

from typing import NamedTuple

from cluster_tune.space import Expression


class Objective(NamedTuple):
    """A measurement whose mean is to be as low, or as high, as it can be."""

    name: str
    maximise: bool = False


class Constraint(NamedTuple):
    """A comparison, such as `time <= 10`, in which a name stands for a measurement's mean."""

    text: str  # as the user typed it
    comparison: Expression
