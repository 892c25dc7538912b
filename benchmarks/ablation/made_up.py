"""Made-up targets, of which it is known which changes matter.

Every parameter is 0 by default and 1 in the answer. Instances differ in scale (log-normal, σ 1).
"""

import math
import random
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cluster_tune.analysis.ablation.sample import AblationProblem
from cluster_tune.analysis.ablation.search import AblationPath, ablation_path, usual_budget
from cluster_tune.analysis.calibrations import changes
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Expression, Parameter, Space, Value
from cluster_tune.tuners.protocol import Cost

INSTANCES = tuple(map(str, range(30)))


class Planted(NamedTuple):
    size: int  # parameters, named p0, p1, …
    cost: Callable[[list[bool]], float]  # of the changes that are made
    matter: set[int]
    parents: Mapping[int, int] = {}  # by child
    forbidden: tuple[tuple[int, int], ...] = ()  # the first may not change without the second


TARGETS = {
    "a pair that works only together": Planted(20, lambda x: 1 - 0.5 * (x[4] and x[13]), {4, 13}),
    "a pair whose halves do harm": Planted(
        20,
        lambda x: (0.6 if x[4] and x[13] else 1 + 0.3 * (x[4] or x[13])) * 0.8 ** x[7],
        {4, 7, 13},
    ),
    "a parent with children": Planted(
        16,
        lambda x: 1.1 ** x[2] * 0.7 ** x[5] * 0.7 ** x[9],
        {2, 5, 9},
        dict.fromkeys((5, 6, 9, 11), 2),
    ),
    "50 changes of which 3 matter": Planted(
        50, lambda x: 0.6 ** x[8] * 0.75 ** x[21] * 0.85 ** x[44], {8, 21, 44}
    ),
    "gains of 20, 10 and 2 times": Planted(
        12, lambda x: 0.05 ** x[1] * 0.1 ** x[5] * 0.5 ** x[9], {1, 5, 9}
    ),
    "3 large gains and 47 tiny ones": Planted(
        50,
        lambda x: 1e-6 + sum((1 if i < 3 else 0.001) for i, made in enumerate(x) if not made),
        {0, 1, 2},
    ),
    "a change that is forbidden alone": Planted(
        12, lambda x: 0.5 ** x[3], {3, 10}, forbidden=((3, 10),)
    ),
    "four that work only together": Planted(16, lambda x: 0.5 ** all(x[3:7]), {3, 4, 5, 6}),
    "a change that a pair makes needless": Planted(
        12, lambda x: 0.4 if x[1] and x[2] else 0.7 ** x[8], {1, 2}
    ),
    "a change that does harm": Planted(
        12, lambda x: 0.5 ** x[1] * 0.7 ** x[2] * 1.1 ** x[8], {1, 2}
    ),
}


def space_of(target: Planted) -> Space:
    def equals(i: int, value: int) -> Expression:
        return Expression("==", (Expression("name", (f"p{i}",)), Expression("value", (value,))))

    conditions = {child: equals(parent, 1) for child, parent in target.parents.items()}
    return Space(
        (
            Parameter(f"p{i}", "categorical", (0, 1), default=0, condition=conditions.get(i))
            for i in range(target.size)
        ),
        (Expression("and", (equals(a, 1), equals(b, 0))) for a, b in target.forbidden),
    )


def search(
    space: Space, answer: Calibration, setting: AblationProblem, cost: Callable[[Run], Cost]
) -> tuple[AblationPath, list[Run]]:
    """An ablation's path, and the runs that it took."""
    asking, made = ablation_path(space, answer, setting), dict[Run, Cost]()
    try:
        runs = next(asking)
        while True:
            made |= {run: cost(run) for run in runs if run not in made}
            runs = asking.send([made[run] for run in runs])
    except StopIteration as stop:
        return stop.value, list(made)


def minimal(target: Planted, seed: int, noise: float) -> tuple[dict[str, Value], int]:
    """The changes that an ablation keeps, and its runs. `noise` is a run's log-normal σ."""
    space, answer, rng = space_of(target), (1,) * target.size, random.Random(seed)
    scales = {instance: math.exp(rng.gauss(0, 1)) for instance in INSTANCES}

    def cost(run: Run) -> float:
        usual = scales[run.instance] * target.cost([value == 1 for value in run.calibration])
        return usual * math.exp(rng.gauss(0, noise))

    setting = AblationProblem(INSTANCES, usual_budget(space, answer), seed, deterministic=not noise)
    path, runs = search(space, answer, setting, cost)
    return changes(space, space.named(path.calibrations[path.minimal])), len(runs)


def is_right(target: Planted, found: Mapping[str, Value]) -> bool:
    return found == {f"p{i}": 1 for i in target.matter}
