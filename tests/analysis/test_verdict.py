import re
from dataclasses import replace

import pytest

from cluster_tune.analysis import load
from cluster_tune.analysis.evidence.wording import spelled
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.cli import words
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from tests.analysis.folders import job, scale, tune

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
    assert f": −{100 * (1 - means[0] / means[1]):.0f}" in resumed.study().verdicts[0].sentence


def test_several_answers(campaign):
    assert re.search(
        r": −\d+.*allowing for the choice among \d distinct answers$", campaign.summary.verdict
    )


def test_untested(tmp_path):
    (verdict,) = tune(tmp_path, job(test=0)).study().verdicts
    assert verdict.sentence.endswith("not tested, as the job has no test instances")
    assert ": −" in tune(tmp_path, job()).summary.verdict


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
    """As release 0.1.0 stored it."""
    said(tmp_path, lambda v, i, _: 1 + (v["fast"] == i.startswith("test")))
    replace(load(tmp_path).summary, keep_default=None).write(tmp_path)
    assert load(tmp_path).recommended == {"fast": False}
