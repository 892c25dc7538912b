"""ACOTSP: five ant colony algorithms with local search, for the symmetric TSP."""

import math
from collections.abc import Mapping

from ..compilation import compile_once
from ..settings import Setting, read_settings
from .held_karp import lower_bound
from .instances import load
from .parameters import read_parameters
from .references import reference_length
from .search import Solution, search

REVISION = 1

_PAPER_SECONDS = 5
_MOST_TOURS = 10**15


def prepare(instance: str, optima: str | None = None, **limits: object) -> None:
    """Load the kernels, the instance and its reference length, so that no run pays for them."""
    _read_limits(limits)
    load(instance)
    _compile()
    reference_length(instance, optima)


def run(
    calibration: Mapping[str, object],
    instance: str,
    seed: int,
    optima: str | None = None,
    **limits: object,
) -> float:
    """The best tour's gap in per cent: to its optimum in `optima`, or else to a lower bound."""
    prepare(instance, optima, **limits)
    reference = reference_length(instance, optima)
    length = solve(calibration, instance, seed, **limits).length
    return 100 * (length - reference) / max(1, reference)


def solve(
    calibration: Mapping[str, object], instance: str, seed: int, **limits: object
) -> Solution:
    """The best tour within `seconds` of CPU time or a number of `tours`, whichever ends first."""
    seconds, tours = _read_limits(limits)
    graph = load(instance)
    parameters = read_parameters(calibration, len(graph.distances))
    _compile()
    return search(graph, parameters, seed, seconds, tours)


def _read_limits(limits: Mapping[str, object]) -> tuple[float, int]:
    settings = {
        "seconds": Setting(0.001, 10**6, default=_PAPER_SECONDS),
        "tours": Setting(1, _MOST_TOURS, whole=True, default=_MOST_TOURS),
    }
    seconds, tours = read_settings(limits, settings, "ACOTSP option", others=["optima"])
    return math.inf if limits.keys() == {"tours"} else seconds, tours


@compile_once
def _compile() -> None:
    graph = load("rue_5:0")
    lower_bound(graph.distances)
    search(graph, read_parameters({}, 5), 0, math.inf, 1)
