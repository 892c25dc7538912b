import numpy as np
import pytest

from cluster_tune.space import Expression, Parameter, Random, Space
from cluster_tune.tuners.model.design import RunArrays
from cluster_tune.tuners.model.encoding import Encoding
from cluster_tune.tuners.model.process import Process, fit, prior
from cluster_tune.tuners.model.scales import scales
from cluster_tune.tuners.model.state import Observation, Reading
from cluster_tune.tuners.model.surrogate import COST_MEDIANS
from tests.simulated import MIXED, quality


@pytest.fixture
def data():
    rng = Random(1)
    calibrations = [MIXED.sample(rng) for _ in range(30)] * 2
    observations = []
    for calibration in calibrations:
        pairs = tuple((str(rng.below(4)), rng.below(3)) for _ in range(1 + rng.below(2)))
        costs = tuple(Reading(quality(calibration) + rng.uniform()) for _ in pairs)
        observations.append(Observation(calibration, pairs, costs))
    encoding = Encoding(MIXED, calibrations)
    runs = RunArrays(encoding, observations)
    design = runs.design(np.array([1.0, 2, 3, 4]))
    return encoding, design, runs.means(runs.costs), prior(encoding, COST_MEDIANS)


def test_the_gradient_is_the_misfits(data):
    encoding, design, y, logs = data

    def misfit(shift):
        return Process(encoding, design, logs + shift).misfit(y)

    numeric = [(misfit(step) - misfit(-step)) / 0.04 for step in 0.02 * np.eye(len(logs))]
    assert Process(encoding, design, logs).gradient(y) == pytest.approx(numeric, abs=0.03)


def test_sampled_functions_have_the_posteriors_mean_and_spread(data):
    encoding, design, y, logs = data
    logs[6] = -20  # a sampled function leaves out what is peculiar to one calibration
    process = Process(encoding, design, logs)
    boldness = np.array([0] + [1] * 2000)
    values = process.functions(y, boldness, np.random.default_rng(1))(*design[:2])
    assert values[:, 0] == pytest.approx(process.means(y), abs=1e-3)
    assert values[:, 1:].mean(1) == pytest.approx(process.means(y), abs=0.03)
    assert np.std(values[0, 1:] - values[1, 1:]) == pytest.approx(process.doubt(0, 1), rel=0.15)


def test_points_and_calibrations_are_each_others_inverse():
    space = Space(
        [
            *MIXED.parameters,
            Parameter("stepped", "real", low=0.1, high=2, step=0.25),
            Parameter("rate", "real", low=1e-9, high=1e3, log=True),
            Parameter("many", "categorical", tuple(range(500))),
            Parameter("constant", "integer", low=3, high=3),
        ],
        MIXED.forbidden,
    )
    rng = Random(2)
    calibrations = [space.sample(rng) for _ in range(200)]
    encoding = Encoding(space, calibrations)
    assert [encoding.calibration(p) for p in encoding.points(calibrations)] == calibrations


@pytest.mark.parametrize("seed", range(20))
def test_every_scale_is_finite_and_keeps_the_order_on_an_instance(seed):
    rng = np.random.default_rng(seed)
    instances = np.r_[0:4, rng.integers(4, size=rng.integers(30))]
    costs = rng.choice([0, 1, -1e-200, 1e300, -7, 2.5][: 1 + seed % 6], len(instances))
    for scale in scales(costs.astype(float), instances):
        assert np.isfinite([*scale.values, scale.log_slope, *scale.weights]).all()
        assert (scale.hidden(np.zeros(len(costs))) >= 0).all()
        for instance in range(4):
            own = instances == instance
            assert (np.diff(scale.values[own][np.argsort(costs[own])]) >= 0).all()


def test_a_fit_ends_near_a_flat_place_of_lower_misfit(data):
    encoding, design, y, logs = data
    fitted = fit(encoding, design, y, logs, logs, 30)
    assert Process(encoding, design, fitted).misfit(y) < Process(encoding, design, logs).misfit(y)
    assert fit(encoding, design, y, logs, fitted, 30) == pytest.approx(fitted, abs=0.3)


def test_the_centre_averages_numbers_where_active_and_takes_the_commonest_choice():
    when = Expression("in", (Expression("name", ("method",)), "c"))
    method = Parameter("method", "categorical", ("a", "b", "c"))
    depth = Parameter("depth", "real", low=1, high=1000, log=True, condition=when)
    calibrations = [("a", None), ("c", 1.0), ("c", 100.0)]
    centre = Encoding(Space([method, depth]), calibrations).centre(calibrations)
    assert centre == ("c", pytest.approx(10))
