import random
from dataclasses import replace
from statistics import fmean

import pytest

from benchmarks.simulation.earlier import source_of
from cluster_tune.engine.past import recall
from cluster_tune.job import Budget
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners.clois import Clois
from cluster_tune.tuners.raced import Raced
from tests.simulated import make_job, noisy, sequence, target
from tests.tuners.scripted import tune

RACED = ["clois", "evoca", "basic-ils", "evoca-paramils"]


def distance(calibration):
    return 1 + sum((x - 0.3) ** 2 for x in calibration)


def uneven(run):
    """Instances differ fortyfold, and runs by a factor of two or so."""
    luck = random.Random(repr(run[:3])).lognormvariate(0, 0.6)
    return Result(distance(run.calibration) * 1.5 ** int(run.instance) * luck, wall_seconds=1)


def answers(tuner, default, **settings):
    space = Space([Parameter(name, "real", low=0, high=1, default=default) for name in "abcd"])
    jobs = (make_job(tuner, space, 500, settings, 10, seed=s) for s in range(5))
    return [distance(tune(job, uneven).answer) for job in jobs]


@pytest.mark.parametrize("tuner", RACED)
def test_a_default_that_cannot_be_beaten_is_mostly_kept_and_a_poor_one_is_left(tuner):
    assert answers(tuner, 0.3).count(1) >= 4 > answers(tuner, 0.3, race=False).count(1)
    assert fmean(answers(tuner, 1.0)) < 1.8


@pytest.mark.parametrize("tuner", RACED)
def test_the_search_before_the_race_is_the_published_one(tuner):
    jobs = (make_job(tuner, budget=300, settings={"race": race}) for race in (True, False))
    raced, plain = (tune(job, target(noisy)) for job in jobs)
    assert sequence(raced)[:240] == sequence(plain)[:240]
    assert [phase for _, phase in raced.log.charged[raced.id]].count("race") > 45


@pytest.mark.parametrize("tuner", RACED)
def test_a_small_increase_does_not_give_up_an_answer_for_the_default(tuner):
    space = Space([Parameter(name, "real", low=0, high=1, default=0.7) for name in "abcd"])
    for seed in range(2):
        job = make_job(tuner, space, 500, instances=10, seed=seed)
        first = tune(job, uneven)
        past = recall(
            job, job.entries[0], [source_of(job, first.log.results, [first.answer], job.instances)]
        )
        later = tune(replace(job, budget=Budget(60), seed=seed + 10), uneven, past)
        assert distance(later.answer) < distance(space.default) or first.answer == space.default


def test_its_revision_follows_that_of_the_search(monkeypatch):
    before = Raced(Clois()).revision
    monkeypatch.setattr(Clois, "revision", 99)
    assert Raced(Clois()).revision > before
