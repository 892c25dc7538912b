"""Ant Knapsack: a MAX-MIN Ant System for the multidimensional knapsack problem."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import compile_once
from ..randomness import stream
from ..settings import Setting, read_settings
from .colony import Colony, search
from .loading import locate, problem, reference_profit

REVISION = 1

_PARAMETERS = {
    "alpha": Setting(0, 100),
    "beta": Setting(0, 100),
    "rho": Setting(0, 1),
    "tau_min": Setting(0, 10**6),
    "tau_max": Setting(0, 10**6),
    "ants": Setting(1, 10**6, whole=True),
}
_OPTIONS = {"evaluations": Setting(1, 10**12, whole=True, default=1000)}


class Solution(NamedTuple):
    objects: NDArray[np.intp]  # counted from 0
    profit: float
    gap: float  # per cent below the best-known profit, or below the LP bound if none is known


def prepare(
    instance: str, best_known: object = None, progress: bool = False, **options: object
) -> None:
    """Load the kernels, the instance and its reference profit, so that no run pays for them."""
    _evaluations(options)
    source = locate(instance)
    problem(source)
    reference_profit(source, best_known)
    _compile()


def run(
    calibration: Mapping[str, object],
    instance: str,
    seed: int,
    best_known: object = None,
    progress: bool = False,
    fidelity: int | None = None,
    **options: object,
) -> float | Iterator[tuple[int, float]]:
    """The best solution's gap in per cent. `progress` and `fidelity` count evaluations."""
    options |= {"evaluations": fidelity} if fidelity else {}
    found = _search(calibration, instance, seed, best_known, _evaluations(options), progress)
    steps = ((done, solution.gap) for done, solution in found)
    return steps if progress else next(steps)[1]


def solve(
    calibration: Mapping[str, object],
    instance: str,
    seed: int,
    best_known: object = None,
    **options: object,
) -> Solution:
    """The best solution that the colony finds."""
    return next(_search(calibration, instance, seed, best_known, _evaluations(options), False))[1]


def _search(
    calibration: Mapping[str, object],
    instance: str,
    seed: int,
    best_known: object,
    evaluations: int,
    reports: bool,
) -> Iterator[tuple[int, Solution]]:
    colony = Colony(*read_settings(calibration, _PARAMETERS, "Ant Knapsack parameter"))
    source = locate(instance)
    laid_out, reference = problem(source), reference_profit(source, best_known)
    enough = reference * (1 - 1e-13)  # decimal profits need not add up exactly
    state = stream("ant-knapsack", seed)
    for done, objects in search(laid_out, colony, evaluations, enough, state, reports):
        profit = math.fsum(laid_out.profits[objects])
        gap = 100 * (reference - profit) / reference if reference else 0.0
        yield done, Solution(objects, profit, round(gap, 10) or 0.0)


def _evaluations(options: Mapping[str, object]) -> int:
    (evaluations,) = read_settings(options, _OPTIONS, "Ant Knapsack option", ("best_known",))
    return int(evaluations)


@compile_once
def _compile() -> None:
    colony = Colony(alpha=1.0, beta=1.0, rho=0.1, tau_min=0.1, tau_max=1.0, ants=1)
    next(search(problem(locate("mkp_1_2_100:0")), colony, 1, math.inf, stream(0), False))
