"""Parameters, conditions and calibrations. Pure: no I/O and no clock."""

from cluster_tune.space.expression import Expression, Value
from cluster_tune.space.parameter import Kind, Parameter, text
from cluster_tune.space.rules import Calibration
from cluster_tune.space.space import Space
from cluster_tune.space.stream import MAX_SEED, Random

__all__ = [
    "MAX_SEED",
    "Calibration",
    "Expression",
    "Kind",
    "Parameter",
    "Random",
    "Space",
    "Value",
    "text",
]
