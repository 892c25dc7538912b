import html
import random
import re
from dataclasses import replace

import pytest

import cluster_tune
from cluster_tune.analysis import load
from cluster_tune.analysis.evidence.verdict import judge
from cluster_tune.analysis.evidence.wording import spelled
from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.page import page
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.analysis.study import studies
from cluster_tune.cli import words
from cluster_tune.job import Instance
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from tests.analysis.folders import job, scale, simulated, timed_target, tune

SWITCH = Space([Parameter("fast", "boolean", default=False)])


def said(folder, cost, **changes):
    return tune(folder, job(**{"space": SWITCH, "budget": 20} | changes), cost).summary.verdict


def halving(values, instance, rng):
    return scale(instance) * (1 if values["fast"] else 2)


def test_better(tmp_path):
    assert said(tmp_path, halving) == "tuned against default: −50% (95% interval −50 to −50)"


def test_worse_on_unseen_instances(tmp_path):
    found = said(tmp_path, lambda v, i, _: 1 + (v["fast"] == i.startswith("test")))
    assert found == (
        "keep the default; tuned against default: worse, +100% (95% interval +100 to +100)"
    )
    results = load(tmp_path)
    assert (results.best, results.recommended) == ({"fast": True}, {"fast": False})
    assert next(words.outcome(results)).startswith("Keep the default")


def test_an_assumed_default_is_named(tmp_path):
    space = Space([*SWITCH.parameters, Parameter("bump", "boolean")])
    found = said(tmp_path, halving, space=space)
    assert found.startswith("tuned against default (assuming bump=false, where the job states no")
    assert load(tmp_path).recommended["fast"]


def test_time_outs_alone_give_no_answer(tmp_path):
    """A set cost for failures must not make one of them the best."""
    made = job(budget=20, target={"failure_cost": 50})
    results = tune(tmp_path, made, lambda *_: Result(None, "timeout"))
    assert results.summary.nothing_succeeded
    assert results.best is results.recommended is None
    assert "none of its 20 runs succeeded" in next(words.outcome(results))


def test_maximising(tmp_path):
    found = said(tmp_path, lambda v, *_: 4 + v["fast"], target={"maximise": True})
    assert found == "tuned against default: +25% (95% interval +25 to +25); higher is better"


def test_negative_costs(tmp_path):
    found = said(tmp_path, lambda v, *_: -4 - v["fast"])
    assert found == "tuned against default: −1.0 in mean cost (95% interval −1.0 to −1.0)"


def test_the_answer_is_the_default(tmp_path):
    assert "no difference was shown, as the answer is" in said(tmp_path, lambda v, *_: v["fast"])


def test_no_stated_default(tmp_path):
    found = said(tmp_path, halving, space=Space([Parameter("fast", "boolean")]))
    assert found.startswith(
        "tuned against the middle of the ranges (the job states no default; assuming fast=false): −"
    )


def test_one_instance_and_one_run(tmp_path):
    found = said(tmp_path / "a", halving, test=1, test_seeds=30)
    assert found.endswith("−50% (95% interval −50 to −50); on one test instance only")
    found = said(tmp_path / "b", halving, test=1, test_seeds=1)
    assert "no difference was shown, −50% (too few runs for an interval)" in found


def test_failures(tmp_path):
    def cost(values, instance, rng):
        return "crash" if values["fast"] and instance == "test3" else halving(values, instance, rng)

    assert "no difference was shown, as 2 against 0 of 16 runs failed" in said(tmp_path / "a", cost)
    # (2 × 1111 − 1000 + 5000) / (4 × 1111) − 1
    assert "+40%" in said(tmp_path / "b", cost, target={"failure_cost": 5000})


def test_a_rejected_run_is_worse_than_any_penalty(tmp_path):
    def cost(values, instance, rng):
        rejected = values["fast"] and instance == "test3"
        return Result(None, "rejected") if rejected else halving(values, instance, rng)

    found = said(tmp_path, cost, target={"failure_cost": 1})
    assert "no difference was shown, as 2 against 0 of 16 runs failed" in found


def test_a_default_that_always_fails(tmp_path):
    found = said(tmp_path, lambda v, *_: 1 if v["fast"] else "crash")
    assert found == "tuned against default: better, as 0 against 16 of 16 runs failed"


def test_earlier_answers_and_removed_instances_are_left_out(tmp_path):
    first = tune(tmp_path / "a", job(budget=6, test=10))
    final = job(budget=200, test=8)
    resumed = tune(tmp_path / "a", final)
    assert resumed.best != first.best
    rows = resumed.tests.to_pylist()
    means = [
        sum(r["cost"] for r in rows if r["calibration_id"] == key and int(r["instance"][4:]) < 8)
        for key in (
            resumed.summary.best.calibration_id,
            resumed.columns.identify(final.space.default),
        )
    ]
    assert f": −{100 * (1 - means[0] / means[1]):.0f}" in resumed.summary.verdict
    assert "among 2 distinct answers, earlier ones included" in resumed.summary.verdict


def test_several_answers(campaign):
    assert re.search(
        r": −\d+.*allowing for the choice among \d distinct answers$", campaign.summary.verdict
    )


def noisy(values, instance, rng):
    return halving(values, instance, rng) * rng.lognormvariate(0, 0.1)


def test_without_test_instances(tmp_path):
    results = tune(tmp_path, job(budget=400, train=8, test=0))
    assert re.search(
        r": −\d+%.*on 20 runs with fresh seeds on the training", results.summary.verdict
    )
    tested, trained = (
        set(table["seed"].to_pylist()) for table in (results.tests, results.evaluations)
    )
    assert (len(results.tests), tested & trained) == (40, set())


def test_seeds_that_change_nothing_are_no_test(tmp_path):
    assert "not tested, as the seeds change nothing" in said(tmp_path / "a", halving, test=0)
    found = said(tmp_path / "b", halving, test=0, target={"deterministic": True})
    assert found.endswith("the job has no test instances, and its target no fresh seeds")
    assert not len(load(tmp_path / "b").tests)


@pytest.mark.parametrize(("changes", "options"), [({"test_seeds": 0}, {}), ({}, {"test": False})])
def test_no_test_on_request(tmp_path, changes, options):
    made = job(space=SWITCH, budget=20, **changes)
    results = tune(tmp_path, made, noisy, **options)
    assert (results.summary.complete, results.summary.verdict, len(results.tests)) == (
        True,
        None,
        0,
    )
    assert any("not tested" in line for line in words.outcome(results))
    with simulated(made, noisy):
        assert ": −" in cluster_tune.test(tmp_path).summary.verdict


def test_a_later_run_without_a_test_does_not_forget_the_verdict(tmp_path):
    made, cost = job(space=SWITCH, budget=20), lambda v, i, _: 1 + (v["fast"] == ("test" in i))
    tune(tmp_path, made, cost)
    assert tune(tmp_path, made, cost, test=False).recommended == {"fast": False}


def test_test_instances_that_were_trained_on(tmp_path):
    for name, content in {"a": "1", "b": "2", "copy": "2", "new": "3"}.items():
        (tmp_path / name).write_text(content)
    a, b, copy, new = (Instance(n, n, file=str(tmp_path / n)) for n in ("a", "b", "copy", "new"))
    made = replace(job(space=SWITCH, budget=20), train=(a, b), test=(a, copy, new))
    verdict = tune(tmp_path / "out", made, lambda v, *_: 2 - v["fast"]).summary.verdict
    assert "2 of the 3 test instances (a, copy) also served for training" in verdict


def test_folders_with_one_answer_are_judged_on_all_their_runs(tmp_path):
    """The test of one of them is lucky."""
    for seed in range(1, 5):
        ratio = 0.8 if seed == 4 else 1.1
        cost = lambda v, i, _, r=ratio: (r if "test" in i else 0.5) if v["fast"] else 1  # noqa: E731
        tune(tmp_path / str(seed), job(space=SWITCH, budget=20, seed=seed), cost)
    assert ": −20%" in load(tmp_path / "4").summary.verdict
    assert "+2.5%" in judge(*studies([tmp_path])).sentence


def test_a_campaign_leads_with_the_mean_of_its_repetitions(campaign):
    figures = re.findall(r"−([\d.]+)% \(", campaign.summary.verdict)
    assert "on average over 2 repetitions; the best of them" in campaign.summary.verdict
    assert float(figures[0]) <= float(figures[1])


def test_each_instance_counts_alike_on_request(tmp_path):
    def cost(values, instance, rng):
        large = instance == "test0"
        return 1000**large * ((1.2 if large else 0.5) if values["fast"] else 1)

    assert re.search(r"[:,] \+19", said(tmp_path / "a", cost, test=20))
    found = said(tmp_path / "b", cost, test=20, aggregate="relative")
    assert re.fullmatch(r"tuned against default: −48%.*; each instance counts alike", found)


@pytest.mark.parametrize(
    ("wrong", "recommended"),
    [({True}, {"fast": False}), ({False}, {"fast": True}), ({True, False}, None)],
)
def test_a_wrong_result_is_never_recommended(tmp_path, wrong, recommended):
    def cost(values, instance, rng):
        if instance == "test5" and values["fast"] in wrong:
            return Result(None, "wrong")
        # Where the default alone is wrong, the test speaks for it otherwise.
        return 1 + (values["fast"] == (wrong == {False} and "test" in instance))

    results = tune(tmp_path, job(space=SWITCH, budget=20), cost)
    assert results.recommended == recommended
    lines = list(words.outcome(results))
    assert any("gave a wrong result, and cannot be recommended" in line for line in lines)
    assert all(run.command in "".join(lines) for run in results.summary.wrong.values())


@pytest.mark.parametrize("seed", range(25))
def test_the_commands_python_and_the_report_never_disagree(tmp_path, seed):
    """Over random test runs with failures and time-outs."""
    draw = random.Random(seed).choice
    factor, spread = draw([0.5, 1, 1, 2.5]), draw([0.01, 0.5])
    rates = {fast: (draw([0, 0, 0.05, 0.5]), draw([0, 0, 0.05, 0.5])) for fast in (False, True)}

    def cost(values, instance, rng):
        fast = values["fast"]
        if "train" in instance:
            return 2 - fast
        for status, rate in zip(("crashed", "timeout"), rates[fast], strict=True):
            if rng.random() < rate:
                return Result(None, status)
        return scale(instance) * factor**fast * rng.lognormvariate(0, spread)

    target = {"failure_cost": draw([None, 1e5])}
    results = tune(
        tmp_path, job(space=SWITCH, budget=12, test=draw([2, 8, 15]), target=target), cost
    )
    verdict, kept = results.summary.verdict, results.recommended == {"fast": False}
    shown = page([(Findings(results.study()), {})])
    assert verdict in html.unescape(shown)
    assert kept == verdict.startswith("keep the default") == ("Keep the default" in shown)
    assert kept == next(words.outcome(results)).startswith("Keep the default")
    assert kept or ": worse" not in verdict
    assert not (kept and "calibration is better" in shown)
    runs = results.tests.to_pylist()
    own, other = (sum(r["status"] != "ok" for r in runs if r["params_fast"] == f) for f in (1, 0))
    assert f"{own} against {other} of" in verdict or not own + other
    assert kept or not (own - other >= 8 or (factor > 2 and spread < 0.1 and not other))


def test_time_outs_that_the_interval_cannot_show(tmp_path):
    def cost(values, instance, rng):
        late = values["fast"] and instance in ("test0", "test1")
        return Result(1e9 if late else 2 - values["fast"])

    made = replace(job(space=SWITCH, budget=20, test=10, test_seeds=3), target=timed_target(10))
    results = tune(tmp_path, made, cost)
    assert "worse, as 6 against 0 of 30 runs timed out; with PAR10, +" in results.summary.verdict
    assert results.recommended == {"fast": False}


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((-31.2, -36.4, -25.1), "−31 −36 −25"),
        ((-3.14, -6.2, -0.004), "−3.1 −6.2 −0.004"),
        ((-99.2, -99.96, -90), "−99 −99.96 −90"),
        ((0, 0, 0), "0 0 0"),
        ((2e-12, 1e-12, 3e-12), "+2.00e−12 +1.00e−12 +3.00e−12"),
    ],
)
def test_rounding_hides_nothing(interval, expected):
    assert spelled(Interval(*interval)) == expected.split()


def test_a_loss_on_one_category_is_seen(tmp_path):
    def cost(values, instance, rng):
        return 10 if not values["fast"] else 12 if int(instance[-1]) % 2 else 2

    summary = tune(tmp_path, job(space=SWITCH, budget=20, test=16), cost).summary
    assert [remark.split(" (")[0] for remark in summary.remarks] == [
        "on c0: −80%",
        "on c1: worse, +20%",
    ]


def test_a_verdict_stored_without_its_advice(tmp_path):
    """As release 0.1.0 stored it, and 0.2.0 by other rules."""
    said(tmp_path, lambda v, i, _: 1 + (v["fast"] == i.startswith("test")))
    replace(load(tmp_path).summary, keep_default=None, judged=False).write(tmp_path)
    assert load(tmp_path).recommended == {"fast": False}
