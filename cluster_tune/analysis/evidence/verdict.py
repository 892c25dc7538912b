"""The sentences that say whether tuning helped, and the one rule for what to use."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc

from cluster_tune.analysis.calibrations import assumed_defaults
from cluster_tune.analysis.evidence import goals
from cluster_tune.analysis.evidence.held_out import HeldOut, tested_on
from cluster_tune.analysis.evidence.wording import caveats, finding
from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import means_by
from cluster_tune.analysis.statistics.comparison import Comparison, compare
from cluster_tune.analysis.study import Study, Tested
from cluster_tune.errors import some
from cluster_tune.job import Job
from cluster_tune.space import Space, text
from cluster_tune.store.summary import Summary

_NAMED = 10  # assumed defaults, or categories
_NOT_YET = "not tested yet"

Outcome = Literal["better", "worse", "not shown", "untested"]


class Verdict(NamedTuple):
    """What the tests say of the best answer against the default."""

    sentence: str  # such as "tuned against default: −31% (95% interval −36 to −25)"
    outcome: Outcome = "untested"
    keep_default: bool = False
    broken: bool = False  # the answer breaks a constraint on the test


def judge(study: Study) -> Verdict:
    job, best = study.job, study.best
    lead = f"tuned against {default_in_words(job.space)}: "
    if best is None:
        failed = any(results.summary.nothing_succeeded for results in study.folders)
        return Verdict(lead + ("there is no answer" + ", as no run succeeded" * failed))
    if best.answer.outputs.get("feasible") is False:
        lead = "nothing was shown to meet the constraints; " + lead
    own, default = best.answer.calibration_id or "", study.default_id
    tests = study.tested_pair[0].tests if study.tested_pair else None
    broken = tests is not None and not goals.within_limits(tests, own)
    if own == default:
        same = "no difference was shown, as the answer is that same calibration"
        return Verdict(lead + same, "not shown", broken=broken)
    outcome: Outcome = "untested"
    if study.tested_pair and tests:
        findings, outcome, against = _findings(tests, own, default, study.choices)
        if not job.test and job.has_instances and _ignores_seeds(study.tested_pair[0]):
            outcome = "worse" if outcome == "worse" else "untested"
            findings.insert(0, "not tested, as the seeds change nothing and its own runs chose it")
            findings[1] = f"in those, {findings[1]}"
        findings = [*_on_average(study, findings), *_allowances(study, best.results)]
        findings += ["the tests are unfinished"] * (not best.answer.test_runs)
    else:
        findings, against = [_untested(job)], None
    if broken:
        against = "the answer breaks a constraint"
    if own in study.wrong:
        against = "the answer gave a wrong result"
    if default in study.wrong:
        unfit = "gave a wrong result"
    else:
        unfit = "breaks a constraint" * bool(tests and not goals.within_limits(tests, default))
    findings += [f"but the {study.baseline} {unfit}"] * bool(against and unfit)
    keep = bool(against and not unfit)
    why = f", as {against}" * (against != "worse")
    sentence = f"keep the {study.baseline}{why}; " * keep + lead + "; ".join(findings)
    return Verdict(sentence, outcome, keep, broken)


def _untested(job: Job) -> str:
    if job.target.deterministic and not job.test:
        return "not tested, as the job has no test instances, and its target no fresh seeds"
    return _NOT_YET


def _findings(
    tests: HeldOut, own: str, other: str, choices: int
) -> tuple[list[str], Outcome, str | None]:
    """The clauses of a comparison, its outcome, and anything in it that speaks against `own`."""
    job, found = tests.job, tests.compare(own, other, choices)
    each = goals.by_objective(tests, own, other, choices) if job.objectives else {"cost": found}
    clauses = [
        f"in {name}, " * bool(job.objectives) + finding(comparison, job, name)
        for name, comparison in each.items()
    ]
    clauses += caveats(job, found)
    clauses += [f"higher {name} is better" for name, maximise in job.objectives if maximise]
    if found.by_failures and found.worse > 0 and job.objectives:
        return [finding(found, job), *clauses], "worse", "worse"
    if all(comparison.worse > 0 for comparison in each.values()):
        return clauses, "worse", "worse"
    if all(comparison.worse > 0 or comparison.grave for comparison in each.values()):
        return clauses, "not shown", "the answer did worse, if not beyond doubt"
    return clauses, "better" if all(c.worse < 0 for c in each.values()) else "not shown", None


def _on_average(study: Study, findings: list[str]) -> list[str]:
    """The best of a tuner's repetitions is also its luckiest, so their mean comes first."""
    job, default = study.job, study.default_id
    own = [c for c in study.candidates if study.best and c.tuner == study.best.tuner]
    own = [c for c in own if default in c.tests.costs]
    if len({c.key for c in own}) < 2 or job.objectives:
        return findings
    _, first, pair = np.unique(np.concatenate([c.tests.pairs for c in own]), True, True)
    costs = means_by(pair, np.concatenate([c.costs for c in own]))
    others = means_by(pair, np.concatenate([c.tests.costs[default] for c in own]))
    instances, alike = np.concatenate([c.tests.instances for c in own]), job.aggregate == "relative"
    found = compare(costs, others, instances[first], job.maximise, len(study.tuners), alike=alike)
    mean = f"{finding(found, job, typical=False)} on average over {len(own)} repetitions"
    return [mean, f"the best of them, which luck flatters: {findings[0]}", *findings[1:]]


def _allowances(study: Study, results: Results) -> Iterator[str]:
    """What may flatter the answer."""
    if study.choices > 1:
        earlier = ", earlier ones included" * (study.choices > len(study.answers))
        yield f"allowing for the choice among {study.choices} distinct answers{earlier}"
    if seen := trained_on(results, results.job):
        which = f"{len(seen)} of the {len(study.job.test)} test instances ({some(seen)})"
        yield f"{which} also served for training, which flatters the answer"


def trained_on(results: Results, job: Job) -> list[str]:
    """A job's test instances that a folder's tuning has used, by name, path or content."""
    prints = results.manifest.fingerprints
    used = prints.get("former training instance", {}) | prints["training instance"]
    names = {*used, *results.read("inherited", "instance_name")[0].unique().to_pylist()}
    files = {instance.file for instance in results.job.train} - {None}
    contents = {facts["content"] for facts in used.values()} - {None}
    copies = {n for n, facts in prints["test instance"].items() if facts["content"] in contents}
    return [i.name for i in job.test if i.name in names or i.name in copies or i.file in files]


def _ignores_seeds(own: Tested) -> bool:
    """Whether a calibration has one cost on each instance, in training and in the test."""
    if own.tests.job.target.deterministic:
        return True
    columns = ("instance_name", "cost", "calibration_id", "status")
    runs = own.results.read("evaluations", *columns, current=True)
    runs = runs.filter((pc.field("calibration_id") == own.key) & (pc.field("status") == "ok"))
    rows = [*runs.to_pylist(), *own.tests.runs[own.key].to_pylist()]
    costs = {(row["instance_name"], row["cost"]) for row in rows}
    return len(costs) == len({name for name, _ in costs}) < len(rows)


def default_in_words(space: Space) -> str:
    """A value that the job does not state may not be the target's own, so it is named."""
    values = some((f"{n}={text(v)}" for n, v in assumed_defaults(space).items()), _NAMED, " ")
    if not values:
        return "default"
    if space.states_default:
        return f"default (assuming {values}, where the job states no default)"
    return f"the middle of the ranges (the job states no default; assuming {values})"


def by_category(tests: HeldOut, own: str, other: str, choices: int) -> dict[str, Comparison]:
    """One calibration against another within each category, if there are several."""
    listed = np.array([i.category or "(none)" for i in tested_on(tests.job)])[tests.instances]
    names = list(dict.fromkeys(listed.tolist()))
    return {n: tests.compare(own, other, choices, listed == n) for n in names if len(names) > 1}


def remarks(study: Study) -> Iterator[str]:
    """What the verdict's one figure would hide: categories, constraints and measurements."""
    if study.tested_pair is None:
        return
    own, default = study.tested_pair
    yield from goals.constraint_sentences(own.tests, own.key)
    each = by_category(own.tests, own.key, default.key, study.choices) if study.changed_pair else {}
    shown = sorted(each, key=lambda name: each[name].outcome != "worse")[:_NAMED]
    yield from (f"on {n}: {finding(each[n], study.job, typical=False)}" for n in each if n in shown)
    if rest := len(each) - len(shown):
        yield f"the report has the other {rest} categories"
    yield from goals.measurement_sentences(own.tests, own.key, default.key)


def comparisons(study: Study) -> Iterator[str]:
    """The best answer against each named calibration; without an answer, each against default."""
    best, default, choices = study.best, study.default_id, study.choices
    results = best.results if best else study.folders[0]
    tests, named = study.tests[results], results.job.compare
    for name, key in zip(named, map(results.columns.identify, named.values()), strict=True):
        own, other = (best.answer.calibration_id or "", key) if best else (key, default)
        if own == other:
            clauses = ["it is that same calibration"]
        elif {own, other} <= tests.costs.keys():
            clauses = _findings(tests, own, other, choices)[0]
            clauses += [f"allowing for the choice among {choices}"] * (choices > 1)
            clauses += goals.constraint_sentences(tests, key) if not best else ()
        else:
            continue
        lead = (
            f"tuned against {name}"
            if best
            else f"{name} against {default_in_words(study.job.space)}"
        )
        yield f"{lead}: {'; '.join(clauses)}"


def record_verdict(summary: Summary, study: Study) -> None:
    """Add to a folder's summary what its tests show."""
    verdict = judge(study)
    to_come = verdict.sentence.endswith(_NOT_YET) and not verdict.keep_default
    summary.verdict = verdict.sentence if study.best and not to_come else None
    summary.keep_default, summary.broken = verdict.keep_default, verdict.broken
    summary.comparisons, summary.remarks = list(comparisons(study)), list(remarks(study))
    summary.judged = True
