"""Datasets and assertions shared by the model contract tests."""

from functools import cache

import numpy as np
import pandas as pd

import regstudio
from regstudio.core.task import Task
from regstudio.models import outputs as kinds


def make_housing_frame(row_count=120, seed=0):
    """Return a dataset whose positive target depends on two numeric columns and a categorical one."""
    rng = np.random.default_rng(seed)
    size, age = rng.uniform(1, 5, (2, row_count))
    region = np.resize(["east", "north", "west"], row_count)
    y = 10 + 3 * size - 2 * np.sqrt(age) + 2 * (region == "west") + rng.normal(0, 0.5, row_count)
    return pd.DataFrame({"size": size, "age": age, "region": region, "y": y})


def fit_frame(frame, model, **options):
    return regstudio.fit(frame, target="y", model=model, **{"cv": 0, "jobs": 1, **options})


@cache
def get_default_run(model):
    return fit_frame(make_housing_frame(), model, test_size=0.25).run


def assert_valid_run(run):
    """Assert finite predictions with training error no worse than the mean's, allowing for robust losses."""
    observed, predicted = run.observed[run.rows.train], run.predicted[run.rows.train]
    assert np.isfinite(predicted).all()
    assert np.mean((observed - predicted) ** 2) <= 3 * observed.var() + 1e-12 * np.mean(observed**2)
    if run.cv_predicted is not None:
        assert np.isfinite(run.cv_predicted).all()
    assert run.fitted.converged or any("converge" in text or "settle" in text for text in run.warnings)
    assert all(text.endswith(".") for text in run.warnings)
    for output in run.spec.compute_outputs(run.training_data, run.fitted, Task(jobs=1)):
        _assert_drawable(output, run)


def _assert_finite(values, length):
    assert np.shape(values) == (length,)
    assert np.isfinite(values).all()


def _assert_drawable(output, run):
    x = run.training_data.x
    row_count, column_count = x.shape
    match output:
        case kinds.Curve():
            assert output.title and output.x_label and output.y_label and output.series and len(output.x)
            _assert_finite(output.x, len(output.x))
            assert not output.log_x or (output.x > 0).all()
            for values in output.series.values():
                _assert_finite(values, len(output.x))
                assert not output.log_y or (values > 0).all()
        case kinds.Importance():
            _assert_finite(output.values, column_count)
        case kinds.MarkedRows():
            assert output.mask.shape == (row_count,) and output.mask.dtype == bool
        case kinds.RowWeights():
            _assert_finite(output.values, row_count)
            assert (output.values >= 0).all()
        case kinds.Tube():
            assert 0 <= output.half_width < np.inf
        case kinds.ReferenceFits():
            for predictor in output.predictors.values():
                _assert_finite(predictor(x), row_count)
        case kinds.LocalFit():
            weights, predict_local = output.fit_at(x[0])
            _assert_finite(weights, row_count)
            _assert_finite(predict_local(x), row_count)
        case kinds.TreeNodes():
            node_count, is_split = len(output.left), output.left >= 0
            _assert_finite(output.value, node_count)
            _assert_finite(output.threshold[is_split], is_split.sum())
            assert sorted([0, *output.left[is_split], *output.right[is_split]]) == list(range(node_count))
            assert (output.feature[is_split] < column_count).all()
        case kinds.SmoothCurve():
            variables = [x[:, column] for column in output.columns]
            _assert_finite(output.compute_values(variables), row_count)
            _assert_finite(output.compute_standard_errors(variables), row_count)
            assert -1e-6 <= output.edf <= output.max_edf + 1e-6
        case kinds.LabeledValue():
            assert output.label and output.help
            assert isinstance(output.value, str) or np.isfinite(output.value)
        case _:
            raise AssertionError(f"No plot draws a {type(output).__name__}.")
