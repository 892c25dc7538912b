"""Tables of the papers' rank tests, with each way of pairing the test runs."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

import numpy as np

from cluster_tune.analysis.cost_tables import overall
from cluster_tune.analysis.ranks import Scores, bonferroni, friedman, mann_whitney, order, wilcoxon
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.table import Cell, Statistic, Table, number

Samples = Sequence[tuple[str, Scores]]


def by_instance(study: Study) -> Iterator[Table]:
    if len(study.groups) < 2:
        return
    run = np.all([~np.isnan(scores.failures) for scores in study.by_instance], axis=0)
    samples = [
        (name, Scores(scores.failures[run], scores.costs[run]), members[0].tuning)
        for (name, members), scores in zip(study.groups, study.by_instance, strict=True)
    ]
    note = (
        f"Paired by instance (n = {run.sum()}), on means over seeds and over each tuner's "
        "repetitions."
    )
    if run.any():
        tuners = [(name, scores) for name, scores, tuning in samples if tuning]
        others = [(name, scores) for name, scores, tuning in samples if not tuning]
        yield from _tests(study, "instance", note, tuners, others)


def by_run(study: Study) -> Iterator[Table]:
    """As the CLOIS paper does it: one calibration for each tuner, and every run as a pair."""
    chosen = [m[int(order(overall(m), study.job.maximise).argmin())] for _, m in study.groups]
    if len(chosen) < 2:
        return
    pairs = reduce(np.intersect1d, (candidate.tests.pairs for candidate in chosen))
    same = len(chosen) == len(study.candidates) and len(pairs) <= len(study.job.test)
    if same or not len(pairs):  # as by instance, or folders whose seeds differ
        return
    tuners: list[tuple[str, Scores]] = []
    others: list[tuple[str, Scores]] = []
    for c in chosen:
        rows = np.searchsorted(c.tests.pairs, pairs)
        (tuners if c.tuning else others).append((c.name, Scores(*(x[rows] for x in c.by_run))))
    note = (
        f"Paired by instance and seed (n = {len(pairs)}), with each tuner's best answer by test "
        "cost. The p-values allow neither for that choice nor for seeds that share an instance."
    )
    yield from _tests(study, "run", note, tuners, others)


def _tests(study: Study, unit: str, note: str, tuners: Samples, others: Samples) -> Iterator[Table]:
    maximise = study.job.maximise
    pairs = [*combinations(tuners, 2), *((a, b) for a in tuners for b in others)]
    rows: list[list[Cell]] = []
    for (first, a), (second, b) in pairs:
        *counts, p = wilcoxon(a, b, maximise)
        rows.append([first, second, *counts, Statistic(p), Statistic(bonferroni(p, len(pairs)))])
    yield Table(
        f"wilcoxon-by-{unit}",
        f"Wilcoxon signed-rank tests by {unit}",
        f"{note} Positive ranks count the pairs in which the first has the higher cost, and so "
        f"is {'better' if maximise else 'worse'}. A failure is the worst cost. Two-sided; "
        f"Bonferroni's correction is for {len(pairs)}, and bold below 0.05.",
        ["First", "Second", "Positive ranks", "Negative ranks", "Ties", "p", "Bonferroni p"],
        rows,
        _significant(rows),
    )
    # As in the paper, tuners are ranked among themselves where there are enough of them.
    samples = tuners if len(tuners) > 2 else [*tuners, *others]
    ranks, statistic, p_value = friedman([scores for _, scores in samples], maximise)
    if statistic is not None and p_value is not None:
        test = [Statistic(statistic), Statistic(p_value)]
        yield Table(
            f"friedman-by-{unit}",
            f"Friedman's test by {unit}",
            f"{note} Rank 1 is the best. The test has {len(samples) - 1} degrees of freedom, "
            f"and gives p = {number(p_value, 3)}.",
            ["Candidate", "Mean rank", "Chi-squared", "p"],
            [
                [name, Statistic(rank), *(test if i == 0 else [None, None])]
                for i, ((name, _), rank) in enumerate(zip(samples, ranks, strict=True))
            ],
            {(i, 1) for i, rank in enumerate(ranks) if rank == min(ranks) < max(ranks)},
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
    return {(i, j) for i, j, p in ends if isinstance(p, float) and p < 0.05}
