import os

import pytest

from tests.execution.cluster.support import MARK


@pytest.fixture(autouse=True)
def marked_and_outside_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv(MARK, str(tmp_path))
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)
