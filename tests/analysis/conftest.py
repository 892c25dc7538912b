import pytest

from tests.analysis import folders


@pytest.fixture(scope="session")
def campaign(tmp_path_factory):
    """Three tuners, twice each, and a named calibration."""
    tuners = ("clois", "evoca-paramils", "random")
    job = folders.job(tuners, 120, repetitions=2, rank_by_run=True, compare={"mine": (0.5, 3, "b")})
    return folders.tune(tmp_path_factory.mktemp("campaign"), job)
