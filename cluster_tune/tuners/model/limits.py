"""How far some means, given their margins for noise, are beyond a constraint's limit."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.space import Expression
from cluster_tune.space.expression import ARITHMETIC
from cluster_tune.tuners.model.encoding import Array

# Operations of `ARITHMETIC` that do not take arrays as they are.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "^": np.power,
    "min": lambda *terms: functools.reduce(np.minimum, terms),
    "max": lambda *terms: functools.reduce(np.maximum, terms),
    "round": lambda x, digits=0: np.rint(x * 10.0**digits) / 10.0**digits,
    "floor": np.floor,
    "ceiling": np.ceil,
    "trunc": np.trunc,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
}


def _value(node: Expression, means: Mapping[str, Any]) -> Any:
    if node.op in ("name", "value"):
        return np.asarray(means[node.args[0]] if node.op == "name" else node.args[0], float)
    return (_ON_ARRAYS.get(node.op) or ARITHMETIC[node.op])(*(_value(a, means) for a in node.args))


def excess(constraint: Constraint, means: Mapping[str, Any], margins: Mapping[str, Any]) -> Array:
    """`Constraint.overshoot` of arrays of means, with each mean moved against it by its margin.

    The effects add up, since two measurements of the same runs may well err together.
    """
    overshoot = constraint.overshoot
    with np.errstate(all="ignore"):
        total = plain = _value(overshoot, means)
        for name in constraint.names:
            ends = (means[name] + sign * margins.get(name, 0) for sign in (-1, 1))
            low, high = (_value(overshoot, {**means, name: end}) for end in ends)
            total = total + np.maximum(np.fmax(low, high) - plain, 0)
    return np.where(np.isnan(total), np.inf, total)
