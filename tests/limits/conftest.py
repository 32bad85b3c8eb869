import pytest

from support.caps import CappedProcess


@pytest.fixture(scope="session")
def capped():
    with CappedProcess() as process:
        yield process.call


@pytest.fixture
def file_of(tmp_path):
    """Makes a file of zeros, which take no room on the disk."""

    def make(size, name="file"):
        with open(tmp_path / name, "wb") as file:
            file.truncate(size)
        return tmp_path / name

    return make
