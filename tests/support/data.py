"""Finds the test data that is kept outside the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("ELKHORN_TEST_DATA", ROOT.parent / "shared"))


def shared_file(relative):
    """The path of a file in the test data. Skips the test if there is no test data."""
    if not SHARED.is_dir():
        pytest.skip(f"needs {relative} from $ELKHORN_TEST_DATA")
    return SHARED / relative


def shared_names(folder, pattern):
    """The names of the matching files, to parametrize a test that opens them with `shared_file`."""
    return sorted(path.name for path in (SHARED / folder).glob(pattern)) or [pattern]
