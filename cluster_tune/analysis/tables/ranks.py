"""Tables of the papers' rank tests, with each way of pairing the test runs."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, product

import numpy as np

from cluster_tune.analysis.statistics.arrays import Scores
from cluster_tune.analysis.statistics.ranks import bonferroni, friedman, mann_whitney, wilcoxon
from cluster_tune.analysis.study import Study, pooled_by_instance
from cluster_tune.analysis.tables.costs import overall
from cluster_tune.analysis.tables.table import Cell, Statistic, Table

Samples = Sequence[tuple[str, Scores]]

_RISK = 0.05  # p-values below it are bold
_COUNTS = ("Positive ranks", "Negative ranks", "Ties")
_WILCOXON_COLUMNS = ("First", "Second", *_COUNTS, "Favours", "p", "Bonferroni p")


def by_instance(study: Study) -> Iterator[Table]:
    """Every sample pools as many calibrations: a mean of more skewed costs would rank higher."""
    tuned = [(name, members) for name, members in study.groups if members[0].tuning]
    pooled = min((len(members) for _, members in tuned), default=1)
    groups = study.groups if pooled == 1 else tuned
    if not tuned or len(groups) < 2:
        return
    every = [pooled_by_instance(members[:pooled], len(study.instances)) for _, members in groups]
    run = np.all([~np.isnan(scores.failures) for scores in every], axis=0)
    samples = [(name, scores.at(run)) for (name, _), scores in zip(groups, every, strict=True)]
    note = f"Paired by instance (n = {run.sum()}), on means over seeds"
    if any(len(members) > pooled for _, members in tuned):
        note += f" and over the first {pooled} of each tuner's repetitions"
    elif pooled > 1:
        note += f" and over each tuner's {pooled} repetitions"
    if run.sum() > 1:
        yield from _tests(study, "instance", note + ".", samples, len(tuned))


def by_run(study: Study) -> Iterator[Table]:
    """As the CLOIS paper does it: one calibration for each tuner, and every run as a pair.

    Seeds that share an instance are not independent, so a job with instances must ask for this.
    """
    chosen = study.leaders if study.job.rank_by_run or not study.job.has_instances else []
    tuners = sum(candidate.tuning is not None for candidate in chosen)
    if not tuners or len(chosen) < 2:
        return
    pairs = reduce(np.intersect1d, (candidate.tests.pairs for candidate in chosen))
    same = len(chosen) == len(study.candidates) and len(pairs) <= len(study.instances)
    if same or not len(pairs):  # as by instance, or folders whose seeds differ
        return
    samples = [(c.name, c.by_run.at(np.searchsorted(c.tests.pairs, pairs))) for c in chosen]
    note = (
        f"Paired by instance and seed (n = {len(pairs)}), with each tuner's best answer by test "
        "cost. The p-values allow neither for that choice nor for seeds that share an instance."
    )
    yield from _tests(study, "run", note, samples, tuners)


def _tests(study: Study, unit: str, note: str, samples: Samples, tuners: int) -> Iterator[Table]:
    """The first `tuners` samples are tuners', and the rest are fixed calibrations'."""
    maximise, tuned = study.job.maximise, samples[:tuners]
    rows: list[list[Cell]] = []
    for pairs in (list(combinations(tuned, 2)), list(product(tuned, samples[tuners:]))):
        for (first, a), (second, b) in pairs:
            *counts, lead, p = wilcoxon(a, b, maximise)
            favoured = first if lead > 0 else second if lead < 0 else None
            both = map(Statistic, (p, bonferroni(p, len(pairs))))
            rows.append([first, second, *counts, favoured, *both])
    families = " Pairs of tuners are corrected apart from the rest." * (1 < tuners < len(samples))
    yield Table(
        f"wilcoxon-by-{unit}",
        f"Wilcoxon signed-rank tests by {unit}",
        f"{note} Positive ranks count the pairs in which the first has the higher cost, and so "
        f"is {'better' if maximise else 'worse'}; a failure is the worst cost. The test weighs "
        "pairs by the rank of their difference, so it can favour the one that wins fewer. "
        f"Two-sided, and bold below {_RISK}.{families}",
        _WILCOXON_COLUMNS,
        rows,
        _significant(rows),
    )
    # As in the paper, tuners are ranked among themselves where there are enough of them.
    ranked = tuned if tuners > 2 else samples
    if len(ranked) > 2:
        ranks, statistic, p = friedman([scores for _, scores in ranked], maximise)
        yield Table(
            f"friedman-by-{unit}",
            f"Friedman's test by {unit}",
            f"{note} Mean ranks, where 1 is the best, and then the test.",
            [*(name for name, _ in ranked), "Chi-squared", "df", "p"],
            [[*map(Statistic, ranks), Statistic(statistic), len(ranked) - 1, Statistic(p)]],
            {(0, j) for j, rank in enumerate(ranks) if rank == min(ranks) < max(ranks)},
        )


def by_repetition(study: Study) -> Iterator[Table]:
    samples = [(name, overall(members)) for name, members in study.groups if len(members) > 1]
    pairs = list(combinations(samples, 2))
    rows: list[list[Cell]] = []
    for (first, a), (second, b) in pairs:
        wins, p = mann_whitney(a, b, study.job.maximise)
        rows.append([first, second, *map(Statistic, (100 * wins, p, bonferroni(p, len(pairs))))])
    yield Table(
        "mann-whitney-by-repetition",
        "Mann-Whitney tests by repetition",
        "On each repetition's mean test cost. The other tests compare the answers that were "
        "found; this one asks whether a tuner would win again with other seeds. Two-sided.",
        ["First", "Second", "First is better (% of pairs)", "p", "Bonferroni p"],
        rows,
        _significant(rows),
    )


def _significant(rows: Sequence[Sequence[Cell]]) -> set[tuple[int, int]]:
    ends = ((i, len(row) - 1, row[-1]) for i, row in enumerate(rows))
    return {(i, j) for i, j, p in ends if isinstance(p, float) and p < _RISK}
