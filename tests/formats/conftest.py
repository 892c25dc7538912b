import pytest

from tests.formats.samples import FILES, write


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path.resolve() / "my tuning", FILES)
