"""The convergence figure's estimates, and capped runs in the statistics."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest

from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.search.convergence import in_training, on_tests
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study
from cluster_tune.job import Budget
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.protocol import Tuner
from cluster_tune.tuning import api
from tests.analysis.folders import job, scale, simulated, timed_target, tune

SPACE = Space([Parameter("x", "integer", low=1, high=999, default=100)])
MEAN_SCALE = 1111 / 4


@dataclass(frozen=True)
class Scripted(Tuner):
    """Runs x = 100, 99, … in turn, and names each its best. Every tenth gets twelve runs."""

    def start(self, problem, rng):
        return problem, 100

    def step(self, state, evaluate, rng):
        problem, x = state
        pairs = problem.pairs(1 if x % 10 else 12, rng)
        evaluate([Run((x,), *pair) for pair in pairs])
        evaluate.best((x,))
        if problem.capping:  # a slow rival, stopped long before the time that the best takes
            evaluate([Run((900 + x % 50,), i, seed, scale(i) * 30e-5) for i, seed in pairs])
        return problem, x - 1


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TUNERS, "scripted", f"{__name__}:Scripted")


def noisy(values, instance, rng):
    return scale(instance) * values["x"] * math.exp(rng.gauss(-0.08, 0.4))


def curves(results):
    study = Study([results])
    return in_training(study, Training(study))


def test_only_enough_runs_give_an_estimate_and_its_interval_holds(tmp_path):
    held = []
    for seed in range(4):
        made = job(["scripted"], 180, SPACE, test=0, seed=seed)
        (curve,), _ = curves(tune(tmp_path / str(seed), made, noisy))
        xs = 100 - np.arange(len(curve.costs))
        assert (~np.isnan(curve.costs[:, 0]) == (xs % 10 == 0)).all()
        _, low, high = curve.costs[xs % 10 == 0].T
        held += [*((low < xs[::10] * MEAN_SCALE) & (xs[::10] * MEAN_SCALE < high))]
        assert (high < 5 * low).all()
    assert np.mean(held) > 0.85


def test_earlier_answers_are_measured_on_the_test_instances(tmp_path):
    def exact(values, instance, rng):
        return scale(instance) * values["x"]

    made = job(["scripted"], 100, SPACE)
    verdict = tune(tmp_path, made, exact).summary.verdict
    with simulated(made, exact):
        results = api.test(tmp_path, earlier=3)
    (curve,), default = on_tests(Study([results]))
    known = np.flatnonzero(~np.isnan(curve.costs[:, 0]))
    assert len(known) == 5  # with the default and the answer
    assert curve.costs[known, 0] == pytest.approx((100 - known) * MEAN_SCALE)
    assert (default, results.summary.verdict) == (pytest.approx(100 * MEAN_SCALE), verdict)


def test_a_capped_run_that_was_made_again_counts_once(tmp_path, monkeypatch):
    def step(self, state, evaluate, rng):
        pairs = state[0].pairs(4, rng)
        for cap in (1e-5, 2e-5, None):
            evaluate([Run((100,), *pair, cap) for pair in pairs])
        return state

    monkeypatch.setattr(Scripted, "step", step)
    made = replace(job(["scripted"], 20, SPACE, test=0), target=timed_target(10))
    training = Training(Study([tune(tmp_path, made, lambda *_: 0.5)]))
    assert sorted(training.capped) == [False] * 4 + [True] * 4


def test_a_capped_run_is_a_lower_bound(tmp_path):
    made = replace(job(["scripted"], space=SPACE), target=timed_target(10), budget=Budget(None, 15))
    results = tune(tmp_path, made, lambda *run: noisy(*run) / 1e5)
    findings, runs = Findings(Study([results])), results.evaluations.to_pandas()
    runs = runs.sort_values("run_id")  # as `Training` has them
    capped = runs.status == "capped"
    assert results.summary.capped >= capped.sum() > 20
    assert (findings.failed, "failures" in findings.tables) == (0, False)
    guessed = findings.training.costs[capped]
    assert ((runs.cap[capped] < guessed) & (guessed < made.target.cutoff)).all()
    table = findings.tables["seconds"]
    assert table.rows[0][0] == "scripted"
    spent = table.rows[0][table.columns.index("Capped (s)")]
    assert spent == pytest.approx(runs.target_seconds[capped].sum())
    (curve,), _ = in_training(findings.study, findings.training)
    assert curve.spent[-1] == pytest.approx(runs.target_seconds.sum())


@dataclass(frozen=True)
class Lucky(Tuner):
    """Its answer is poor, and has run only on the easiest instance."""

    def start(self, problem, rng):
        return None

    def step(self, state, evaluate, rng):
        evaluate.best((300,))
        evaluate([Run((300,), "train0", rng.seed())])


def test_easy_instances_do_not_pick_the_best_untested_answer(tmp_path, monkeypatch):
    monkeypatch.setitem(TUNERS, "lucky", f"{__name__}:Lucky")
    summary = tune(
        tmp_path, job(["lucky", "scripted"], 33, SPACE, test=0), noisy, test=False
    ).summary
    assert (summary.answers[0].cost, summary.answers[0].instances) == (None, 1)
    assert summary.best.tuner == "scripted"


def test_a_capped_run_is_no_time_out(tmp_path, monkeypatch):
    """Though the other runs on its instance are, and it was capped just short of the cutoff."""

    def step(self, state, evaluate, rng):
        problem, x = state
        cap = 9.9 if x == 95 else None
        evaluate([Run((x,), *pair, cap) for pair in problem.pairs(4, rng)])
        return problem, x - 1

    def cost(values, instance, rng):
        return 11 if values["x"] % 2 else 5

    monkeypatch.setattr(Scripted, "step", step)
    made = replace(job(["scripted"], 40, SPACE, test=0), target=timed_target(10))
    training = Training(Study([tune(tmp_path, made, cost)]))
    guessed = training.costs[training.capped]
    assert len(guessed) == 4
    assert ((guessed > 9.9) & (guessed < made.target.failure_cost)).all()


def test_capped_runs_do_not_put_an_untested_answer_last(tmp_path, monkeypatch):
    def step(self, state, evaluate, rng):
        evaluate.best((1,))
        evaluate([Run((1,), "train0", rng.seed(), 1e-7)])
        evaluate([Run((1,), f"train{i}", rng.seed()) for i in range(4)])

    monkeypatch.setattr(Lucky, "step", step)
    monkeypatch.setitem(TUNERS, "lucky", f"{__name__}:Lucky")
    made = replace(job(["scripted", "lucky"], 66, SPACE, test=0), target=timed_target(10))
    assert tune(tmp_path, made, lambda *run: noisy(*run) / 1e5).summary.best.calibration == {"x": 1}


def test_runs_that_two_folders_share_make_no_estimate_exact(tmp_path, monkeypatch):
    def step(self, state, evaluate, rng):
        evaluate.best((100,))
        evaluate([Run((x,), f"train{i}", 1) for x, n in ((100, 3), (99, 4)) for i in range(n)])
        return state

    monkeypatch.setattr(Scripted, "step", step)
    made = job(["scripted"], 7, SPACE, test=0, target={"deterministic": True})
    study = Study([tune(tmp_path / str(seed), replace(made, seed=seed), noisy) for seed in (1, 2)])
    estimate, low, high = in_training(study, Training(study)).curves[0].costs[-1]
    assert low < estimate < high
