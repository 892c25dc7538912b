"""The figures and sentences of an ablation, from the test runs that confirm its path."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from cluster_tune.analysis.ablation.record import Ablation, Step, StoredInterval
from cluster_tune.analysis.ablation.search import AblationPath
from cluster_tune.analysis.calibrations import changes, short_command
from cluster_tune.analysis.evidence.goals import constraint_sentences
from cluster_tune.analysis.evidence.verdict import default_in_words
from cluster_tune.analysis.evidence.wording import caveats, finding
from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import mean
from cluster_tune.analysis.statistics.comparison import Comparison, in_one_unit


def confirmed(results: Results, path: AblationPath, runs: int, seconds: float) -> Ablation:
    """The folder must have tested the whole path. Its search took `runs` and `seconds`."""
    job, space, study, minimal = results.job, results.job.space, results.study(), path.minimal
    tests, keys = study.tests[results], [*map(results.columns.identify, path.calibrations)]

    def pending(own: int, other: int) -> Callable[..., Comparison]:
        """Against the default, it allows for the answer having been picked among several."""
        return partial(tests.compare, keys[own], keys[other], study.choices if other == 0 else 1)

    def minimal_against(name: str, other: int) -> str:
        if other == minimal:
            return f"minimal against {name}: it is that same calibration"
        found = pending(minimal, other)()
        clauses = [finding(found, job, typical=False), *caveats(job, found)]
        return f"minimal against {name}: {'; '.join(clauses)}"

    pairs = [(i, other) for i in range(1, len(keys)) for other in (i - 1, 0)]
    found = dict(zip(pairs, in_one_unit([pending(*pair) for pair in pairs]), strict=True))
    made, steps = [changes(space, space.named(c)) for c in path.calibrations], []
    for i, (before, after) in enumerate(pairwise([made[0], *made])):
        added = {name: value for name, value in after.items() if before.get(name) != value}
        costs, changed = tests.costs[keys[i]], (_stored(found.get((i, j))) for j in (i - 1, 0))
        steps.append(Step(added, mean(costs), int(np.isnan(costs).sum()), *changed))
    said = [minimal_against(default_in_words(space), 0), minimal_against("tuned", len(keys) - 1)]
    said += constraint_sentences(tests, keys[minimal])
    if job.objectives:
        said.append("the ablation follows the cost alone, and not the job's other objectives")
    return Ablation(
        steps,
        made[minimal],
        minimal,
        said,
        short_command(job, path.calibrations[minimal]),
        relative=all(c.relative for c in found.values() if c.change),
        confirmed_on="test" if job.test else "training",
        confirming_runs=len(tests.pairs),
        search_runs=runs,
        search_seconds=seconds,
        cut_short=not path.finished,
        default=space.named(space.default),
        answer=space.named(path.calibrations[-1]),
    )


def _stored(comparison: Comparison | None) -> StoredInterval | None:
    if comparison is None or (change := comparison.change) is None:
        return None
    return (*change,) if change.bounded else (change.estimate, None, None)
