import json
import subprocess
import sys
from pathlib import Path

import pytest

from regstudio.core import formatting, limits
from tests import resource_limit_cases

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Only Linux enforces a cap on a process's memory")
    command = [sys.executable, "-m", "tests.resource_limit_cases", tmp_path_factory.mktemp("oversized")]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize("name", resource_limit_cases.JOBS)
def test_oversized_job_is_rejected_within_resource_limits(outcomes, name):
    error_type, message = outcomes[name]
    assert error_type == "InputError", message
    assert resource_limit_cases.JOBS[name][1] in message


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper() and name[0] != "_"])
def test_the_manual_states_the_limit(name):
    value, page = getattr(limits, name), (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    assert f"| {formatting.format_size(value) if name.endswith('BYTES') else format(value, ',')} |" in page
