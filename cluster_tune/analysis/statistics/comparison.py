"""One calibration against another, on the same test runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from cluster_tune.analysis.statistics.arrays import Floats, Integers, means_by
from cluster_tune.analysis.statistics.intervals import Interval, median_interval, paired_interval

LEVEL = 0.95
_TAIL = (1 - LEVEL) / 2
_FEW = 0.2  # of the instances: if so few hold half of all the cost, they decide the mean
# Too few runs may show nothing clearly. Such a factor in the mean cost, or so much larger a share
# of failed runs, still speaks against a calibration.
_GRAVE_FACTOR, _GRAVE_FAILURES = 2, 0.25


@dataclass(frozen=True)
class Comparison:
    """How a calibration did against another."""

    worse: int  # 1 if it was shown to be worse, −1 if better, and else 0
    grave: bool  # it did far worse, or lost in mean and in clearly most runs, shown or not
    change: Interval | None  # in mean cost, over the pairs on which both have a cost, if any
    relative: bool  # the change is in per cent, not in the cost's unit
    instances: int  # behind the change
    runs: int  # of each calibration
    failures: tuple[int, int]  # its own and the other's, with or without a set cost
    timeouts: tuple[int, int]  # those of them that reached the cutoff
    left_out: bool  # some failures have no cost, so the change leaves their pairs out
    by_failures: bool  # they decide the outcome, whatever the change
    deciding: int  # how many instances decide the mean, if only a few do
    typical: Interval | None  # and then the change on the median instance, in the same unit

    @property
    def outcome(self) -> str:
        return {1: "worse", -1: "better", 0: "not shown"}[self.worse]


def compare(
    costs: Floats,
    others: Floats,
    instances: Integers,
    maximise: bool = False,
    choices: int = 1,
    *,
    statuses: Sequence[np.ndarray] = (),
    alike: bool = False,
    per_cent: bool = True,
) -> Comparison:
    """Compare paired costs, with NaN for a failure that has none: by failures, then by mean cost.

    `choices` is how many calibrations this one may have been picked from by these same runs. They
    share the risk of a false gain (Bonferroni), as do failures and costs where there are failures.
    `statuses` are the runs' own and the other's. With `alike`, each instance counts alike.
    """
    lost = np.isnan([costs, others])
    ended = np.array(statuses) if statuses else np.full(lost.shape, "ok")
    failed, both = lost | (ended != "ok"), ~lost.any(axis=0)
    tail, sense = _TAIL / (1 + lost.any()), -1 if maximise else 1
    change, relative, typical, deciding, worse, grave = None, False, None, 0, 0, False
    if both.any():
        unit = np.unique(instances[both], return_inverse=True)[1]
        pair = np.array([costs[both], others[both]])
        pair = in_instances_sizes(pair, unit) if alike else pair
        change, relative = _change(pair, unit, tail, choices, maximise, per_cent or alike)
        if alike and not relative:
            change, relative = change.times(100), True
        deciding, typical = (0, None) if alike else _typical(pair, unit, relative)
        worse, (own, other) = sense * change.sign, pair.mean(axis=1)[::sense]
        losses = sense * (pair[0] - pair[1])
        grave = bool(pair.min() >= 0 and own >= _GRAVE_FACTOR * other > 0)
        grave |= sense * change.estimate > 0 and _clearly_more(losses > 0, losses < 0)
    by_failures = _by_failures(lost, failed, instances, worse, tail / choices)
    failures, timeouts = (tuple(x.sum(axis=1).tolist()) for x in (failed, ended == "timeout"))
    grave = grave and not _clearly_more(*lost[::-1])
    return Comparison(
        worse if by_failures is None else by_failures,
        grave or failures[0] - failures[1] >= _GRAVE_FAILURES * len(costs),
        change,
        relative,
        len(np.unique(instances[both])),
        len(costs),
        failures,
        timeouts,
        not both.all(),
        by_failures is not None,
        deciding,
        typical,
    )


def in_instances_sizes(pair: Floats, unit: Integers) -> Floats:
    """Two rows of costs, each divided by the mean size of both rows' costs on its instance."""
    sizes = means_by(unit, abs(pair).mean(axis=0))
    return np.asarray(pair / np.where(sizes > 0, sizes, 1)[unit])


def in_one_unit(pending: Sequence[Callable[..., Comparison]]) -> list[Comparison]:
    """Comparisons for one table or figure: all in per cent, or else all as differences."""
    found = [make() for make in pending]
    mixed = len({comparison.relative for comparison in found if comparison.change}) > 1
    return [make(per_cent=False) for make in pending] if mixed else found


def _by_failures(
    lost: np.ndarray, failed: np.ndarray, instances: Integers, by_cost: int, tail: float
) -> int | None:
    """The outcome where the failures overrule the costs. `lost` are those without a cost."""
    if _clearly_more(*failed):
        return 1
    own, other = lost.sum(axis=1)
    if own < other and paired_interval(lost[0] * 1.0, lost[1] * 1.0, instances, tail).sign < 0:
        return -1
    # Whichever fails more cannot win on the runs that it survived. But a stray failure of the
    # other's is no excuse for a higher cost.
    undecided = own > other if by_cost < 0 else by_cost > 0 and _clearly_more(*lost[::-1])
    return 0 if undecided else None


def _clearly_more(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether something befell more of our runs: the one-sided sign test, on pairs that differ."""
    own, other = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
    return own > other and bool(bdtrc(own - 1, own + other, 0.5) <= 1 - LEVEL)


def _change(
    pair: Floats, unit: Integers, tail: float, choices: int, maximise: bool, per_cent: bool
) -> tuple[Interval, bool]:
    """In per cent where that has a meaning and an interval, and else as a difference."""

    def interval(relative: bool) -> Interval:
        plain = paired_interval(pair[0], pair[1], unit, tail, relative)
        if choices == 1:
            return plain
        # Picking the best flatters it, so only the worse end has to allow for the choice.
        wide = paired_interval(pair[0], pair[1], unit, tail / choices, relative)
        return plain._replace(low=wide.low) if maximise else plain._replace(high=wide.high)

    if not (per_cent and pair.min() >= 0 and pair[1].any()):
        return interval(False), False
    ratio = interval(True)
    if ratio.bounded or not (difference := interval(False)).bounded:
        return ratio.times(100), True
    return difference, False


def _typical(pair: Floats, unit: Integers, relative: bool) -> tuple[int, Interval | None]:
    """If a few instances decide the mean: their number, and the median instance's change."""
    own, other = (means_by(unit, costs) for costs in pair)
    sizes = np.sort(abs(own) + abs(other))[::-1]
    deciding = 1 + int(np.searchsorted(np.cumsum(sizes), sizes.sum() / 2))
    if deciding > max(1, _FEW * len(sizes)) or len(sizes) < 3 or not sizes.any():
        return 0, None
    with np.errstate(divide="ignore", invalid="ignore"):
        each = np.where(own == other, 0, 100 * (own / other - 1)) if relative else own - other
    found = median_interval(each, _TAIL)
    return (deciding, found) if np.isfinite(found.estimate) else (0, None)
