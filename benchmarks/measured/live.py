"""Two real solvers on random instances, timed by a counter so that load changes nothing.

The counter is scaled so that the default takes about ten seconds. The score is the answer's PAR10
on unseen instances, in per cent of the default's.
"""

import random
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from benchmarks.measured.problem import PAR, Measured
from cluster_tune.job import Budget
from cluster_tune.space import Calibration, Parameter, Space

CUTOFF, SECONDS = 100, 2000
TRAIN, TEST = (tuple(map(str, range(first, first + 60))) for first in (0, 1000))


def _choices(*options: str) -> Space:
    """Each option lists flags between bars, the default first. A flag may be empty."""
    lists = (tuple(flag or "-" for flag in option.split("|")) for option in options)
    return Space(Parameter(f"p{k}", "categorical", v, default=v[0]) for k, v in enumerate(lists))


def _problem(space: Space, count: Callable[[list[str], str, int], float], tick: float) -> Measured:
    def measure(calibration: Calibration, instance: str, seed: int) -> dict[str, float]:
        flags = [str(flag) for flag in calibration if flag != "-"]
        return {"cost": min(0.2 + count(flags, instance, seed) / tick, CUTOFF)}

    @cache
    def means(calibration: Calibration) -> dict[str, float]:
        times = [measure(calibration, instance, 1)["cost"] for instance in TEST]
        return {"cost": fmean(time * PAR if time >= CUTOFF else time for time in times)}

    def score(calibration: Calibration) -> float:
        return 100 * means(calibration)["cost"] / means(space.default)["cost"]

    return Measured(space, TRAIN, TEST, Budget(seconds=SECONDS), measure, means, score, CUTOFF)


def _output(command: list[str], text: str, suffix: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=suffix) as file:
        Path(file.name).write_text(text)
        return subprocess.run([*command, file.name], capture_output=True, text=True).stdout


def glpsol(data: Path) -> Measured:
    """GLPK's simplex iterations on multidimensional knapsacks."""

    @cache
    def model(instance: str) -> str:
        rng, items = random.Random(instance), range(16 + int(instance) % 8)
        rows = [[rng.randint(1, 100) for _ in items] for _ in range(4)]
        gains = [sum(column) // 4 + rng.randint(0, 50) for column in zip(*rows, strict=True)]
        first, *sums = (" + ".join(f"{row[k]} x{k}" for k in items) for row in (gains, *rows))
        limits = (f"{text} <= {sum(row) // 2}" for text, row in zip(sums, rows, strict=True))
        lines = ["max", first, "st", *limits, "binary", *(f"x{k}" for k in items), "end", ""]
        return "\n".join(lines)

    def iterations(flags: list[str], instance: str, seed: int) -> float:
        output = _output(["glpsol", *flags, "--tmlim", "5", "--lp"], model(instance), ".lp")
        counts = re.findall(r"(?m)^\+ *(\d+):", output)
        return float(counts[-1]) if "INTEGER OPTIMAL" in output else 1e9

    space = _choices(
        *("--drtom|--first|--last|--mostf|--pcost", "--bestb|--dfs|--bfs|--bestp"),
        *("--primal|--dual", "--scale|--noscale", "--adv|--std|--bib", "--steep|--nosteep"),
        *("--relax|--norelax|--flip", "--intopt|--nointopt", "|--fpump", "|--gomory", "|--mir"),
        *("|--cover", "|--clique"),
    )
    return _problem(space, iterations, tick=35)


def toulbar2(data: Path) -> Measured:
    """toulbar2's search nodes on random weighted constraint networks."""

    @cache
    def network(instance: str) -> str:
        rng, size = random.Random(instance), 14 + int(instance) % 5
        edges = rng.sample(list(combinations(range(size), 2)), 3 * size)
        lines = [f"net {size} 4 {len(edges)} 10000", "4 " * size]
        for a, b in edges:
            lines += [
                f"2 {a} {b} 0 16",
                *(f"{k // 4} {k % 4} {rng.randint(0, 9)}" for k in range(16)),
            ]
        return "\n".join(lines)

    def nodes(flags: list[str], instance: str, seed: int) -> float:
        command = ["toulbar2", *flags, f"-seed={seed}", "-timer=5"]
        found = re.search(
            r"Optimum: .* and (\d+) nodes", _output(command, network(instance), ".wcsp")
        )
        return float(found[1]) if found else 1e9

    space = _choices(
        *(
            "-k=4|-k=1|-k=2|-k=3",
            "|-hbfs:|-hbfs=10|-hbfs=100",
            "|-b:",
            "|-svo",
            "|-c:",
            "|-q:|-q=5",
        ),
        *("|-m=1|-m=2", "|-d:|-d=2", "|-sortd", "|-solr:", "|-e:|-e=1|-e=2", "|-p=3|-p=5"),
        *("|-f:|-f=2", "|-dec:", "|-n:", "|-dee:|-dee=2|-dee=3", "|-mst", "|-L=1000"),
    )
    return _problem(space, nodes, tick=10)
