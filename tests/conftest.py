"""Settings for the whole suite. `pytest --hypothesis-profile=long` runs many more, and fresh, examples."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

# Any example may be the one that compiles, so none has a deadline. Explaining traces, which turns pijit off.
settings.register_profile(
    "quick",
    max_examples=10,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=set(Phase) - {Phase.explain},
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=300, derandomize=False, print_blob=True)
settings.load_profile("quick")


def pytest_configure(config):
    """Start from an empty disk cache, and leave the user's own alone."""
    folder = tempfile.TemporaryDirectory(prefix="pijit-tests-")
    environment = pytest.MonkeyPatch()
    environment.setenv("PIJIT_CACHE_DIR", folder.name)
    environment.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each child compiles pijit anew
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(environment.undo)


@pytest.fixture(autouse=True)
def _no_stored_regions(request, monkeypatch):
    """A test compiles its own code. Only the machine code that all regions share is kept from one to the next.

    Making parcels takes time, so this process makes them only for tests that are marked `stores`.
    """
    folder = Path(os.environ["PIJIT_CACHE_DIR"])
    if not request.node.get_closest_marker("stores"):
        monkeypatch.setattr("pijit.engine.saving.save_region", lambda *arguments: None)
    yield
    for section in folder.glob("*/"):
        shutil.rmtree(section, ignore_errors=True)
