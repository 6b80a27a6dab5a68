import os

import pytest
from hypothesis import HealthCheck, Phase, settings

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads would spin against the other worker's

pytest.register_assert_rewrite("tests.support", "tests.conformance", "tests.serving.running")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking a network takes many minutes
    suppress_health_check=list(HealthCheck),
)
# For a long run by hand: --hypothesis-profile=endless, until it is stopped.
settings.register_profile(
    "endless", settings.get_profile("seeded"), derandomize=False, max_examples=10**9
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Keep default outputs and fetched weights out of the checkout and the user's cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DARKNET_PY_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def tiny():
    from darknet_py import Detector
    from tests.support import TINY_FILES

    return Detector(*TINY_FILES)


@pytest.fixture
def server():
    from tests.videos import serving

    with serving() as address_and_requests:
        yield address_and_requests
