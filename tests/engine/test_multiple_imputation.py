"""`na_action="multiple"` pools inference over imputations, and predicts without the target."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regstudio
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.inference.rubin import pool_coefficients, pool_wald_test
from regstudio.models.outputs import Coefficients

TRUE_COEFFICIENTS = {"x": 1.0, "z": -0.5, "g[b]": 0.8}


def simulate_frame(seed, row_count=200, has_missing_category=False):
    """About 30 % of `x` is missing at random, depending on the target and on `z`."""
    rng = np.random.default_rng(seed)
    z, is_b = rng.normal(size=row_count), rng.random(row_count) < 0.5
    x = 0.5 * z + rng.normal(size=row_count)
    y = x - 0.5 * z + 0.8 * is_b + rng.normal(size=row_count)
    frame = pd.DataFrame({"x": x, "z": z, "g": np.where(is_b, "b", "a"), "y": y})
    for name in ("x", "g") if has_missing_category else ("x",):
        frame.loc[rng.random(row_count) < special.expit(0.8 * y + 0.4 * z - 1.45), name] = None
    return frame


def fit_pooled(frame, **options):
    return regstudio.fit(frame, **{"formula": "y ~ x + z + g", "na_action": "multiple", "cv": 0, **options})


def test_intervals_cover_the_true_coefficients():
    expected, is_covered, slopes = pd.Series(TRUE_COEFFICIENTS), [], []
    for seed in range(100):
        table = fit_pooled(simulate_frame(seed), jobs=1).coefficients.loc[expected.index]
        is_covered.append((table.ci_low < expected) & (expected < table.ci_high))
        slopes.append(table.estimate["x"])
    assert 0.93 <= np.mean(is_covered) <= 0.97
    assert np.mean(slopes) == pytest.approx(1, abs=0.03)


def test_pooling_follows_rubin_and_barnard():
    estimates = np.array([[1.0], [2.0], [3.0]])
    tables = [Coefficients(("x",), row, np.array([2.0]), p_value=np.zeros(1)) for row in estimates]
    pooled = pool_coefficients(tables, 10, 0.95)
    # Within variance 4 and between variance 1 give a total of 16/3, of which a quarter is due to missingness.
    se, df = np.sqrt(16 / 3), 1 / (0.25**2 / 2 + 1 / (11 / 13 * 10 * 0.75))
    assert pooled.se[0] == pytest.approx(se)
    assert pooled.ci_high[0] == pytest.approx(2 + stats.t.ppf(0.975, df) * se)
    assert pooled.p_value[0] == pytest.approx(2 * stats.t.sf(2 / se, df))
    assert pool_wald_test(estimates, np.array([[4.0]]), 10).p_value == pytest.approx(pooled.p_value[0])


@pytest.mark.parametrize("model", ["ols", "glm", "polynomial", "huber", "quantile", "bayesian"])
def test_models_with_standard_errors_are_pooled(model, tmp_path):
    result = fit_pooled(simulate_frame(0, has_missing_category=True), model=model, cv=3)
    table, document = result.coefficients, result.to_dict()
    assert not any("missing" in term for term in table.index)
    assert table.se["x"] > 0
    assert document["rows"]["used"] == 200
    assert document["statistics"]["imputations"] == 20
    assert document["statistics"]["aic"] is None
    assert inference.compute_residual_tests(result.run, Task()) is None
    result.report(tmp_path / "report.html")
    assert "Rubin" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [{"model": "forest"}, {"model": "polynomial", "params": {"alpha": 1}}])
def test_models_without_standard_errors_are_refused(options):
    with pytest.raises(InputError, match="no standard errors"):
        fit_pooled(simulate_frame(0), **options)


def test_held_out_targets_affect_neither_predictions_nor_coefficients():
    frame = simulate_frame(0)
    first = fit_pooled(frame, test_size=0.25, cv=3)
    kept = fit_pooled(frame, test_size=0.25, cv=3, na_action="keep")
    np.testing.assert_array_equal(first.run.cv_predicted, kept.run.cv_predicted)
    frame.loc[first.run.rows.test, "y"] += 100
    second = fit_pooled(frame, test_size=0.25, cv=3)
    np.testing.assert_array_equal(first.run.predicted, second.run.predicted)
    pd.testing.assert_frame_equal(first.coefficients, second.coefficients)


def test_complete_data_give_the_ordinary_table():
    frame = simulate_frame(0).dropna()
    pd.testing.assert_frame_equal(
        fit_pooled(frame).coefficients, fit_pooled(frame, na_action="drop").coefficients
    )


def test_logarithm_of_an_imputed_column_is_defined():
    frame = simulate_frame(0).assign(x=lambda frame: np.exp(frame.x))
    assert fit_pooled(frame, formula="y ~ log(x) + z + g").coefficients.se.notna().all()


def test_rows_dropped_offers_multiple_imputation():
    checks = run_checks(fit_pooled(simulate_frame(0), na_action="drop").run, Task())
    check = next(check for check in checks if check.id == "rows_dropped")
    assert [fix.request.na_action for fix in check.fixes] == ["keep", "multiple"]


@pytest.mark.parametrize(("column", "expected_level"), [("y", "ok"), ("z", "warn")])
def test_separation_is_checked_on_the_imputed_fits(column, expected_level):
    frame = simulate_frame(0)
    # With `y`, only the indicator of a missing `x` separates the classes.
    frame["event"] = (frame[column] > 0) | (frame.x.isna() & (column == "y"))
    checks = run_checks(fit_pooled(frame, formula="event ~ x + z", model="glm").run, Task())
    assert next(check.level for check in checks if check.id == "separation") == expected_level


def test_command_line_gives_the_same_pooled_table(tmp_path):
    simulate_frame(0).to_csv(path := tmp_path / "data.csv", index=False)
    arguments = ["fit", path, "--target", "y", "--na-action", "multiple", "--json"]
    document = json.loads(subprocess.check_output([sys.executable, "-m", "regstudio", *arguments]))
    expected = fit_pooled(path).coefficients.se.tolist()
    assert [record["se"] for record in document["coefficients"]] == pytest.approx(expected)


def test_comparison_pools_only_models_with_standard_errors():
    comparison = regstudio.compare(simulate_frame(0), "y", models=["ols", "ridge"], na_action="multiple")
    na_actions = {run.request.model: run.request.na_action for run in comparison.project.runs}
    assert na_actions == {"mean": "keep", "ols": "multiple", "ridge": "keep"}
