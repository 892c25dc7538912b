"""The papers' jobs ask for the runs that they did in release 0.1.0, which made these digests."""

import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from cluster_tune.formats import read_job
from cluster_tune.runs import Result
from tests.tuners.scripted import tune

DIGESTS = {
    "ga-nk-study": {
        "CLOIS": 3576747890,
        "CLOIS-no-tabu": 384595186,
        "EvoCa": 418760694,
        "ParamILS": 2725733616,
    },
    "acotsp-study-small": {
        "E+PILS-25": 3928145676,
        "E+PILS-50": 2393701937,
        "E+PILS-75": 3643041221,
        "E+PILS-100": 1613932132,
        "ParamILS-1000": 3903500731,
        "ParamILS-20": 3958549129,
        "ParamILS-20-random": 3066387211,
    },
}


def digest(value):
    return zlib.crc32(repr(value).encode())


def perform(run):
    return Result(float(digest(run[:3]) % 10 + sum(digest(v) % 10 for v in run.calibration)))


@pytest.mark.parametrize("name", DIGESTS)
def test_the_same_runs_and_answers(name):
    job, found = read_job(Path(__file__).parents[2] / "jobs" / f"{name}.toml"), {}
    for entry in job.entries:
        budget = job.budget.times(entry.budget_factor)
        driver = tune(replace(job, entries=(entry,), budget=budget), perform)
        found[entry.label] = digest(([run[:3] for run in driver.account.order], driver.answer))
    assert found == DIGESTS[name]
