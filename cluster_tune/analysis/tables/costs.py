"""Tables of costs on the test instances."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from cluster_tune.analysis import units
from cluster_tune.analysis.evidence.verdict import by_category
from cluster_tune.analysis.evidence.wording import finding
from cluster_tune.analysis.statistics.arrays import Scores
from cluster_tune.analysis.statistics.comparison import LEVEL
from cluster_tune.analysis.statistics.ranks import order
from cluster_tune.analysis.study import Study, Tested, pooled_by_instance
from cluster_tune.analysis.tables.table import Cell, Statistic, Table, known

_NO_CHANGE = (np.nan,) * 3
_TITLES = {
    "mean-by-category": "Mean test cost by category",
    "mean-by-instance": "Mean test cost by instance",
    "mean-by-repetition": "Mean test cost by repetition",
    "best-answers-by-instance": "Mean test cost of the best answers by instance",
    "best-by-instance": "Best test cost by instance",
}


def against_default(study: Study) -> Iterator[Table]:
    found = study.against_default
    failing = any(any(comparison.failures) for _, comparison in found)
    unit = " (%)" if any(comparison.relative for _, comparison in found) else ""
    rows: list[list[Cell]] = []
    for candidate, comparison in found:
        change = [Statistic(x) if np.isfinite(x) else None for x in comparison.change or _NO_CHANGE]
        failures = [comparison.failures[0]] * failing
        rows.append([candidate.name, candidate.mean, *failures, *change, comparison.outcome])
    yield Table(
        "against-default",
        f"Changes against the {study.baseline}",
        f"Changes in mean test cost, with {LEVEL:.0%} intervals over instances."
        + " Each instance counts alike." * (study.job.aggregate == "relative")
        + f" A gain allows for the choice among {study.choices}." * (study.choices > 1)
        + " They leave out the pairs of runs in which one failed."
        * any(c.left_out for _, c in found),
        [
            *("Candidate", units.heading(study.job, "Test"), *["Failures"] * failing),
            *(f"Change{unit}", f"From{unit}", f"To{unit}", "Outcome"),
        ],
        rows,
        digits=study.digits,
    )


def categories(study: Study) -> Iterator[Table]:
    if study.changed_pair is None:
        return
    own, default = study.changed_pair
    found = by_category(own.tests, own.key, default.key, study.choices)
    yield Table(
        "verdict-by-category",
        f"The best answer against the {study.baseline}, by category",
        f"Each has its own {LEVEL:.0%} interval, so among many categories one may mislead.",
        ["Category", "Instances", "Change in mean test cost", "Outcome"],
        [
            [name, c.instances, finding(c, study.job, outcome=False, typical=False), c.outcome]
            for name, c in found.items()
        ],
        {(i, 3) for i, comparison in enumerate(found.values()) if comparison.outcome == "worse"},
    )


def overall(members: Sequence[Tested]) -> Scores:
    """Each candidate's share of failures and mean cost, over all its test runs."""
    owners = np.repeat(np.arange(len(members)), [len(member.costs) for member in members])
    return Scores.joined(member.by_run for member in members).by(owners)


def means(study: Study) -> Iterator[Table]:
    if not (study.groups and study.job.has_instances):
        return
    names, test = [name for name, _ in study.groups], study.instances
    pooled = "Means over seeds" + ", and over each tuner's repetitions" * study.repeated + "."
    if any(instance.category for instance in test):
        listed = [instance.category or "(none)" for instance in test]
        categories = {category: i for i, category in enumerate(dict.fromkeys(listed))}
        groups = np.array([categories[category] for category in listed])
        columns = [scores.by(groups) for scores in study.by_instance]
        heads = ["Category", *names]
        yield _table(study, "mean-by-category", pooled, heads, list(categories), columns)
    instances, heads = [instance.name for instance in test], ["Instance", *names]
    yield _table(study, "mean-by-instance", pooled, heads, instances, study.by_instance)
    chosen = study.leaders
    heads = ["Instance", *(c.name for c in chosen)]
    whose = "of each tuner's best answer by test cost"
    if len(chosen) < len(study.candidates):
        columns = [pooled_by_instance([candidate], len(test)) for candidate in chosen]
        note = f"Means over seeds, {whose}."
        yield _table(study, "best-answers-by-instance", note, heads, instances, columns)
    if any(len(np.unique(c.tests.instances)) < len(c.costs) for c in chosen):
        columns = [_best(study, candidate) for candidate in chosen]
        note = f"The best run over seeds, {whose}."
        yield _table(study, "best-by-instance", note, heads, instances, columns)


def repetitions(study: Study) -> Iterator[Table]:
    tuned = [(name, members) for name, members in study.groups if members[0].tuning]
    size = 1 + max((c.tuning.repetition for c in study.candidates if c.tuning), default=0)
    if size < 2:
        return
    columns = []
    for _, members in tuned:
        numbers = np.array([member.tuning.repetition for member in members if member.tuning])
        each = overall(members).by(numbers, size)
        columns.append(Scores.joined([each, each.by(np.zeros(size, np.int64))]))
    heads, labels = ["Repetition", *(name for name, _ in tuned)], [*map(str, range(size)), "Mean"]
    note = "The mean test cost of each repetition's answer."
    yield _table(study, "mean-by-repetition", note, heads, labels, columns)


def _best(study: Study, candidate: Tested) -> Scores:
    extreme = np.fmax if study.job.maximise else np.fmin
    best = np.full(len(study.instances), np.nan)
    extreme.at(best, candidate.tests.instances, candidate.costs)
    return Scores(np.where(np.isnan(best), np.nan, 0), best)


def _table(
    study: Study,
    name: str,
    note: str,
    heads: Sequence[str],
    labels: Sequence[str],
    columns: Sequence[Scores],
) -> Table:
    """A column of costs for each group, and one of failures for each group that has any."""
    failures, costs = (np.column_stack(x) for x in zip(*columns, strict=True))
    run = ~np.isnan(failures).all(axis=1)
    failures, costs, labels = failures[run], costs[run], list(compress(labels, run))
    cells = Scores(np.nan_to_num(failures, nan=2).ravel(), costs.ravel())  # 2: not run at all
    ranks = order(cells, study.job.maximise).reshape(costs.shape)
    best = (ranks == ranks.min(axis=1, keepdims=True)) & (ranks < ranks.max(axis=1, keepdims=True))
    failing = np.flatnonzero((failures > 0).any(axis=0)).tolist()
    rows: list[list[Cell]] = [
        [label, *map(known, row), *(Statistic(x) if x >= 0 else None for x in shares)]
        for label, row, shares in zip(labels, costs, 100 * failures[:, failing], strict=True)
    ]
    rule = ", by share of failures and then by the mean of the rest" if failing else ""
    unit = f" {units.heading(study.job, 'The cost is the')}." * bool(units.unit(study.job))
    return Table(
        name,
        _TITLES[name],
        f"{note}{unit} Bold is the best of its row{rule}.",
        [*heads, *(f"{heads[1 + j]}: failed (%)" for j in failing)],
        rows,
        {(i, 1 + j) for i, j in np.argwhere(best).tolist()},
        study.digits,
    )
