"""Effect sizes over repetitions, with 95% intervals, as Markdown."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import binomtest, bootstrap


def _interval(values: np.ndarray) -> tuple[float, float, float]:
    """A mean, and its percentile bootstrap interval."""
    rng = np.random.default_rng(1)
    ends = bootstrap((values,), np.mean, method="percentile", rng=rng).confidence_interval
    return values.mean(), ends.low, ends.high


def mean(values: Sequence[float]) -> str:
    return "{:.4g} ({:.4g} to {:.4g})".format(*_interval(np.array(values)))


def geometric_mean(values: Sequence[float]) -> str:
    return "{:.4g} ({:.4g} to {:.4g})".format(*np.exp(_interval(np.log(values))))


def change(values: Sequence[float], others: Sequence[float]) -> str:
    """Of the geometric mean. Repetitions are paired, as one tuner's variants share their seeds."""
    changes = np.expm1(_interval(np.log(values) - np.log(others)))
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(*changes)


def share(facts: Iterable[bool]) -> str:
    """With Wilson's interval."""
    facts = list(facts)
    low, high = binomtest(int(sum(facts)), len(facts)).proportion_ci(method="wilson")
    return f"{np.mean(facts):.0%} ({low:.0%} to {high:.0%})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
