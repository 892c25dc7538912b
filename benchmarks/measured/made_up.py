"""Made-up solvers that deceive. The score is the answer's exact PAR10 over that of the optimum."""

import math
import random
from collections.abc import Callable
from pathlib import Path
from statistics import NormalDist, fmean

from benchmarks.measured.problem import PAR, Measured
from cluster_tune.job import Budget
from cluster_tune.space import Calibration, Parameter, Space

CUTOFF, NOISE = 100, 0.4
SIZES = {str(i): random.Random(i).lognormvariate(1.3, 0.9) for i in range(60)}


def _problem(
    first: Parameter,
    speed: Callable[[float, str], float],
    hanging: Callable[[float, str], float],
    best: float,
) -> Measured:
    """The first parameter sets a factor on the time and a chance of hanging. One more matters."""
    space = Space([first, *(Parameter(n, "real", low=0, high=1, default=0.5) for n in "xabcd")])

    def median(calibration: Calibration, instance: str) -> float:
        bowl = 1 + 2 * (calibration[1] - 0.3) ** 2
        return SIZES[instance] * speed(calibration[0], instance) * bowl

    def measure(calibration: Calibration, instance: str, seed: int) -> dict[str, float]:
        rng = random.Random(f"{calibration} {instance} {seed}")
        hangs = rng.random() < hanging(calibration[0], instance)
        return {
            "cost": CUTOFF
            if hangs
            else median(calibration, instance) * rng.lognormvariate(0, NOISE)
        }

    def mean(calibration: Calibration, instance: str) -> float:
        usual, safe = median(calibration, instance), 1 - hanging(calibration[0], instance)
        room, below = math.log(CUTOFF / usual) / NOISE, NormalDist().cdf
        finished = usual * math.exp(NOISE**2 / 2) * below(room - NOISE)
        return safe * finished + (1 - safe * below(room)) * PAR * CUTOFF

    def means(calibration: Calibration) -> dict[str, float]:
        return {"cost": fmean(mean(calibration, instance) for instance in SIZES)}

    def score(calibration: Calibration) -> float:
        return means(calibration)["cost"] / means((best, 0.3))["cost"]

    names = tuple(SIZES)
    return Measured(space, names, names, Budget(seconds=3000), measure, means, score, CUTOFF)


def hangs(data: Path) -> Measured:
    """A switch makes most runs three times as fast, and one in twelve hang."""
    switch = Parameter("greedy", "boolean", default=False)
    return _problem(switch, lambda on, _: 1 / 3 if on else 1, lambda on, _: on / 12, best=False)


def edge(data: Path) -> Measured:
    """Runs get faster with greed, until above 0.6 a third of the instances begin to hang."""

    def hanging(greed: float, instance: str) -> float:
        return 1.5 * max(0, greed - 0.6) * (int(instance) % 3 == 0)

    greed = Parameter("greed", "real", low=0, high=1, default=0.1)
    return _problem(greed, lambda greed, _: math.exp(-2 * greed), hanging, best=0.6)


def scales_badly(data: Path) -> Measured:
    """A switch makes the many small instances faster, and the few that decide the mean slower."""

    def speed(lazy: float, instance: str) -> float:
        return (SIZES[instance] / 5) ** 0.6 if lazy else 1

    return _problem(Parameter("lazy", "boolean", default=False), speed, lambda *_: 0, best=False)
