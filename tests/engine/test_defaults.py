"""Defaults under offsets, classes, groups, duplicate rows and split calendar columns."""

import calendar
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import signal

import regstudio


def get_warning_ids(run):
    return {check["id"] for check in run.to_dict()["checks"] if check["level"] == "warn"}


def get_baseline(comparison):
    return next(run for run in comparison.runs if run.model == "mean")


def simulate_exposures(family, slope=0.0, seed=0):
    rng = np.random.default_rng(seed)
    offset, x = rng.normal(size=(2, 300))
    eta = 0.5 + offset + slope * x
    y = {
        "gaussian": eta + rng.normal(size=300),
        "poisson": rng.poisson(np.exp(eta)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(-eta))),
    }[family]
    return pd.DataFrame({"o": offset, "x": x, "y": y})


def compare_with_offset(frame, family):
    return regstudio.compare(frame, formula="y ~ x + offset(o)", models=["glm"], params={"family": family})


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_baseline_with_offset_is_the_intercept_only_glm(family):
    frame = simulate_exposures(family)
    reference_family = getattr(sm.families, family.title())()
    expected = sm.GLM(frame.y, np.ones(300), reference_family, offset=frame.o).fit(tol=1e-12).fittedvalues
    baseline = get_baseline(compare_with_offset(frame, family))
    np.testing.assert_allclose(baseline.predict(frame).prediction, expected, rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
@pytest.mark.parametrize(("slope", "expected"), [(0.0, "mean"), (0.8, "glm")])
def test_predictors_get_no_credit_for_the_offset(family, slope, expected):
    comparisons = (compare_with_offset(simulate_exposures(family, slope, seed), family) for seed in range(10))
    assert sum(comparison.recommended.model == expected for comparison in comparisons) >= 8


def test_baseline_refuses_an_offset_without_its_logarithm():
    frame = simulate_exposures("poisson")
    with pytest.raises(regstudio.InputError, match=r"log\(o\)"):
        compare_with_offset(frame.assign(o=np.exp(frame.o)), "poisson")


def test_baseline_script_uses_the_offset(tmp_path):
    simulate_exposures("poisson").to_csv(tmp_path / "counts.csv", index=False)
    baseline = get_baseline(compare_with_offset(tmp_path / "counts.csv", "poisson"))
    baseline.report(tmp_path / "baseline.py")
    subprocess.run([sys.executable, "baseline.py", "--output", "out.csv"], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.csv").prediction, baseline.run.predicted, rtol=1e-6
    )


@pytest.mark.parametrize("classes", [("Died", "Lived"), (1, 2)])
def test_baseline_models_the_positive_class(classes):
    frame = pd.DataFrame({"x": np.sin(np.arange(100)), "y": np.tile(np.repeat(classes, [1, 4]), 20)})
    params = {"family": "binomial", "positive_class": str(classes[0])}
    baseline = get_baseline(regstudio.compare(frame, "y", models=["glm"], params=params))
    assert baseline.positive_class == str(classes[0])
    np.testing.assert_allclose(baseline.predict(frame).prediction, 0.2)


@pytest.mark.parametrize("model", ["knn", "lwr", "kernel_ridge", "mlp"])
def test_auto_settings_do_not_memorize_groups(model):
    rng = np.random.default_rng(0)
    patients, features = np.repeat(np.arange(60), 8), list("abcdefgh")
    frame = pd.DataFrame(rng.normal(size=(60, 8))[patients], columns=features).assign(patient=patients)
    frame["y"] = frame.a + rng.normal(size=60)[patients] + 0.3 * rng.normal(size=480)
    run = regstudio.fit(frame, "y", features=features, group="patient", model=model)
    # The true R² is 0.48. A model that memorizes each patient does worse than the mean on new patients.
    assert run.metrics["cv"]["r2"] > 0


def test_auto_settings_do_not_memorize_neighbors_in_time():
    noise = np.random.default_rng(0).normal(size=(600, 9))
    frame = pd.DataFrame(signal.lfilter([1], [1, -0.95], noise, axis=0)).add_prefix("x")
    frame = frame.rename(columns={"x8": "y"}).assign(t=np.arange(600))
    run = regstudio.fit(frame, "y", features=list(frame.columns[:8]), time="t", model="knn", cv=0)
    # The predictors are independent of the target, so more neighbors are better. Leave-one-out picks 1 to 3.
    assert run.params["n_neighbors"] >= 10


def test_rows_of_different_subjects_are_not_duplicates(shared_data):
    frame = pd.read_csv(shared_data / "faults/results/chick_weight.csv")
    formula = "weight ~ Time + C(Diet)"
    assert "duplicates" not in get_warning_ids(regstudio.fit(frame, formula=formula))
    copied = pd.concat([frame, frame[::3]], ignore_index=True)
    copied["row_id"] = copied.index
    assert "duplicates" in get_warning_ids(regstudio.fit(copied, formula=formula))


@pytest.mark.parametrize("months", [range(1, 13), calendar.month_name[1:]])
@pytest.mark.parametrize("is_series", [True, False])
def test_year_and_month_columns_order_a_shuffled_series(months, is_series):
    noise = np.random.default_rng(0).normal(size=144)
    frame = pd.DataFrame({"Year": np.repeat(np.arange(2000, 2012), 12), "Month": list(months) * 12})
    frame = frame.assign(y=noise.cumsum() if is_series else noise).sample(frac=1, random_state=0)
    validation = regstudio.fit(frame, "y").to_dict()["validation"]
    expected = ("time", "Year") if is_series else ("kfold", None)
    assert (validation["scheme"], validation["time_column"]) == expected
