import math

import numpy as np
import pytest

from cluster_tune.analysis import load
from cluster_tune.analysis.search.importance import importance
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study
from cluster_tune.job import Entry
from cluster_tune.space import Expression, Parameter, Space
from tests.analysis.folders import job, scale, tune


def wide(count):
    reals = [Parameter(f"p{i}", "real", low=0, high=1, default=0.5) for i in range(count - 1)]
    return Space([*reals, Parameter("mode", "categorical", ("a", "b", "c"), default="a")])


def planted(values, instance, rng):
    shape = 6 * (values["p3"] - 0.3) ** 2 + 0.8 * values["p7"] + 0.5 * (values["mode"] != "b")
    return scale(instance) * (5 + shape + rng.gauss(0, 0.15))


def found(folder, job, cost):
    study = Study([tune(folder, job, cost)])
    return importance(study, Training(study))


@pytest.mark.parametrize(("tuner", "parameters"), [("clois", 10), ("evoca", 10), ("clois", 100)])
def test_planted_parameters_come_first(tmp_path, tuner, parameters):
    result = found(tmp_path, job([tuner], 1200, wide(parameters), train=12, test=0), planted)
    first, *next_two = result.effects[:3]
    assert first.parameter.name == "p3"
    assert {effect.parameter.name for effect in next_two} == {"p7", "mode"}
    assert sum(effect.share for effect in result.effects[:3]) > 0.9
    assert 0.15 < first.values[first.changes.argmin()] < 0.45
    assert result.explained > 0.6


def test_instances_alone_make_nothing_important(tmp_path):
    unpaired = Entry("clois", "clois", {"paired": False, "r": 1})
    noise = lambda _, instance, rng: scale(instance) * math.exp(rng.gauss(0, 0.3))  # noqa: E731
    assert found(tmp_path, job([unpaired], 400, wide(10), test=0), noise).explained < 0.05


def test_failures_maximising_and_conditions(tmp_path):
    on = Expression.from_json(["==", [["name", ["mode"]], ["value", ["b"]]]])
    space = Space([*wide(3).parameters, Parameter("child", "real", low=0, high=1, condition=on)])

    def cost(values, instance, rng):
        return "crash" if values["p0"] > 0.8 else scale(instance) * (1 + (values["mode"] == "b"))

    result = found(tmp_path, job(["clois"], 900, space, test=0, target={"maximise": True}), cost)
    effects = {effect.parameter.name: effect for effect in result.effects}
    assert effects["mode"].values[effects["mode"].changes.argmax()] == "b"
    assert effects["p0"].values[effects["p0"].changes.argmin()] > 0.8
    assert effects["child"].share < 0.03


@pytest.mark.parametrize("tuner", ["model", "clois", "random"])
def test_shares_follow_the_variance_among_the_calibrations_tried(tmp_path, tuner):
    def parts(p0, p1):
        return 3 * (p0 - 0.9) ** 2, 0.5 * (p1 - 0.1) ** 2

    def cost(values, instance, rng):
        return scale(instance) * (1 + sum(parts(values["p0"], values["p1"])) + rng.gauss(0, 0.02))

    result = found(tmp_path, job([tuner], 150, wide(4), test=0), cost)
    tried = load(tmp_path).evaluations.group_by(["params_p0", "params_p1"]).aggregate([])
    first, second = map(np.var, parts(*map(np.asarray, tried.columns)))
    assert result.effects[0].parameter.name == "p0"
    assert result.effects[0].share == pytest.approx(first / (first + second), abs=0.15)
