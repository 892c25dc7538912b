"""The sentences that say whether tuning helped."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.calibrations import assignments, assumed_defaults, baseline
from cluster_tune.analysis.evidence import goals
from cluster_tune.analysis.evidence.held_out import HeldOut
from cluster_tune.analysis.evidence.wording import finding
from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.comparison import Comparison, compare
from cluster_tune.job import Job
from cluster_tune.space import Space
from cluster_tune.store.summary import Answer

_FEW = 6  # below this, no test that assumes nothing could tell instances from luck
_NAMED = 10  # assumed defaults, or categories


class Verdict(NamedTuple):
    """What the tests say of the best answer against one other calibration."""

    sentence: str  # such as "tuned against default: −31% (95% interval −36 to −25)"
    comparison: Comparison | None = None  # None if there is nothing to compare
    keep_default: bool = False


def judge(
    results: Results, tests: HeldOut, answer: Answer | None, choices: int, rival: str | None = None
) -> Verdict:
    """The best of `choices` answers against the default, or against a named calibration."""
    job = results.job
    other = results.columns.identify(job.compare[rival] if rival else job.space.default)
    lead = f"tuned against {rival or default_in_words(job.space)}: "
    if answer and answer.outputs.get("feasible") is False and not rival:
        lead = "nothing was shown to meet the constraints; " + lead
    if results.summary.nothing_succeeded and answer is None:
        return Verdict(lead + "there is no answer, as no run succeeded")
    if not job.test:
        return Verdict(lead + "not tested, as the job has no test instances")
    if answer is None or answer.calibration_id not in tests.costs or other not in tests.costs:
        return Verdict(lead + "not tested yet")
    own = answer.calibration_id
    if own == other:
        return Verdict(lead + "no difference was shown, as the answer is that same calibration")
    found = compare(tests.costs[own], tests.costs[other], tests.instances, job.maximise, choices)
    notes = [
        *caveats(job, found),
        *[f"allowing for the choice among {choices} distinct answers"] * (choices > 1),
        *["the tests are unfinished"] * (not answer.test_runs),
    ]
    if job.objectives:
        each = goals.by_objective(job, tests, own, other, choices)
        findings = [f"in {name}, {finding(c, name)}" for name, c in each.items()]
        worse = all(comparison.outcome == "worse" for comparison in each.values())
        notes += [f"higher {name} is better" for name, maximise in job.objectives if maximise]
    else:
        findings, worse = [finding(found)], found.outcome == "worse"
    if worse and not goals.meets_constraints(job, goals.goal_means(job, tests, other)):
        worse, notes = False, [*notes, f"but the {rival or 'default'} breaks a constraint"]
    keep = worse and rival is None
    sentence = f"keep the {baseline(job.space)}; " * keep + lead + "; ".join(findings + notes)
    return Verdict(sentence, found, keep)


def caveats(job: Job, found: Comparison) -> Iterator[str]:
    """What a reader of a comparison must also know."""
    if job.maximise and not job.objectives:
        yield "higher is better"
    if found.instances == 1:
        yield "on one test instance only"
    elif 1 < found.instances < _FEW:
        yield f"on only {found.instances} test instances"


def default_in_words(space: Space) -> str:
    """A value that the job does not state may not be the target's own, so it is named."""
    assumed = list(assumed_defaults(space).items())
    values = assignments(dict(assumed[:_NAMED]))
    values += f" and {len(assumed) - _NAMED} more" * (len(assumed) > _NAMED)
    if not assumed:
        return "default"
    if space.states_default:
        return f"default (assuming {values}, where the job states no default)"
    return f"the middle of the ranges (the job states no default; assuming {values})"


def by_category(job: Job, tests: HeldOut, own: str, other: str) -> dict[str, Comparison]:
    """One calibration against another within each category, if there are several."""
    listed = np.array([instance.category or "(none)" for instance in job.test])[tests.instances]
    members = {str(name): listed == name for name in dict.fromkeys(listed)}
    costs, others = tests.costs[own], tests.costs[other]
    return {
        name: compare(costs[chosen], others[chosen], tests.instances[chosen], job.maximise)
        for name, chosen in members.items()
        if len(members) > 1
    }


def remarks(results: Results, tests: HeldOut, own: str, default: str) -> list[str]:
    """What the verdict's one figure would hide: categories, constraints and measurements."""
    job = results.job
    each = by_category(job, tests, own, default) if own != default else {}
    shown = sorted(each, key=lambda name: each[name].outcome != "worse")[:_NAMED]
    rest = len(each) - len(shown)
    return [
        *goals.constraint_sentences(job, tests, own),
        *(f"on {name}: {finding(each[name])}" for name in each if name in shown),
        *[f"the report has the other {rest} categories"] * bool(rest),
        *goals.measurement_sentences(results, tests, own, default),
    ]
