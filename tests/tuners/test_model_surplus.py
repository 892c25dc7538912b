"""The regression of what a compressed scale hides of a calibration's mean."""

import numpy as np
import pytest

from cluster_tune.tuners.model.surplus import regress


def fitted(errors, effects):
    return regress(errors, np.ones(len(errors)), effects, np.arange(effects.shape[1]))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("runs", "switches"), [(400, 10), (4000, 300)])
def test_it_finds_the_one_switch_that_makes_runs_erratic(seed, runs, switches):
    rng = np.random.default_rng(seed)
    effects = rng.choice([-1.0, 1.0], (runs, switches))
    erratic = effects[:, 0] > 0
    errors = rng.normal(0, 0.1, runs) + 3 * erratic * (rng.random(runs) < 0.2)
    found = fitted(errors, effects)(effects)
    hidden = np.log(np.exp(errors[erratic]).mean() - errors[erratic].mean())
    assert found[erratic].mean() == pytest.approx(hidden, abs=0.2)
    assert found[~erratic].max() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_a_few_huge_costs_that_fall_at_random_count_against_no_calibration(seed):
    rng = np.random.default_rng(seed)
    effects, errors = rng.uniform(-1, 1, (300, 30)), rng.normal(0, 0.3, 300)
    errors[:3] = 5, 9, 200
    assert np.ptp(fitted(errors, effects)(effects)) == 0
