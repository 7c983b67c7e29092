import json
import os
import subprocess
import sys

from regstudio.core.resources import get_resource_path


def test_comparison_skips_boosting_without_the_openmp_runtime(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libomp.dylib: no such file')")
    path = get_resource_path("samples", "boston.csv")
    models = ("--model", "ols", "--model", "boosting")
    output = subprocess.check_output(
        [sys.executable, "-m", "regstudio", "compare", path, "--target", "MEDV", *models, "--json"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )
    comparison = json.loads(output)
    assert "ols" in [run["model"] for run in comparison["runs"]]
    (skipped,) = comparison["skipped"]
    assert skipped["model"] == "boosting"
    assert "OpenMP" in skipped["reason"]
