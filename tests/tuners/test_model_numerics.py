from types import SimpleNamespace

import numpy as np
import pytest

from cluster_tune.space import Parameter, Random, Space
from cluster_tune.tuners.model.blocks import Blocks, Evidence, Solution
from cluster_tune.tuners.model.encoding import Encoding
from cluster_tune.tuners.model.latent import fit
from cluster_tune.tuners.model.process import CONSTANT, PECULIAR_STATED, Process, Rows, prior
from cluster_tune.tuners.model.scales import logarithmic, standard
from tests.simulated import MIXED, quality

ENCODING = Encoding(MIXED)


@pytest.fixture(params=[0, 1], ids=["level", "tilted"])
def data(request):
    """Readings of 45 rows from three sources, on instances that fill several blocks."""
    rng, count = Random(1), 100
    calibrations = [MIXED.sample(rng) for _ in range(45)]
    places = np.array([[0, 0], [0.7, 0], [0, 1]])
    features = ENCODING.features(ENCODING.points(calibrations))
    rows = Rows(ENCODING, *features, np.arange(45) % 3, places, np.arange(45) == 0, special=True)
    row, instance = np.arange(count) % 45, np.arange(count) // 16
    table = SimpleNamespace(
        row=row,
        rows=calibrations,
        setting=3 * instance + row % 3,
        family=np.arange(30) // 3,
        pair=2 * instance + row % 2,
        problem=SimpleNamespace(deterministic=False),
    )
    values = np.array([quality(calibrations[k]) + rng.uniform() for k in row])
    errors = np.array([0.1 + rng.uniform() for _ in row])
    tilts = np.tile(instance / 6 - 0.3, (request.param, 1))
    return table, rows, Evidence(values, errors, np.ones(count), tilts, 1.5), prior(rows)[0]


def solved(table, rows, evidence, logs):
    return Solution(Blocks(table), evidence, Process(rows, logs))


def test_the_gradient_is_the_misfits(data):
    table, rows, evidence, logs = data
    given = table, rows, evidence._replace(weights=1 / (1 + table.family[table.setting]))
    ends = ((logs + step, logs - step) for step in 1e-4 * np.eye(len(logs)))
    numeric = [(solved(*given, a).misfit() - solved(*given, b).misfit()) / 2e-4 for a, b in ends]
    assert solved(*given, logs).gradient() == pytest.approx(numeric, abs=1e-4)


def test_the_blocks_predict_each_reading_as_one_dense_matrix_does(data):
    table, rows, evidence, logs = data
    process = Process(rows, logs)
    found = Solution(Blocks(table), evidence, process).left_out()
    smooth, sizes = process.smooth[table.row][:, table.row], process.sizes
    row, setting, pair = (np.equal.outer(k, k) for k in (table.row, table.setting, table.pair))
    instance = np.equal.outer(*[table.setting // 3] * 2)
    peculiar = sizes.peculiar + PECULIAR_STATED * (table.row == 0)
    loads = 1 + sizes.tilt * evidence.tilts.T @ evidence.tilts
    covariance = (CONSTANT + smooth + peculiar * row) * loads + smooth * sizes.special * instance
    covariance += evidence.spread * np.mean([setting, instance], 0)
    covariance += sizes.luck * pair + np.diag(evidence.errors)
    inverse = np.linalg.inv(covariance)
    errors = inverse @ (evidence.values - process.expected[table.row]) / inverse.diagonal()
    assert found.mean == pytest.approx(evidence.values - errors, abs=1e-3)
    assert found.variance == pytest.approx(1 / inverse.diagonal() - evidence.errors, abs=1e-3)


def test_sampled_functions_have_the_posteriors_mean_and_spread(data):
    table, rows, evidence, logs = data
    process, full, anchor = Process(rows, logs), np.flatnonzero(rows.sources == 0), np.eye(45)[3]
    Solution(Blocks(table), evidence, process)
    functions = process.functions(np.array([0] + [1] * 3000), anchor, np.random.default_rng(1))
    values = functions(rows.positions[full], rows.effects[full], full)
    covariance = process.covariance
    variances = covariance.diagonal() - 2 * covariance[3] + covariance[3, 3]
    assert values[:, 0] == pytest.approx(process.mean[full], abs=1e-3)
    assert values[:, 1:].mean(1) == pytest.approx(values[:, 0], abs=0.05)
    assert values[:, 1:].std(1) == pytest.approx(variances[full] ** 0.5, rel=0.1, abs=1e-3)


def test_a_fit_lowers_the_misfit(data):
    table, rows, evidence, logs = data
    fitted = fit(Blocks(table), evidence, rows, logs)
    assert solved(table, rows, evidence, fitted).misfit() < solved(*data).misfit()


@pytest.mark.parametrize("seed", range(20))
def test_every_scale_keeps_the_order_on_an_instance_and_can_be_undone(seed):
    rng = np.random.default_rng(seed)
    instances = np.r_[0:4, rng.integers(4, size=rng.integers(30))]
    costs = rng.choice([0, 1, -1e-20, 0.3, -0.7, 0.25][: 1 + seed % 6], len(instances)) * 1.0
    scales = [standard(costs, instances, 5, whole) for whole in (False, True)]
    for scale in scales + ([logarithmic(costs, 5)] if costs.min() >= 0 else []):
        values = scale.values(costs, instances)
        assert np.isfinite(values).all()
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
