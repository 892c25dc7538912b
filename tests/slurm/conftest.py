import os

import pytest

from tests.execution.cluster.support import assert_no_process_is_left
from tests.slurm.sandbox import obstacle, private_slurm
from tests.slurm.tuning import BUDGET, Tuning


@pytest.fixture(scope="session")
def running_slurm():
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    with private_slurm() as slurm:
        yield slurm


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    running_slurm.cancel_all()


@pytest.fixture(scope="session")
def expected(running_slurm, tmp_path_factory):
    """The evaluations of one local worker, which every other way of running must reproduce."""
    evaluations = Tuning(running_slurm, tmp_path_factory.mktemp("alone")).on_one_local_worker()
    assert len(evaluations) == BUDGET
    return evaluations


@pytest.fixture
def tuning(slurm, tmp_path):
    yield Tuning(slurm, tmp_path)
    slurm.cancel_all()
    assert_no_process_is_left(tmp_path)
