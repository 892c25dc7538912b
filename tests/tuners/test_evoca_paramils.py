from dataclasses import replace

import pytest
from rpds import List

from cluster_tune.space import Parameter, Space
from cluster_tune.tuners.evoca import Evoca, Individual
from cluster_tune.tuners.evoca_paramils import derive_domains
from cluster_tune.tuners.protocol import Score
from tests.simulated import drive, make_job, noisy, sequence, target
from tests.tuners.scripted import Script


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_the_budget_is_split_and_paramils_starts_from_evocas_best(share):
    driver = drive(
        make_job("evoca-paramils", budget=1000, settings={"share": share, "race": False}),
        target(noisy),
    )
    phases = [phase for _, phase in driver.log.charged[driver.id]]
    split = int(1000 * share)
    assert phases == ["evoca"] * split + ["paramils"] * (1000 - split)
    outputs, space = driver.tuner.outputs(driver.position.state), driver.job.space
    second = [space.named(run.calibration) for run in sequence(driver)[split:]]
    assert second[0] == outputs["population"][0]
    assert {values["x"] for values in second} <= set(outputs["domains"]["x"])
    assert [e.detail for e in driver.log.events[driver.id] if e.kind == "domains"] == [outputs]


def test_a_converged_population_is_topped_up_from_the_best_evaluated():
    space = Space(
        [Parameter("a", "integer", low=0, high=99), Parameter("c", "categorical", ("x", "y", "z"))]
    )

    def member(a):
        return Individual(Score(0, a), (a, "x"), (a, "x"))

    state = replace(
        Script(Evoca(), space, []).state,
        population=tuple(map(member, [1, 1, 1, 90])),
        evaluated=List([member(a) for a in (50, 7, 1, 60, 3, 5, 90)]),
    )
    assert derive_domains(state) == [(1, 3, 5, 7, 90), ("x", "y", "z")]
