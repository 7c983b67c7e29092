"""No prediction, score, selected term or interval depends on the reference level."""

import numpy as np
import pandas as pd
import pytest

from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.data.steps import Step
from regstudio.engine.prediction.predict import predict
from regstudio.engine.request import Tuning, Validation
from regstudio.models.registry import list_general_model_ids
from tests.export.analyses import fit_formula

OTHER_REFERENCES = (Step("reference", "a", "C"), Step("reference", "b", "w"), Step("reference", "c", "yes"))


def make_table(sparse):
    """With `sparse`, the cell C:w and the level R have one row each, both in the test set, and S has one."""
    rng, row_count = np.random.default_rng(4), 120
    a, b, c = (rng.choice(levels, row_count) for levels in (list("ABC"), list("uvw"), ["no", "yes"]))
    x = rng.uniform(1, 5, row_count)
    y = 20 + 2 * x + 3 * (a == "B") * x - 4 * (b == "w") + 2 * (c == "yes") + rng.normal(size=row_count)
    if sparse:
        b[(a == "C") & (b == "w")] = "v"
        order = np.random.RandomState(42).permutation(row_count)
        a[order[0]], b[order[0]], a[order[1]], a[order[-1]] = "C", "w", "R", "S"
    return from_frame(pd.DataFrame({"a": a, "b": b, "c": c, "x": x, "y": y}))


def assert_reference_invariant(table, formula, validation=Validation(folds=3, test_size=0.2), **request):  # noqa: B008
    first, second = (
        fit_formula(table, formula, validation, steps=steps, **request) for steps in ((), OTHER_REFERENCES)
    )
    assert first.pipeline.terms == second.pipeline.terms
    assert first.cv_predicted is not None
    np.testing.assert_allclose(second.predicted, first.predicted, rtol=1e-6)
    np.testing.assert_allclose(second.cv_predicted, first.cv_predicted, rtol=1e-6)
    expected, actual = (predict(run, table, 0.8, Task(jobs=1)) for run in (first, second))
    assert np.isfinite(expected.prediction).sum() > 100
    for name in ("prediction", "lower", "upper"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize("model", list_general_model_ids())
@pytest.mark.parametrize(("formula", "sparse"), [("y ~ x + a + c", False), ("y ~ x*a + a*b + c", True)])
def test_every_model_is_reference_invariant(model, formula, sparse):
    assert_reference_invariant(make_table(sparse), formula, model=model)


@pytest.mark.parametrize(
    "request_options",
    [
        {"selection": "best_k", "best_k": 2},
        {"selection": "aic"},
        {"selection": "bic", "model": "glm", "params": {"family": "gamma"}},
        {"validation": Validation("loo")},
        {"model": "polynomial", "params": {"interactions": False}},
        {"model": "polynomial", "params": {"alpha": 1.0}},
        {"model": "polynomial", "tuning": Tuning({"alpha": [0.0, 0.1, 10.0]})},
        {"model": "gradient_descent", "params": {"epochs": 5}},
        {"model": "ridge", "scale": "none", "params": {"fit_intercept": False}},
    ],
    ids=str,
)
def test_selection_tuning_and_settings_are_reference_invariant(request_options):
    assert_reference_invariant(make_table(sparse=True), "y ~ x*a + a*b + c", **request_options)


@pytest.mark.parametrize("method", ["auto", "conformal"])
@pytest.mark.parametrize("model", ["ols", "glm", "huber", "quantile"])
def test_intervals_under_unequal_variance_are_reference_invariant(model, method):
    rng = np.random.default_rng(0)
    a, x = np.array([*rng.choice(list("ACDE"), 899), "B"]), rng.normal(size=900)
    noise = rng.normal(size=900) * np.where(a == "A", 6, 1)
    table = from_frame(pd.DataFrame({"a": a, "x": x, "y": 50 + x + noise}))
    expected, actual = (
        predict(
            fit_formula(table, "y ~ a + x", Validation(), model=model, steps=steps),
            table,
            0.9,
            Task(),
            method,
        )
        for steps in ((), OTHER_REFERENCES[:1])
    )
    widths = expected.upper - expected.lower
    assert widths[a == "A"].mean() > 2 * widths[a == "C"].mean()
    np.testing.assert_allclose([actual.lower, actual.upper], [expected.lower, expected.upper], rtol=1e-6)


@pytest.mark.parametrize("model", ["huber", "quantile"])
@pytest.mark.parametrize("seed", [1, 3])
def test_intervals_under_slightly_unequal_variance_are_reference_invariant(model, seed):
    rng = np.random.default_rng(seed)
    a, b, c = (rng.choice(levels, 500) for levels in (list("ABC"), list("uvw"), ["no", "yes"]))
    x = rng.uniform(1, 5, 500)
    scale = 1 + 0.35 * (a == "A") + (b == "w") * x / 6 + 0.3 * (c == "no")
    y = np.round(50 + 2 * x + scale * rng.normal(size=500))
    table = from_frame(pd.DataFrame({"a": a, "b": b, "c": c, "y": y}))
    assert_reference_invariant(table, "y ~ a + b + c", model=model)


def test_mode_imputation_breaks_ties_independently_of_the_reference():
    table = from_frame(pd.DataFrame({"a": ["A", "C"] * 5 + [None], "y": np.arange(11.0)}))
    steps = (Step("reference", "a", "C"), Step("impute", "a", "mode"))
    run = fit_formula(table, "y ~ a", Validation(folds=0), steps=steps)
    assert run.predicted[-1] == pytest.approx(np.mean([0, 2, 4, 6, 8, 10]))
