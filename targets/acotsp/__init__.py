"""ACOTSP: five ant colony algorithms with local search, for the symmetric TSP."""

import math
import time
from collections.abc import Iterator, Mapping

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


def prepare(
    instance: str, optima: str | None = None, progress: bool = False, **limits: object
) -> None:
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
    progress: bool = False,
    fidelity: float | None = None,
    **limits: object,
) -> float | Iterator[tuple[float, float]]:
    """The best tour's gap in per cent: to its optimum in `optima`, or else to a lower bound.

    Its effort, for `progress` and `fidelity`, is in seconds if `limits` has them, else in tours.
    """
    unit = "seconds" if "seconds" in limits or not (limits or fidelity) else "tours"
    limits |= {unit: fidelity} if fidelity else {}
    prepare(instance, optima, progress, **limits)
    reference, start = reference_length(instance, optima), time.thread_time()
    steps = (
        (
            best.tours if unit == "tours" else time.thread_time() - start,
            100 * (best.length - reference) / max(1, reference),
        )
        for best in _search(calibration, instance, seed, limits)
    )
    return steps if progress else [*steps][-1][1]


def solve(
    calibration: Mapping[str, object], instance: str, seed: int, **limits: object
) -> Solution:
    """The best tour within `seconds` of CPU time or a number of `tours`, whichever ends first."""
    return [*_search(calibration, instance, seed, limits)][-1]


def _search(
    calibration: Mapping[str, object], instance: str, seed: int, limits: Mapping[str, object]
) -> Iterator[Solution]:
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
    next(search(graph, read_parameters({}, 5), 0, math.inf, 1))
