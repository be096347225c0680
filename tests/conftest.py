import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["VISAVIS_MODELS"] = str(SHARED / "data/models")  # even if it is missing, so that no test downloads
os.environ["PYOPENGL_ERROR_CHECKING"] = "1"  # so that a wrong call fails where it is made
_HOME = tempfile.TemporaryDirectory(prefix="visavis-tests-")  # ink and settings save themselves
os.environ |= {"XDG_DATA_HOME": f"{_HOME.name}/data", "XDG_CONFIG_HOME": f"{_HOME.name}/config"}


@pytest.fixture(scope="session")
def data():
    """The folder of footage and tracker models. Every test that needs either takes this fixture."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the footage and tracker models in ../shared/data")
    return SHARED / "data"
