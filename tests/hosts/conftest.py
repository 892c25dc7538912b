import pytest

from tests.execution.cluster.support import assert_no_process_is_left
from tests.hosts.network import obstacle, private_network
from tests.slurm import sandbox
from tests.slurm.tuning import Tuning


@pytest.fixture
def network(tmp_path, monkeypatch):
    if reason := obstacle():
        pytest.skip(reason)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "11s")  # the least, in place of 30
    with private_network(tmp_path, "head", *sandbox.NODES) as made:
        yield made


@pytest.fixture
def tuning(network, tmp_path):
    """On a SLURM whose controller and three nodes are each a host."""
    if reason := sandbox.obstacle(network):
        pytest.skip(reason)
    with sandbox.private_slurm(network) as slurm:
        yield Tuning(slurm, tmp_path)
    assert_no_process_is_left(tmp_path)
