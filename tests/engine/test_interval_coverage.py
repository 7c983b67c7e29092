"""Seeded simulations: 95 % prediction intervals must cover in each subgroup, not only on average."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from regstudio.core.task import Task
from regstudio.data.readers import read_file
from regstudio.data.steps import Step
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.inspection.what_if import compute_profile
from regstudio.engine.prediction.predict import predict
from regstudio.models.common.predictive import compute_quantiles
from regstudio.plots.figure import Band
from regstudio.plots.fitted import plot_fitted_curve
from tests.tables import fit_run, make_dataset, make_linear_columns


def simulate_weighted(rng, row_count, exponent=0.5):
    x, weights = rng.normal(size=row_count), rng.choice([1.0, 100.0], row_count)
    return {"x": x, "w": weights, "y": 2 * x + 3 * rng.normal(size=row_count) / weights**exponent}


def simulate_growing_noise(rng, row_count):
    x = rng.uniform(1, 10, row_count)
    return {"x": x, "y": 2 * x - 8 + 0.5 * x * rng.normal(size=row_count)}


def simulate_groups(rng, row_count):
    codes = rng.integers(0, 3, row_count)
    noise = np.array([4.0, 1.0, 0.3])[codes] * rng.normal(size=row_count)
    return {"group": np.array(["a", "b", "c"])[codes].tolist(), "code": codes, "y": codes + noise}


def measure_coverage(simulate, subgroup_column, row_count=200, seed_count=8, omit=None, **request):
    """Return the coverage of all new rows, and of the lowest and highest 15 % of `subgroup_column`."""
    coverages = []
    for seed in range(seed_count):
        rng = np.random.default_rng(seed)
        run, new = fit_run(simulate(rng, row_count), **request), simulate(rng, 1500)
        table = make_dataset(**{name: values for name, values in new.items() if name != omit})
        result = predict(run, table, 0.95, Task())
        is_covered, values = (result.lower <= new["y"]) & (new["y"] <= result.upper), new[subgroup_column]
        lower, upper = np.quantile(values, [0.15, 0.85])
        coverages.append([is_covered[mask].mean() for mask in (..., values <= lower, values >= upper)])
    return np.mean(coverages, axis=0)


@pytest.mark.parametrize("model", ["ols", "glm", "bayesian", "polynomial", "ridge", "huber", "tree"])
def test_light_and_heavy_rows_are_both_covered(model):
    assert measure_coverage(simulate_weighted, "w", weights="w", model=model) == pytest.approx(
        0.95, abs=0.025
    )


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_weights_that_are_not_precisions_do_not_narrow_the_interval(model):
    coverage = measure_coverage(lambda *args: simulate_weighted(*args, 0), "w", weights="w", model=model)
    assert coverage == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_rows_without_a_weight_are_covered_on_average(model):
    coverage = measure_coverage(simulate_weighted, "w", omit="w", weights="w", model=model)
    assert coverage[0] == pytest.approx(0.95, abs=0.02)


def test_a_weighted_gaussian_glm_matches_statsmodels():
    import statsmodels.api as sm

    columns = simulate_weighted(np.random.default_rng(0), 60)
    run = fit_run(columns, weights="w", model="glm")
    design = sm.add_constant(columns["x"])
    reference = sm.WLS(columns["y"], design, columns["w"]).fit().get_prediction(design, weights=columns["w"])
    result = predict(run, run.dataset, 0.95, Task())
    np.testing.assert_allclose(np.column_stack([result.lower, result.upper]), reference.conf_int(obs=True))


@pytest.mark.parametrize(
    "options",
    [{}, {"params": {"covariance": "hc3"}}, {"model": "glm"}, {"model": "bayesian"}, {"model": "ridge"}],
    ids=str,
)
def test_the_noisy_end_is_covered(options):
    assert measure_coverage(simulate_growing_noise, "x", **options) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_the_noisy_end_is_covered_from_few_rows(model):
    assert measure_coverage(simulate_growing_noise, "x", 50, 20, model=model).min() > 0.91


def test_all_levels_are_covered_for_any_reference_level():
    _, high_noise, low_noise = measure_coverage(simulate_groups, "code", terms=("group",))
    # The pooled standard error of the fit overstates that of the low-variance level.
    assert high_noise == pytest.approx(0.95, abs=0.025) and 0.93 < low_noise < 0.995
    columns = simulate_groups(np.random.default_rng(0), 200)
    runs = [fit_run(columns, terms=("group",), steps=(Step("reference", "group", level),)) for level in "ac"]
    first, second = (predict(run, run.dataset, 0.95, Task()).upper for run in runs)
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_equal_variance_keeps_the_exact_interval():
    runs = (fit_run(make_linear_columns(60, seed=seed), cv=0, test_size=0.1) for seed in range(60))
    kinds = [predict(run, run.dataset, 0.95, Task()).interval.kind for run in runs]
    assert kinds.count("exact") >= 58


def test_the_check_the_plot_and_the_description_agree_with_the_interval():
    run = fit_run(simulate_growing_noise(np.random.default_rng(0), 300))
    marks = plot_fitted_curve(run, run.table["x"], (), Task()).panels[0].marks
    band = next(mark for mark in marks if isinstance(mark, Band) and "new row" in mark.label)
    result = predict(run, make_dataset(x=band.x), 0.95, Task())
    np.testing.assert_allclose([band.lower, band.upper], [result.lower, result.upper])
    assert "widens" in str(result.interval)
    warning = next(check for check in run_checks(run, Task()) if check.id == "unequal_variance")
    assert warning.level == "warn" and "standard errors" in warning.message


def test_the_profiler_uses_the_weight():
    run = fit_run(simulate_weighted(np.random.default_rng(0), 100), weights="w")
    for weight in (1.0, 100.0, np.nan):
        expected = predict(run, make_dataset(x=[0.5], w=[weight]), 0.9, Task())
        result = compute_profile(run, np.array([0.5]), [0], 0.9, Task(), weight=weight)
        assert result.upper == pytest.approx(expected.upper[0])


SAMPLERS = {
    "poisson": lambda rng, means: rng.poisson(means),
    "negative_binomial": lambda rng, means: rng.poisson(means * rng.gamma(2, 0.5, len(means))),
    "gamma": lambda rng, means: means * rng.gamma(2, 0.5, len(means)),
    "inverse_gaussian": lambda rng, means: rng.wald(means, 20),
    "tweedie": lambda rng, means: rng.gamma(rng.poisson(np.sqrt(means)), np.sqrt(means)),
}


@pytest.mark.parametrize(
    ("family", "true_family"), [*((name, name) for name in SAMPLERS), ("poisson", "negative_binomial")]
)
def test_small_and_large_exposures_are_both_covered(family, true_family):
    def simulate_columns(rng, row_count):
        x, exposure = rng.normal(size=row_count), np.exp(rng.uniform(0, 6, row_count))
        return {
            "x": x,
            "exposure": exposure,
            "y": SAMPLERS[true_family](rng, 0.1 * exposure * np.exp(0.4 * x)),
        }

    options = {"model": "glm", "params": {"family": family}, "offset": "log(exposure)"}
    _, small, large = measure_coverage(simulate_columns, "exposure", 400, 5, **options)
    # An interval of whole numbers around a small mean can only cover more than its level.
    assert small > 0.92 and large == pytest.approx(0.95, abs=0.03)


def test_poisson_interval_is_narrow_for_a_small_exposure(shared_data):
    table = read_file(shared_data / "tables" / "car_claims.csv")
    options = {"model": "glm", "params": {"family": "poisson"}, "offset": "LogHolders"}
    run = fit_run(table, target="Claims", terms=("C(District)", "Group", "Age"), **options)
    result, row = predict(run, table, 0.95, Task()), table["Holders"].values == 3
    assert (result.lower[row].tolist(), result.upper[row].tolist()) == ([0], [3])


def test_counts_with_the_poisson_variance_get_poisson_quantiles():
    means = np.geomspace(0.01, 5000, 40)
    for probability in (0.025, 0.975):
        quantiles = compute_quantiles({"family": "poisson"}, means, means, probability, True)
        assert quantiles.tolist() == stats.poisson.ppf(probability, means).tolist()


def test_inverse_gaussian_quantiles_match_scipy():
    means, shape = np.geomspace(0.1, 500, 30), 20.0
    quantiles = compute_quantiles({"family": "inverse_gaussian"}, means, means**3 / shape, 0.975, False)
    np.testing.assert_allclose(quantiles, stats.invgauss.ppf(0.975, means / shape, scale=shape), rtol=1e-4)


@pytest.mark.parametrize("model", ["ols", "bayesian", "ridge", "tree"])
@pytest.mark.parametrize("target", ["count", "amount", "proportion"])
def test_intervals_stay_in_the_targets_range(model, target):
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    latent = x + rng.normal(size=150)
    y = {"count": rng.poisson(np.exp(x)), "amount": np.exp(latent), "proportion": stats.norm.cdf(latent)}
    run = fit_run({"x": x, "y": y[target]}, model=model)
    result = predict(run, run.dataset, 0.99, Task())
    assert result.lower.min() == 0
    assert target != "proportion" or result.upper.max() == 1
    notes = np.array([*result.note.levels, ""])[result.note.values]
    assert all("outside the target's range" in note for note in notes[result.prediction < 0])


def test_an_extrapolation_may_leave_a_range_that_was_only_observed():
    run = fit_run(make_linear_columns(column_count=1))
    result = predict(run, make_dataset(x0=[-100.0]), 0.95, Task())
    assert result.lower < result.prediction < result.upper < 0


def test_a_legacy_run_keeps_its_unadjusted_interval():
    run = fit_run(simulate_growing_noise(np.random.default_rng(0), 200))
    legacy = predict(replace(run, has_legacy_intervals=True, cache={}), run.dataset, 0.95, Task())
    np.testing.assert_array_equal(legacy.upper, predict(run, run.dataset, 0.95, Task(), "exact").upper)
    assert "Refit" in str(legacy.interval)
