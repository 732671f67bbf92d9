import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real, public images."""
    folder = os.environ.get("HISTOFUSE_TEST_DATA")
    if not folder:
        pytest.skip("set HISTOFUSE_TEST_DATA to the folder of real images")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def cache_of_the_tests(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOFUSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
