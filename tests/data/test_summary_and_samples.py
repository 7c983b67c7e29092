import subprocess
import sys

import numpy as np
import pytest

from regstudio.core.task import Task
from regstudio.data.readers import read_text
from regstudio.data.samples import SAMPLES, load_sample
from regstudio.data.summary import describe_dataset
from regstudio.engine.fit import fit
from regstudio.project.samples import build_sample_project


def test_summary_statistics_by_column_kind():
    summary = describe_dataset(read_text("x,g,day\n1,a,2024-01-01\n2,b,\n,a,2024-01-03\n9,a,2024-01-05\n"))
    x, g, day = summary["columns"]
    assert (summary["rows"], x["missing"], x["mean"], x["q1"], x["median"], x["q3"]) == (4, 1, 4, 1.5, 2, 5.5)
    assert x["sd"] == pytest.approx(19**0.5)
    assert (g["kind"], g["levels"], g["mean"]) == ("categorical", {"a": 3, "b": 1}, None)
    assert (day["min"], day["median"]) == ("2024-01-01", "2024-01-03")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_every_sample_fits_as_it_opens(sample):
    dataset = load_sample(sample.id)
    run = fit(dataset, build_sample_project(sample, dataset).draft, Task())
    assert (run.request.target, run.spec.id) == (sample.target, sample.model)
    assert run.metrics.cv is not None
    assert not dataset.notes


def test_boston_and_diabetes_are_the_published_tables():
    from sklearn.datasets import load_diabetes

    boston = load_sample("boston")
    assert (boston.row_count, len(boston.columns), "B" in boston.names) == (506, 13, False)
    actual = np.column_stack([column.values for column in load_sample("diabetes").columns])
    assert np.array_equal(actual, np.column_stack(load_diabetes(return_X_y=True, scaled=False)))


def test_listing_and_reading_load_no_heavy_package():
    script = """
import sys
from regstudio.data import readers, samples
assert "numpy" not in sys.modules
for sample in samples.SAMPLES:
    samples.load_sample(sample.id)
readers.read_text("a;b;c\\n$1,5;x y;31/01/2024\\n?;z;\\n")
assert not {"sklearn", "statsmodels"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
