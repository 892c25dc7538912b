"""Problems with a known optimum, each of which breaks an assumption of a Gaussian process.

A score is exact: the expected cost on unseen instances, less that of the optimum.
"""

import functools
import math
import random
from collections.abc import Callable, Sequence
from statistics import fmean

from benchmarks.peers.scenario import Scenario, Values
from cluster_tune.space import Expression, Parameter, Space

TRAIN = tuple(f"train-{k}" for k in range(40))
TEST = tuple(f"test-{k}" for k in range(200))


@functools.cache
def traits(instance: str) -> tuple[float, ...]:
    """Standard normal numbers that make an instance what it is."""
    rng = random.Random(instance)
    return tuple(rng.gauss(0, 1) for _ in range(8))


def luck(values: Values, instance: str, seed: int) -> random.Random:
    """As with a real solver, a seed brings two calibrations unrelated luck."""
    return random.Random(f"{sorted(values.items())}{instance}{seed}")


def reals(count: int, default: float | None = None) -> list[Parameter]:
    return [Parameter(f"x{k}", "real", low=0, high=1, default=default) for k in range(count)]


def when(parent: str, *values: str) -> Expression:
    return Expression("in", (Expression("name", (parent,)), *values))


def valley(values: Values, centre: Sequence[float]) -> float:
    """A bowl whose axes are not the parameters', and in which later parameters matter less."""
    gaps = [values[f"x{k}"] - c for k, c in enumerate(centre)]
    return sum(0.75**k * (gaps[k] + 0.6 * gaps[k - 1]) ** 2 for k in range(len(gaps)))


def regret(mean: Callable[[Values, str], float], best: Values) -> Callable[[Values], float]:
    return lambda values: fmean(mean(values, i) - mean(best, i) for i in TEST)


def point(centre: Sequence[float]) -> dict[str, float]:
    return {f"x{k}": c for k, c in enumerate(centre)}


def heavy_tails() -> Scenario:
    """Running times with a Pareto tail. `risk` lowers the median, and raises the mean."""
    centre = (0.2, 0.7, 0.35, 0.85, 0.6, 0.15, 0.45)

    def mean(values: Values, instance: str) -> float:
        shape = (1 + 6 * valley(values, centre)) * (1 + (values["risk"] - 0.2) ** 2)
        return math.exp(traits(instance)[0]) * shape

    def run(values: Values, instance: str, seed: int) -> float:
        rng, sigma = luck(values, instance, seed), 0.2 + values["risk"]
        noise = rng.lognormvariate(-(sigma**2) / 2, sigma) * rng.paretovariate(2.5) * 0.6
        return mean(values, instance) * noise

    space = Space([*reals(7), Parameter("risk", "real", low=0, high=1)])
    return Scenario(space, TRAIN, run, regret(mean, point(centre) | {"risk": 0.2}))


def failures() -> Scenario:
    """Over a third of the space crashes, and the cost falls towards that part."""
    centre, penalty = (0.65, 0.55, 0.3, 0.8, 0.25), 100.0

    def crashes(values: Values) -> bool:
        return bool(values["x0"] + values["x1"] > 1.25 or values["method"] == "d")

    def mean(values: Values, instance: str) -> float:
        if crashes(values):
            return penalty
        extra = {"a": 0.3, "b": 0.0, "c": 0.15}[values["method"]]
        if values["method"] == "b":
            extra += 0.1 * math.log(values["depth"] / 40) ** 2
        return math.exp(0.5 * traits(instance)[0]) * (1 + 4 * valley(values, centre) + extra)

    def run(values: Values, instance: str, seed: int) -> float | None:
        noise = luck(values, instance, seed).lognormvariate(-0.045, 0.3)
        return None if crashes(values) else mean(values, instance) * noise

    method = Parameter("method", "categorical", ("a", "b", "c", "d"))
    depth = Parameter("depth", "integer", low=1, high=1000, log=True, condition=when("method", "b"))
    best = point(centre) | {"method": "b", "depth": 40}
    return Scenario(Space([*reals(5), method, depth]), TRAIN, run, regret(mean, best), penalty)


def plateaus() -> Scenario:
    """Negative whole-number costs in terraces, the highest of which covers most of the space."""
    centre = (0.8, 0.25, 0.6, 0.1, 0.7, 0.4)

    def mean(values: Values, instance: str) -> float:
        terrace = min(8, math.floor(16 * math.sqrt(valley(values, centre))))
        return round(-500 + 100 * traits(instance)[0]) + 3 * terrace

    def run(values: Values, instance: str, seed: int) -> float:
        return mean(values, instance) + round(luck(values, instance, seed).gauss(0, 4))

    return Scenario(Space(reals(8)), TRAIN, run, regret(mean, point(centre)))


def specialists() -> Scenario:
    """Each instance has its own optimum, and two strategies excel on half of them only."""
    centre = (0.3, 0.75, 0.5, 0.2, 0.65, 0.4)
    factors = {"left": (0.2, 2.4), "right": (2.6, 0.25), "even": (1, 1), "slow": (1.3, 1.3)}

    def mean(values: Values, instance: str) -> float:
        size, *shifts = traits(instance)
        own = [c + 0.12 * shift for c, shift in zip(centre, shifts, strict=False)]
        family = int(instance.split("-")[1]) % 2
        shape = 1 + 4 * valley(values, own)
        return math.exp(0.3 * size) * factors[values["strategy"]][family] * shape

    def run(values: Values, instance: str, seed: int) -> float:
        return mean(values, instance) * luck(values, instance, seed).lognormvariate(-0.02, 0.2)

    sizes = {i: math.exp(0.3 * traits(i)[0]) for i in TEST}
    shifts = [fmean([traits(i)[k] for i in TEST], list(sizes.values())) for k in range(1, 7)]
    best = point([c + 0.12 * shift for c, shift in zip(centre, shifts, strict=True)])
    space = Space([*reals(6), Parameter("strategy", "categorical", tuple(factors))])
    return Scenario(space, TRAIN, run, regret(mean, best | {"strategy": "even"}))


def categorical() -> Scenario:
    """44 categorical parameters, 10 of them conditional, and 6 reals. Some matter only in pairs."""
    rng, centre = random.Random("categorical"), (0.7, 0.2, 0.4, 0.9)
    parameters, effects = [], {}
    for k in range(44):
        name, values = f"c{k}", tuple("abcde"[: rng.randint(2, 5)])
        condition = when(f"c{k - 34}", "a", "b") if k >= 34 else None
        parameters.append(Parameter(name, "categorical", values, condition=condition))
        size = 0.5 * 0.88 ** (k * 7 % 44)
        effects[name] = {value: size * rng.uniform(0.3, 1) for value in values}
        effects[name][rng.choice(values)] = 0
    best = {name: min(sizes, key=sizes.__getitem__) for name, sizes in effects.items()}
    couples = [rng.sample(list(effects)[:34], 2) for _ in range(6)]

    def shape(values: Values) -> float:
        alone = sum(sizes[values[name]] for name, sizes in effects.items() if name in values)
        paired = sum(any(values[name] != best[name] for name in couple) for couple in couples)
        return 1 + alone + 0.15 * paired + valley(values, centre)

    def run(values: Values, instance: str, seed: int) -> float:
        noise = luck(values, instance, seed).lognormvariate(-0.02, 0.2)
        return math.exp(traits(instance)[0]) * shape(values) * noise

    size = fmean(math.exp(traits(i)[0]) for i in TEST)
    return Scenario(Space([*parameters, *reals(6)]), TRAIN, run, lambda v: size * (shape(v) - 1))


def good_default() -> Scenario:
    """The default is the optimum, in a narrow basin, under much noise."""
    centre = (0.3,) * 10

    def mean(values: Values, instance: str) -> float:
        gap = valley(values, centre)
        return math.exp(traits(instance)[0]) * (1 + 0.15 * (1 - math.exp(-30 * gap)) + 0.5 * gap)

    def run(values: Values, instance: str, seed: int) -> float:
        return mean(values, instance) * luck(values, instance, seed).lognormvariate(-0.125, 0.5)

    return Scenario(Space(reals(10, default=0.3)), TRAIN, run, regret(mean, point(centre)))
