"""The tables, against the same figures worked from the Parquet files with pandas."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cluster_tune.analysis.evidence.verdict import judge
from cluster_tune.analysis.findings import Findings, tables
from cluster_tune.analysis.search.activity import usage
from cluster_tune.analysis.search.convergence import in_training
from cluster_tune.analysis.study import Study, studies
from cluster_tune.errors import InputError
from cluster_tune.space import Expression, Space
from tests.analysis.folders import SPACE, bowl, job, tune


@pytest.fixture(scope="module")
def found(campaign):
    return {n: pd.DataFrame(t.rows, columns=t.columns) for n, t in tables(campaign.folder).items()}


@pytest.fixture(scope="module")
def runs(campaign):
    return pd.read_parquet(campaign.folder / "tests")


def test_means(found, runs):
    runs = runs.assign(category="c" + (runs.instance.str[-1].astype(int) % 2).astype(str))
    for by in ("instance", "category", "repetition"):
        expected = runs.pivot_table("cost", by, "candidate")
        table = found[f"mean-by-{by}"][expected.columns]
        assert table.to_numpy()[: len(expected)] == pytest.approx(expected.to_numpy())


def best_runs(runs, tuner):
    own = runs[runs.candidate == tuner]
    best = own.groupby("repetition").cost.mean().idxmin()
    return own[own.repetition == best].set_index(["instance", "seed"]).cost.sort_index(), int(best)


def test_best_answers(found, runs):
    costs, repetition = best_runs(runs, "clois")
    for table, how in (("best-by-instance", "min"), ("best-answers-by-instance", "mean")):
        expected = costs.groupby("instance").agg(how).tolist()
        assert found[table][f"clois {repetition}"].tolist() == pytest.approx(expected)


def test_rank_tests(found, runs):
    means = runs.pivot_table("cost", "instance", "candidate")[["clois", "evoca-paramils", "random"]]
    first = (means.clois, means["evoca-paramils"])
    by_run = (best_runs(runs, "clois")[0], best_runs(runs, "evoca-paramils")[0])
    for unit, (a, b) in (("instance", first), ("run", by_run)):
        p = stats.wilcoxon(a, b).pvalue
        expected = [(a > b).sum(), (a < b).sum(), (a == b).sum(), p, min(1, 3 * p)]
        row = found[f"wilcoxon-by-{unit}"].iloc[0]
        assert row.drop(["First", "Second", "Favours"]).tolist() == pytest.approx(expected)
        lower = stats.wilcoxon(a, b, alternative="less").pvalue < 0.5
        assert row.Favours == (row.First if lower else row.Second)
    test = stats.friedmanchisquare(*means.to_numpy().T)
    expected = [*means.rank(axis=1).mean(), test.statistic, 2, test.pvalue]
    assert found["friedman-by-instance"].iloc[0].tolist() == pytest.approx(expected)


def test_pooled_means_are_not_ranked_against_single_calibrations(found):
    assert "default" not in set(found["wilcoxon-by-instance"].Second)
    assert {"default", "mine"} <= set(found["wilcoxon-by-run"].Second)


def test_tuning_time_and_tabu(found, campaign):
    assert found["tuning-time"][["Runs", "Wall seconds", "CPU seconds"]].values.tolist() == (
        [[120, 240, 180]] * 3
    )
    expected = Counter()
    for answer in campaign.summary.answers:
        for name, values in answer.outputs.get("tabu", {}).items():
            expected.update({(name, value): count for value, count in values.items()})
    assert {(row[1], row[2]): row[3] for row in found["tabu"].values} == expected


def test_workers_use_adds_up(campaign):
    seconds, busy, pauses = usage(campaign)
    assert sum(busy.values()).sum() * seconds[1] == pytest.approx(2 * campaign.summary.executed)
    assert busy["testing"].sum() > 0
    assert not pauses


def test_failures_are_grouped_and_counted_once(tmp_path):
    def cost(values, instance, rng):
        if values["mode"] == "c":
            return f"exit 1\nstep {rng.random()}\nno memory for {values['n']} ants"
        return "signal 11" if values["n"] > 17 else bowl(values, instance, rng)

    results = tune(tmp_path, job(("random", "clois"), 150), cost)
    table = tables(tmp_path)["failures"]
    assert sorted(row[-1][:6] for row in table.rows) == ["exit 1", "signal"]
    assert sum(row[0] for row in table.rows) == results.summary.failed


def test_other_seeds_are_more_repetitions_and_copies_are_not(tmp_path):
    a, b, c, d = (tmp_path / name for name in "abcd")
    tune(a, job())
    tune(b, job(("random", "clois"), seed=2))
    shutil.copytree(a, c)
    (study,) = studies([a, b, a])
    assert [t[:2] for t in study.tunings] == [("random", 0), ("random", 1), ("clois", 0)]
    assert "among 3 distinct answers" in judge(study).sentence
    costs = [t.answer.test_cost for t in study.tunings[:2]]
    means = [row[1] for row in tables(a, b)["mean-by-repetition"].rows]
    assert means == pytest.approx([*costs, np.mean(costs)])
    assert studies([a, c])[0].tuners == ["random (a)", "random (c)"]
    tune(d, job(train=3))
    assert len(studies([a, d])) == 2
    with pytest.raises(InputError, match="no tables in common"):
        tables(a, d)


def test_folders_that_price_failures_differently_are_not_pooled(tmp_path):
    for name in ("time", "memory"):
        target = {"failure_formula": Expression("name", (name,))}
        tune(tmp_path / name, job(budget=10, target=target))
    assert len(studies([tmp_path])) == 2


def test_a_job_arrays_folders_are_pooled(tmp_path):
    for seed in (10, 2):
        tune(tmp_path / f"task-{seed}", job(budget=10, seed=seed))
    (study,) = studies([tmp_path])
    assert [(t.repetition, t.results.job.seed) for t in study.tunings] == [(0, 2), (1, 10)]


def test_a_folder_whose_space_has_changed(tmp_path):
    def cost(values, *_):
        return 1 + values["x"] + (values["mode"] == "a")

    tune(tmp_path, job(["clois"], 150), cost)
    x, _, mode = SPACE.parameters
    space = Space([x, replace(mode, values=("a", "c"))])
    results = tune(tmp_path, job(["clois"], 400, space), cost)
    findings = Findings(Study([results]))
    assert 0 < len(findings.training.costs) == len(results.read("evaluations", current=True)) < 400
    assert {row[2] for row in findings.tables["tabu"].rows if row[1] == "mode"} <= {"a", "c"}
    assert findings.tables["tuning-time"].rows[0][2] == 400
    assert in_training(findings.study, findings.training).curves[0].spent[-1] == 400
