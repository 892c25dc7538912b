"""Each expected value is worked by hand, in the comment beside it."""

import math

import numpy as np
import pytest

from cluster_tune.analysis.statistics.arrays import Scores
from cluster_tune.analysis.statistics.ranks import (
    bonferroni,
    friedman,
    mann_whitney,
    wilcoxon,
)


def runs(*costs):
    costs = np.array(costs, float)
    return Scores(np.isnan(costs).astype(float), costs)


def test_wilcoxon_without_ties():
    # Differences 1, −2, 3, 4, 5, 6: W− = 2, and 3 of 64 patterns have W− ≤ 2.
    found = wilcoxon(runs(11, 8, 13, 14, 15, 16), runs(*[10] * 6))
    assert found == (5, 1, 0, 2 - 19, pytest.approx(6 / 64))


def test_wilcoxon_with_ties_that_rounding_would_break():
    # Differences 0, 0.2, −0.2, 1, 2, 3: ranks 1.5, 1.5, 3, 4, 5, and 3 of 32 have W− ≤ 1.5.
    found = wilcoxon(runs(0.1 + 0.2, 0.3, 0.7, 2, 3, 4), runs(0.3, 0.1, 0.9, 1, 1, 1))
    assert found == (4, 1, 1, 1.5 - 13.5, pytest.approx(6 / 32))


def test_wilcoxon_can_favour_the_one_that_wins_fewer_pairs():
    # Three small wins, of ranks 1 to 3, and two large losses, of ranks 4 and 5.
    assert wilcoxon(runs(-1, -2, -3, 40, 50), runs(*[0] * 5))[:4] == (2, 3, 0, 6 - 9)


def test_wilcoxon_on_many_tied_pairs():
    # 40 of +1 and 20 of −1, each of rank 30.5: z = (40 − 20) / √60.
    found = wilcoxon(runs(*[1] * 40, *[-1] * 20, 0), runs(*[0] * 61))
    assert found == (40, 20, 1, -20 * 30.5, pytest.approx(math.erfc(20 / math.sqrt(120))))


def test_wilcoxon_ranks_a_failure_as_the_worst_cost():
    first, second = runs(None, 0, 0, 0, None), runs(1, 1e9, 2e9, 3e9, None)
    # Minimising: +4, −1, −2, −3, and 7 of 16 have W+ ≤ 4. Maximising: all four are negative.
    assert wilcoxon(first, second) == (1, 3, 1, 6 - 4, pytest.approx(14 / 16))
    assert wilcoxon(first, second, maximise=True) == (0, 4, 1, -10, pytest.approx(2 / 16))


def test_friedman_with_ties_and_failures():
    samples = [runs(1, 1, 5, 1), runs(2, 2, 5, None), runs(3, None, 9, 4)]
    # Ranks 1 2 3, 1 2 3, 1.5 1.5 3, 1 3 2: sums 4.5, 8.5, 11.
    # χ² = (213.5 / 4 − 48) / (1 − 6 / 96), and with two degrees of freedom p = exp(−χ² / 2).
    chi = 5.375 / 0.9375
    assert friedman(samples) == (
        [1.125, 2.125, 2.75],
        pytest.approx(chi),
        pytest.approx(math.exp(-chi / 2)),
    )
    # Ranks 3 2 1, 2 1 3, 2.5 2.5 1, 2 3 1.
    assert friedman(samples, maximise=True)[0] == [2.375, 2.125, 1.5]


@pytest.mark.parametrize("cost", [0, 3.5, None])
def test_equal_samples(cost):
    same = runs(*[cost] * 5)
    assert wilcoxon(same, same) == (0, 0, 5, 0, 1)
    assert friedman([same] * 3) == ([2, 2, 2], 0, 1)
    assert mann_whitney(same, same) == (0.5, 1)


def test_mann_whitney():
    # Complete separation of 3 from 3: 2 of the 20 splits.
    assert mann_whitney(runs(1, 2, 3), runs(4, 5, None)) == (1, pytest.approx(0.1))
    assert mann_whitney(runs(1, 2, 3), runs(4, 5, 6), maximise=True) == (0, pytest.approx(0.1))


def test_bonferroni():
    assert [bonferroni(0.125, 3), bonferroni(0.5, 3)] == [0.375, 1]
