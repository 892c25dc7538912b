"""Tunings that can be compared: those of one problem, from one folder or several."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.calibrations import baseline
from cluster_tune.analysis.evidence.front import FrontPoint, front
from cluster_tune.analysis.evidence.held_out import HeldOut, held_out
from cluster_tune.analysis.evidence.verdict import Verdict, judge, remarks
from cluster_tune.analysis.results import Results, load, results_in
from cluster_tune.analysis.statistics.arrays import Floats, Integers, means_by, positions
from cluster_tune.analysis.statistics.comparison import Comparison, compare
from cluster_tune.analysis.statistics.ranks import Scores
from cluster_tune.execution.target import same_content, target_changes
from cluster_tune.job import Job
from cluster_tune.store.summary import Answer, Summary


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
    def by_run(self) -> Scores:
        return Scores(np.isnan(self.costs).astype(float), self.costs)


def pooled_by_instance(members: Sequence[Tested], size: int) -> Scores:
    """For each test instance: the mean over seeds, then over the candidates."""
    each = [[means_by(c.tests.instances, x, size) for x in c.by_run] for c in members]
    instances = np.tile(np.arange(size), len(members))
    return Scores(*(means_by(instances, np.concatenate(x)) for x in zip(*each, strict=True)))


class Study:
    """The tunings of one problem, and how their answers did in the tests."""

    def __init__(self, folders: Sequence[Results]) -> None:
        self.folders, self.job = folders, folders[0].job
        self.tunings = _tunings(folders)
        self.tuners = list(dict.fromkeys(tuning.tuner for tuning in self.tunings))
        self.repeated = len(self.tunings) > len(self.tuners)
        self.tests = {results: held_out(results) for results in folders}
        answers = [tuning.answer for tuning in self.tunings]
        self.choices = len({answer.calibration_id for answer in answers} - {None})
        best = Summary(self.job.name, self.job.maximise, answers).best
        self.best = next((tuning for tuning in self.tunings if tuning.answer is best), None)
        self.default_id = folders[0].columns.identify(self.job.space.default)
        self.baseline = baseline(self.job.space)

    def name(self, tuning: Tuning) -> str:
        return f"{tuning.tuner} {tuning.repetition}" if self.repeated else tuning.tuner

    def owners(self, results: Results, table: pa.Table) -> Integers:
        """The position among `tunings` of each row's owner, or -1."""
        labels = list(results.manifest.budgets)
        tuners, repetitions = positions(table["tuner"], labels), np.asarray(table["repetition"])
        size = max(results.job.repetitions, 1 + repetitions.max(initial=0))
        lookup = np.full((len(labels) + 1, size), -1)
        for i, (_, _, home, answer) in enumerate(self.tunings):
            if home is results:
                lookup[labels.index(answer.tuner), answer.repetition] = i
        return np.asarray(lookup[tuners, repetitions])

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The best answer against the default, then against each calibration that is named."""
        results = self.best.results if self.best else self.folders[0]
        tests, answer = self.tests[results], self.best.answer if self.best else None
        rivals = (None, *(results.job.compare if tests.costs else ()))
        return [judge(results, tests, answer, self.choices, rival) for rival in rivals]

    @cached_property
    def tested_pair(self) -> tuple[HeldOut, str, str] | None:
        """The best answer's tests, its id and the default's, once both have been tested."""
        if self.best is None:
            return None
        tests, own = self.tests[self.best.results], self.best.answer.calibration_id or ""
        return (
            (tests, own, self.default_id) if {own, self.default_id} <= tests.costs.keys() else None
        )

    @cached_property
    def remarks(self) -> list[str]:
        best = self.best
        return remarks(best.results, self.tests[best.results], best.answer) if best else []

    @cached_property
    def front(self) -> list[FrontPoint]:
        best = self.best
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
            if candidate.tuning:
                tuned[candidate.tuning.tuner].append(candidate)
        return [*tuned.items(), *((c.name, [c]) for c in self.candidates if not c.tuning)]

    @cached_property
    def by_instance(self) -> list[Scores]:
        """For each of the groups."""
        return [pooled_by_instance(members, len(self.job.test)) for _, members in self.groups]

    @cached_property
    def against_default(self) -> list[tuple[Tested, Comparison]]:
        """Every other candidate, all in per cent or all as differences."""
        found = self._against_default(per_cent=True)
        mixed = len({c.relative for _, c in found if c.change}) > 1
        return self._against_default(per_cent=False) if mixed else found

    def _against_default(self, per_cent: bool) -> list[tuple[Tested, Comparison]]:
        default = self.default_id
        rules = (self.job.maximise, max(1, self.choices), per_cent)
        return [
            (c, compare(c.costs, c.tests.costs[default], c.tests.instances, *rules))
            for c in self.candidates
            if default in c.tests.costs and (c.tuning or c.name != self.baseline)
        ]

    @cached_property
    def digits(self) -> int:
        """Significant digits that tell the study's costs apart."""
        answers = [tuning.answer for tuning in self.tunings]
        costs = [float(np.nanmean(c.costs)) for c in self.candidates if np.isfinite(c.costs).any()]
        costs = costs or [answer.cost for answer in answers if answer.cost is not None]
        if not costs or not (spread := max(costs) - min(costs)):
            return 4
        return int(np.clip(3 + np.log10(max(map(abs, costs)) / spread), 4, 10))


def studies(folders: Iterable[str | Path]) -> list[Study]:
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
    rules = (ours["job"].keys() | theirs["job"].keys()) - {"seed", "start"}
    files = [("training instance", i.name) for i in one.job.train]
    files += [("test instance", i.name) for i in one.job.test]
    return (
        _names(one.job) == _names(other.job)
        and all(ours["job"].get(rule) == theirs["job"].get(rule) for rule in rules)
        and not target_changes(ours["target"], theirs["target"])
        and all(same_content(ours[kind][name], theirs[kind][name]) for kind, name in files)
    )


def _names(job: Job) -> object:
    """The space, and the instances apart from where their files lie."""
    train, test = ([(i.name, i.extra, i.reference) for i in own] for own in (job.train, job.test))
    return job.space.parameters, job.space.forbidden, sorted(train, key=str), test


def _tunings(folders: Sequence[Results]) -> list[Tuning]:
    """The same tuner under another seed is more repetitions. Other namesakes are told apart."""
    pools: dict[tuple[str, str, int], list[tuple[Results, Answer]]] = defaultdict(list)
    seen: Counter[tuple[str, str, int]] = Counter()
    for results in folders:
        manifest, job = results.manifest, results.job
        for label, budgets in manifest.budgets.items():
            settings = [manifest.fingerprints["tuner"][label], budgets[0][-1], job.starts]
            setting = json.dumps(settings, sort_keys=True)
            answers = [answer for answer in results.summary.answers if answer.tuner == label]
            pools[label, setting, seen[label, setting, job.seed]] += [(results, a) for a in answers]
            seen[label, setting, job.seed] += 1
    labels = Counter(label for label, _, _ in pools)
    short = len({results.folder.name for results in folders}) == len(folders)
    found = []
    for (label, _, _), pool in pools.items():
        for repetition, (results, answer) in enumerate(pool):
            home = pool[0][0].folder
            name = f"{label} ({home.name if short else home})" if labels[label] > 1 else label
            found.append(Tuning(name, repetition, results, answer))
    return found
