"""Everything that the analysis finds about a study."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from cluster_tune.analysis.search.activity import Failure, failures
from cluster_tune.analysis.search.importance import Importance, importance
from cluster_tune.analysis.search.tabu import insertions
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study, studies
from cluster_tune.analysis.tables import ablation as ablation_tables
from cluster_tune.analysis.tables import answers as answer_tables
from cluster_tune.analysis.tables import costs as cost_tables
from cluster_tune.analysis.tables import goals as goal_tables
from cluster_tune.analysis.tables import ranks as rank_tables
from cluster_tune.analysis.tables.seconds import seconds
from cluster_tune.analysis.tables.table import Cell, Statistic, Table
from cluster_tune.errors import InputError
from cluster_tune.space import text


class Findings:
    """The figures behind a report, each worked out once for its tables and its charts."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.training = Training(study)
        self.importance: Importance | None = importance(study, self.training)
        self.tabu = insertions(study)
        found = [failures(results) for results in study.folders]
        self.failed = sum(count for count, _ in found)
        kinds = chain.from_iterable(kinds for _, kinds in found)
        self.failures: list[Failure] = sorted(kinds, key=lambda kind: -kind.runs)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By name. Those without rows are left out."""
        study = self.study
        every = chain(
            answer_tables.answer(study),
            answer_tables.calibrations(study),
            answer_tables.times(study, self.training),
            seconds(study),
            answer_tables.domains(study),
            ablation_tables.tables(study.job, study.ablation),
            goal_tables.tables(study),
            cost_tables.categories(study),
            cost_tables.against_default(study),
            cost_tables.repetitions(study),
            cost_tables.means(study),
            rank_tables.by_instance(study),
            rank_tables.by_run(study),
            rank_tables.by_repetition(study),
            self._other_tables(),
        )
        return {table.name: table for table in every if table.rows}

    def _other_tables(self) -> Iterator[Table]:
        effects = self.importance.effects if self.importance else []
        yield Table(
            "importance",
            "Importance in the search",
            "Each parameter's share of the explained variance in cost, among the calibrations that "
            "were tried. It is not what the answer's changes are worth.",
            ["Parameter", "Importance (%)"],
            [[effect.parameter.name, Statistic(100 * effect.share)] for effect in effects],
        )
        tabu: list[list[Cell]] = [
            [tuner, name, text(value), count]
            for tuner, parameters in self.tabu.items()
            for name, values in parameters.items()
            for value, count in values.most_common()
        ]
        note = "How often each value entered the tabu list, over all repetitions."
        heads = ["Tuner", "Parameter", "Value", "Insertions"]
        yield Table("tabu", "Tabu insertions", note, heads, tabu)
        yield Table(
            "failures",
            "Failed runs",
            "The commonest kinds of failure, each with its first run.",
            ["Runs", "Status", "Instance", "Seed", "Stderr"],
            [[f.runs, f.status, f.instance, f.seed, f.stderr] for f in self.failures],
        )


def tables(folder: str | Path, *more: str | Path) -> dict[str, Table]:
    """The report's tables by name, for folders that hold tunings of one problem."""
    first, *others = studies((folder, *more))
    if others:
        raise InputError(
            f"{first.folders[0].folder} and {others[0].folders[0].folder} differ in target, "
            "parameters or instances, so they have no tables in common"
        )
    return Findings(first).tables
