import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=sys.platform == "win32")
def isolate_windows_profile(tmp_path_factory, monkeypatch):
    """Windows ignores the XDG variables, so tests would leave autosaves in the real profile."""
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path_factory.mktemp("profile")))


@pytest.fixture(scope="session")
def shared_data():
    """Reference data that may not be redistributed, kept beside the checkout."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session", params=["seeded", "classic"])
def r_cases(request):
    """Return R's results by case ID, for the seeded datasets and the shared reference datasets."""
    if request.param == "seeded":
        directory = Path(__file__).parent / "reference" / "r"
    else:
        directory = request.getfixturevalue("shared_data") / "r"
    results = json.loads((directory / "cases.json").read_text(encoding="utf-8"))
    return {
        case["id"]: case | {"path": directory / results["csv_dir"] / case["csv"]} for case in results["cases"]
    }


@pytest.fixture(autouse=True)
def limit_ensemble_inner_folds(monkeypatch):
    """Select the weights of an unvalidated ensemble on one inner fold instead of five, for speed."""
    monkeypatch.setattr("regstudio.models.ensemble._SUFFICIENT_HELD_OUT_ROWS", 0)
