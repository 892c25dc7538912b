"""Tunings that can be compared: those of one problem, from one folder or several."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.calibrations import baseline
from cluster_tune.analysis.evidence.goals import FrontPoint, front
from cluster_tune.analysis.evidence.held_out import HeldOut, held_out, tested_on
from cluster_tune.analysis.results import Location, Results, load, results_in
from cluster_tune.analysis.statistics.arrays import Floats, Scores, mean, numbered
from cluster_tune.analysis.statistics.comparison import Comparison, in_one_unit
from cluster_tune.identity.contents import same_content
from cluster_tune.identity.target import target_changes
from cluster_tune.job import Job
from cluster_tune.store.summary import Answer, best_of

_WHO = ["tuner", "repetition"]


class Tuning(NamedTuple):
    """One repetition of one tuner, named and numbered across the study's folders."""

    tuner: str
    repetition: int
    results: Results
    answer: Answer


@dataclass(frozen=True)
class Tested:
    """A tested calibration: an answer, the default, or one that the job names."""

    name: str
    tuning: Tuning | None
    results: Results
    tests: HeldOut
    key: str  # its calibration_id

    @property
    def costs(self) -> Floats:
        return self.tests.costs[self.key]

    @property
    def tuner(self) -> str | None:
        return self.tuning.tuner if self.tuning else None

    @property
    def mean(self) -> float | None:
        return mean(self.costs)

    @property
    def by_run(self) -> Scores:
        return Scores(np.isnan(self.costs).astype(float), self.costs)


def pooled_by_instance(members: Sequence[Tested], size: int) -> Scores:
    """For each test instance: the mean over seeds, then over the candidates."""
    each = Scores.joined(c.by_run.by(c.tests.instances, size) for c in members)
    return each.by(np.tile(np.arange(size), len(members)))


class Study:
    """The tunings of one problem, and how their answers did in the tests."""

    def __init__(self, folders: Sequence[Results]) -> None:
        self.folders, self.job = folders, folders[0].job
        self.tunings = _tunings(folders)
        self.tuners = list(dict.fromkeys(tuning.tuner for tuning in self.tunings))
        self.repeated = len(self.tunings) > len(self.tuners)
        self.tests = {results: held_out(results) for results in folders}
        answers = [answer for results in folders for answer in results.summary.answers]
        self.instances = tested_on(self.job)
        self.answers = {answer.calibration_id for answer in answers} - {None}
        self.wrong = {key: line for r in folders for key, line in r.summary.wrong.items()}
        best = best_of(answers, self.job.maximise, self.wrong)
        self.best = next((tuning for tuning in self.tunings if tuning.answer is best), None)
        self.default_id = folders[0].columns.identify(self.job.space.default)
        self.baseline = baseline(self.job.space)

    def name(self, tuning: Tuning) -> str:
        return f"{tuning.tuner} {tuning.repetition}" if self.repeated else tuning.tuner

    def rows(self, table: str, *columns: str) -> list[pa.Table]:
        """For each of `tunings`: its rows of `evaluations` or `events`, numbered as `row`."""
        whole, own = {}, {}
        for results in self.folders:
            whole[results] = found = numbered(results.read(table, *_WHO, *columns))
            groups = found.group_by(_WHO, use_threads=False).aggregate([("row", "list")])
            for *who, rows in zip(*(groups[name] for name in (*_WHO, "row_list")), strict=True):
                own[results, *(cell.as_py() for cell in who)] = found.take(rows.values)
        return [own.get((r, a.tuner, a.repetition), whole[r][:0]) for *_, r, a in self.tunings]

    @cached_property
    def choices(self) -> int:
        """How many answers the user could have picked by their tests, now or at an earlier look.

        A tuning that `--from` names may have been tested on the same instances, so it counts too,
        unless its answers are ours. Without any answer, the choice is among the named ones.
        """
        if self.best is None:
            return max(1, len({c for r in self.folders for c in r.job.compare.values()}))
        tested = self.answers.union(*map(_answers_ever_tested, self.folders))
        ours = [tuning.answer.calibration for tuning in self.tunings]
        origins = (origin for r in self.folders for origin in r.manifest.origins)
        others = {o.folder for o in origins if any(answer not in ours for answer in o.answers)}
        return max(1, len(tested) + len(others) * bool(self.job.test))

    def _pooled(self, candidate: Tested) -> Tested:
        """With every folder's runs of that calibration, so that its luckiest cannot be picked."""
        keys = (candidate.key, self.default_id)
        parts = [tests for tests in self.tests.values() if tests.runs.keys() >= {*keys}]
        return replace(candidate, tests=HeldOut.joined(parts, keys)) if parts[1:] else candidate

    @cached_property
    def tested_pair(self) -> tuple[Tested, Tested] | None:
        """The best answer and the default on the same runs, once both have been tested."""
        own = next((c for c in self.candidates if c.tuning and c.tuning is self.best), None)
        if own is None or self.default_id not in own.tests.costs:
            return None
        own = self._pooled(own)
        return own, replace(own, name=self.baseline, tuning=None, key=self.default_id)

    @property
    def changed_pair(self) -> tuple[Tested, Tested] | None:
        """`tested_pair`, unless the answer is the default."""
        pair = self.tested_pair
        return pair if pair and pair[0].key != self.default_id else None

    @cached_property
    def front(self) -> list[FrontPoint]:
        """The best tuning's front, and then the default. Empty if there is no front."""
        best = self.best if self.job.objectives else None
        return front(best.results, self.tests[best.results], best.answer) if best else []

    @property
    def ablation(self) -> Ablation | None:
        return self.best.results.ablation if self.best else None

    @cached_property
    def candidates(self) -> list[Tested]:
        """The answers, then the default and the named calibrations. Only those with test runs."""
        listed: list[tuple[str, Tuning | None, Results, str]] = [
            (self.name(t), t, t.results, t.answer.calibration_id or "") for t in self.tunings
        ]
        fixed: dict[tuple[str, str], Results] = {}
        for results in self.folders:
            named = [(self.baseline, self.job.space.default), *results.job.compare.items()]
            for name, calibration in named:
                if (key := results.columns.identify(calibration)) in self.tests[results].costs:
                    fixed.setdefault((name, key), results)
        listed += [(name, None, results, key) for (name, key), results in fixed.items()]
        return [
            Tested(name, tuning, results, tests, key)
            for name, tuning, results, key in listed
            if key in (tests := self.tests[results]).costs
        ]

    @cached_property
    def groups(self) -> list[tuple[str, list[Tested]]]:
        """The candidates by tuner. The others stand alone."""
        tuned: dict[str, list[Tested]] = defaultdict(list)
        for candidate in self.candidates:
            if candidate.tuner:
                tuned[candidate.tuner].append(candidate)
        return [*tuned.items(), *((c.name, [c]) for c in self.candidates if not c.tuning)]

    @cached_property
    def leaders(self) -> list[Tested]:
        """Each tuner's best answer by test cost, then the default and the named calibrations."""

        def leader(members: list[Tested]) -> Tested:
            answers = (c.tuning.answer for c in members if c.tuning)
            best = best_of(answers, self.job.maximise, self.wrong)
            return next(c for c in members if c.tuning is None or c.tuning.answer is best)

        return [leader(members) for _, members in self.groups]

    @cached_property
    def by_instance(self) -> list[Scores]:
        """For each of the groups."""
        return [pooled_by_instance(members, len(self.instances)) for _, members in self.groups]

    @cached_property
    def against_default(self) -> list[tuple[Tested, Comparison]]:
        """Every other candidate that shares test runs with the default."""
        default = self.default_id
        others = [
            self._pooled(c)
            for c in self.candidates
            if default in c.tests.costs and (c.tuning or c.name != self.baseline)
        ]
        pending = [partial(c.tests.compare, c.key, default, self.choices) for c in others]
        return list(zip(others, in_one_unit(pending), strict=True))

    @cached_property
    def digits(self) -> int:
        """Significant digits that tell the study's costs apart."""
        tested = [c.mean for c in self.candidates if c.mean is not None]
        costs = tested or [t.answer.cost for t in self.tunings if t.answer.cost is not None]
        if not costs or not (spread := max(costs) - min(costs)):
            return 4
        return int(np.clip(3 + np.log10(max(map(abs, costs)) / spread), 4, 10))


def _answers_ever_tested(results: Results) -> set[str]:
    """Their calibration_ids, with those of the answers that later ones have replaced."""
    table = results.read("tests", "candidate", "repetition", "calibration_id")
    labels = pa.array(list(results.manifest.stages), pa.string())
    answers = table.filter(pc.field("candidate").isin(labels) & pc.field("repetition").is_valid())
    return set(answers["calibration_id"].unique().to_pylist())


def studies(folders: Iterable[Location]) -> list[Study]:
    """Folders go together if they differ only in tuners, budget and seed."""
    every = (load(home) for folder in folders for home in results_in(folder) or [Path(folder)])
    unique = {results.folder.resolve(): results for results in every}
    groups: list[list[Results]] = []
    for results in unique.values():
        if group := next((g for g in groups if _same_problem(g[0], results)), None):
            group.append(results)
        else:
            groups.append([results])
    return [Study(group) for group in groups]


def _same_problem(one: Results, other: Results) -> bool:
    ours, theirs = one.manifest.fingerprints, other.manifest.fingerprints
    rules = ("maximise", "deterministic", "failure_cost", "failure_formula")
    files = [("training instance", i.name) for i in one.job.train]
    files += [("test instance", i.name) for i in one.job.test]
    return (
        _names(one.job) == _names(other.job)
        and one.job.aggregate == other.job.aggregate
        and all(getattr(one.job.target, r) == getattr(other.job.target, r) for r in rules)
        and not target_changes(ours["target"], theirs["target"])
        and all(same_content(ours[kind][name], theirs[kind][name]) for kind, name in files)
    )


def _names(job: Job) -> object:
    """The space, and the instances apart from where their files lie."""
    train, test = ([(i.name, i.extra, i.reference) for i in own] for own in (job.train, job.test))
    return job.space.parameters, job.space.forbidden, sorted(train, key=str), test


def _tunings(folders: Sequence[Results]) -> list[Tuning]:
    """The same tuner under another seed is more repetitions. Other namesakes are told apart."""
    alike: dict[tuple[str, str, int], list[tuple[Results, Answer]]] = defaultdict(list)
    seen: Counter[tuple[str, str, int]] = Counter()
    for results in folders:
        manifest, job = results.manifest, results.job
        for label, stages in manifest.stages.items():
            settings = [manifest.fingerprints["tuner"][label], stages[0][-1].budget, job.starts]
            setting = json.dumps(settings, sort_keys=True)
            answers = [answer for answer in results.summary.answers if answer.tuner == label]
            alike[label, setting, seen[label, setting, job.seed]] += [(results, a) for a in answers]
            seen[label, setting, job.seed] += 1
    labels = Counter(label for label, _, _ in alike)
    short = len({results.folder.name for results in folders}) == len(folders)
    found = []
    for (label, _, _), members in alike.items():
        for repetition, (results, answer) in enumerate(members):
            home = members[0][0].folder
            name = f"{label} ({home.name if short else home})" if labels[label] > 1 else label
            found.append(Tuning(name, repetition, results, answer))
    return found
