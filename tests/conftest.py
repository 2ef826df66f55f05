import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def public():
    """The directory of public recordings: see CONTRIBUTING.md."""
    directory = os.environ.get("ONELAYER_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("ONELAYER_TEST_DATA does not name the directory of public recordings")
    return Path(directory)
