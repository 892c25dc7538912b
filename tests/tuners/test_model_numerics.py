import numpy as np
import pytest

from cluster_tune.space import Expression, Parameter, Random, Space
from cluster_tune.tuners.model.encoding import Encoding
from cluster_tune.tuners.model.process import Process, Rows, fit, prior
from cluster_tune.tuners.model.scales import scales
from tests.simulated import MIXED, quality

ENCODING = Encoding(MIXED)


@pytest.fixture
def data():
    """Rows from three sources, what was seen of them, and hyperparameters."""
    rng = Random(1)
    calibrations = [MIXED.sample(rng) for _ in range(45)]
    places = np.array([[0, 0], [0.7, 0], [0, 1]])
    features = ENCODING.features(ENCODING.points(calibrations))
    rows = Rows(ENCODING, *features, np.arange(45) % 3, places, np.arange(45) == 0)
    precisions = np.array([2 + 8 * rng.uniform() for _ in calibrations])
    values = np.array([quality(c) + rng.uniform() for c in calibrations])
    return rows, np.array([precisions, precisions * values]), prior(rows)[0]


def observed(rows, seen, logs):
    process = Process(rows, logs)
    process.observe(seen)
    return process


def test_the_gradient_is_the_misfits(data):
    rows, seen, logs = data
    ends = ((logs + step, logs - step) for step in 1e-4 * np.eye(len(logs)))
    numeric = [
        (observed(rows, seen, a).misfit - observed(rows, seen, b).misfit) / 2e-4 for a, b in ends
    ]
    assert observed(*data).gradient() == pytest.approx(numeric, abs=1e-4)


def test_sampled_functions_have_the_posteriors_mean_and_spread(data):
    rows, seen, _ = data
    process, full = observed(*data), np.flatnonzero(rows.sources == 0)
    mean, variance = process.left_out()
    precision = 1 / variance + seen[0]
    functions = process.functions(np.array([0] + [1] * 3000), np.random.default_rng(1))
    values = functions(rows.positions[full], rows.effects[full], full)
    assert values[:, 0] == pytest.approx(((mean / variance + seen[1]) / precision)[full], abs=1e-3)
    assert values[:, 1:].mean(1) == pytest.approx(values[:, 0], abs=0.03)
    assert values[:, 1:].std(1) == pytest.approx(precision[full] ** -0.5, rel=0.2)


def test_a_fit_lowers_the_misfit(data):
    rows, seen, logs = data
    assert observed(rows, seen, fit(*data)).misfit < observed(rows, seen, logs).misfit


@pytest.mark.parametrize("seed", range(20))
def test_every_scale_keeps_the_order_on_an_instance_and_can_be_undone(seed):
    rng = np.random.default_rng(seed)
    instances = np.r_[0:4, rng.integers(4, size=rng.integers(30))]
    costs = rng.choice([0, 1, -1e-20, 0.3, -0.7, 0.25][: 1 + seed % 6], len(instances)) * 1.0
    for scale in scales(costs, instances, np.arange(5)):
        values, slopes = scale.values(costs, instances)
        assert np.isfinite([*values, *slopes]).all()
        assert scale.mean(values, np.full(1, 1e-9), instances) == pytest.approx(costs, abs=1e-6)
        for instance in range(4):
            own = instances == instance
            assert (np.diff(values[own][np.argsort(costs[own])]) >= 0).all()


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
    encoding = Encoding(space)
    assert [encoding.calibration(p) for p in encoding.points(calibrations)] == calibrations


def test_the_centre_averages_numbers_where_active_and_takes_the_commonest_choice():
    when = Expression("in", (Expression("name", ("method",)), "c"))
    method = Parameter("method", "categorical", ("a", "b", "c"))
    depth = Parameter("depth", "real", low=1, high=1000, log=True, condition=when)
    calibrations = [("a", None), ("c", 1.0), ("c", 100.0)]
    centre = Encoding(Space([method, depth])).centre(calibrations)
    assert centre == ("c", pytest.approx(10))
