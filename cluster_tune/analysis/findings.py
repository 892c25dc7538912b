"""Everything that the analysis finds about a study."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from cluster_tune.analysis.results import Location
from cluster_tune.analysis.search.activity import Failure, failures
from cluster_tune.analysis.search.importance import Importance, importance
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study, studies
from cluster_tune.analysis.tables import ablation, answers, costs, goals, ranks
from cluster_tune.analysis.tables.table import Cell, Statistic, Table
from cluster_tune.errors import InputError


class Findings:
    """The figures behind a report, each worked out once for its tables and its charts."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.training = Training(study)
        self.importance: Importance | None = importance(study, self.training)
        # CLOIS's insertions: by tuner, parameter and value, summed over repetitions.
        self.tabu: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for tuning in study.tunings:
            for name, counts in tuning.answer.outputs.get("tabu", {}).items():
                self.tabu[tuning.tuner][name].update(counts)
        found = [failures(results) for results in study.folders]
        self.failed = sum(count for count, _ in found)
        kinds = chain.from_iterable(kinds for _, kinds in found)
        self.failures: list[Failure] = sorted(kinds, key=lambda kind: -kind.runs)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """By name. Those without rows are left out."""
        study = self.study
        every = chain(
            answers.answer(study),
            answers.calibrations(study),
            answers.times(study),
            answers.seconds(study),
            answers.domains(study),
            ablation.tables(study.job, study.ablation),
            goals.tables(study),
            costs.categories(study),
            costs.against_default(study),
            costs.repetitions(study),
            costs.means(study),
            ranks.by_instance(study),
            ranks.by_run(study),
            ranks.by_repetition(study),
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
            [tuner, name, value, count]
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


def tables(folder: Location, *more: Location) -> dict[str, Table]:
    """The report's tables by name, for folders that hold tunings of one problem."""
    first, *others = studies((folder, *more))
    if others:
        raise InputError(
            f"{first.folders[0].folder} and {others[0].folders[0].folder} differ in target, "
            "parameters or instances, so they have no tables in common"
        )
    return Findings(first).tables
