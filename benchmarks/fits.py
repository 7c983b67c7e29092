"""Single fits beside scikit-learn, scikit-learn-intelex, statsmodels, glum and LightGBM.

Both sides fit and then score the training rows. Only the public API is used, so PYTHONPATH can select
another release. Peers are imported late, so --no-peers runs without them.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from datasets import load_california, make_friedman, make_linear, split_target
from harness import (
    DEFAULT_HEADER,
    OPTIONS,
    Results,
    is_selected,
    limit_rows,
    measure_time,
    print_note,
)
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import regstudio

# RegStudio's R² may be lower than a peer's by at most this much.
R2_TOLERANCE = 0.01


def iter_peers(model: str, params: dict[str, Any]) -> Iterator[tuple[str, BaseEstimator, float]]:
    """Yield each peer's name, its estimator, and the minimum ratio of its time to RegStudio's."""
    import sklearnex.ensemble
    import sklearnex.svm
    from sklearn import ensemble, svm
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    if model == "forest":
        params = {"n_jobs": -1, "random_state": 0, **params}
        yield "scikit-learn", ensemble.RandomForestRegressor(**params), 6
        yield "scikit-learn-intelex", sklearnex.ensemble.RandomForestRegressor(**params), 2
    elif model == "svr":
        yield "scikit-learn", make_pipeline(StandardScaler(), svm.SVR(**params)), 3
        yield "scikit-learn-intelex", make_pipeline(StandardScaler(), sklearnex.svm.SVR(**params)), 2
    else:
        process = GaussianProcessRegressor(ConstantKernel() * RBF() + WhiteKernel(), normalize_y=True)
        yield "scikit-learn", make_pipeline(StandardScaler(), process), 2


def fit_and_score(estimator: BaseEstimator, x: np.ndarray, y: np.ndarray) -> float:
    return estimator.fit(x, y).score(x, y)


def measure_model(
    results: Results, case: str, train: pd.DataFrame, test: pd.DataFrame, model: str, **params: Any
) -> None:
    """Time the fit on `train`, and check that its R² on `test` matches each peer's."""
    if not is_selected(case := f"{model}, {case}"):
        return
    scaling = {} if model == "forest" else {"scale": "standard"}
    fit_model = partial(regstudio.fit, target="y", model=model, params=params, cv=0, **scaling)
    fit_model(train[:100])  # Loads the compiled kernels.
    seconds, result = measure_time(lambda: fit_model(train))
    if OPTIONS.no_peers:
        results.add_time(case, seconds)
        return
    r2 = r2_score(test["y"], result.predict(test)["prediction"])
    for peer_name, estimator, min_ratio in iter_peers(model, params):
        fit_peer = partial(fit_and_score, estimator, *split_target(train))
        results.add_comparison(case, seconds, peer_name, fit_peer, min_ratio)
        peer_r2 = estimator.score(*split_target(test))
        print_note(f"{case}: R² {r2:.4f}, {peer_name} {peer_r2:.4f}")
        results.check_goal(f"{case}: R²", r2 >= peer_r2 - R2_TOLERANCE)


def measure_nonlinear_models(results: Results) -> None:
    california = load_california()
    shuffled = california.sample(frac=1, random_state=0)
    wide = make_friedman(limit_rows(14_000), 200)
    test_count = 100 if OPTIONS.smoke else 4_000
    for case, frame, params in (
        ("California", shuffled, {}),
        ("10,000 × 200", wide, {"max_features": "sqrt"}),
    ):
        train, test = frame[test_count:], frame[:test_count]
        measure_model(results, case, train, test, "forest", n_estimators=100, **params)
    # The kernel models use every row for training, so their R² is compared on those rows.
    measure_model(results, "California", california, california, "svr", C=1.0, epsilon=0.1)
    sample = california.sample(limit_rows(2_000), random_state=0)
    measure_model(results, "2,000 rows of California", sample, sample, "gaussian_process")


def measure_linear_model(results: Results, case: str, family: str) -> None:
    """Time the fit with standard errors, and check those against statsmodels'."""
    frame = make_linear(limit_rows(1_000_000), family)
    is_ols = family == "gaussian"
    options = {"model": "ols"} if is_ols else {"model": "glm", "params": {"family": family}}
    regstudio.fit(frame[:100], "y", cv=0, **options)  # Loads the compiled kernels.
    seconds, coefficients = measure_time(lambda: regstudio.fit(frame, "y", cv=0, **options).coefficients)
    if OPTIONS.no_peers:
        results.add_time(case, seconds)
        return

    import statsmodels.api as sm
    from glum import GeneralizedLinearRegressor

    x, y = split_target(frame)
    families = {"poisson": sm.families.Poisson(), "gamma": sm.families.Gamma(sm.families.links.Log())}

    def fit_statsmodels() -> tuple[np.ndarray, np.ndarray]:
        design = sm.add_constant(x)
        fitted = (sm.OLS(y, design) if is_ols else sm.GLM(y, design, families[family])).fit()
        return fitted.bse, fitted.fittedvalues

    def fit_glum() -> tuple[np.ndarray, np.ndarray]:
        fitted = GeneralizedLinearRegressor(family=family, link="log", alpha=0).fit(x, y)
        return fitted.std_errors(x, y, robust=False), fitted.predict(x)

    peer_seconds, (expected_errors, _) = measure_time(fit_statsmodels)
    np.testing.assert_allclose(coefficients["se"], expected_errors, rtol=1e-9 if is_ols else 1e-5)
    results.add_ratio(case, seconds, "statsmodels", peer_seconds, 6 if is_ols else 8)
    if not is_ols:
        results.add_comparison(case, seconds, "glum", fit_glum, 1)


def measure_store_fit(row_count: int, is_peer: bool) -> tuple[float, int, float]:
    """Return the CPU seconds and peak resident size of this process's boosting fit, and the test R²."""
    import resource

    import lightgbm

    frame, rng = make_friedman(row_count + 1_000, 10), np.random.default_rng(1)
    codes = rng.integers(5_000, size=len(frame))
    frame["store"] = pd.Categorical.from_codes(codes, [f"s{code}" for code in range(5_000)])
    frame["y"] += rng.normal(0, 3, 5_000)[codes]
    train, test = frame[:row_count], frame[row_count:]
    if is_peer:
        peer = lightgbm.LGBMRegressor(n_estimators=100, max_depth=5, num_leaves=32, verbosity=-1)
        x = train.drop(columns="y")
        start = time.process_time()
        peer.fit(x, train["y"]).predict(x)
    else:
        fit_model = partial(regstudio.fit, target="y", model="boosting", params={"n_estimators": 100}, cv=0)
        fit_model(train[:100])  # Loads the compiled kernels.
        start = time.process_time()
        result = fit_model(train)
    # Read before `result.predict`, whose first call refits the model to calibrate prediction intervals.
    seconds, peak_size = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    predicted = peer.predict(test.drop(columns="y")) if is_peer else result.predict(test)["prediction"]
    return seconds, peak_size, r2_score(test["y"], predicted)


def measure_large_category(results: Results, case: str) -> None:
    """Compare with LightGBM's native categorical splits, in one new process per side."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        measure_side = partial(pool.submit, measure_store_fit, limit_rows(1_000_000))
        seconds, peak_size, r2 = measure_side(is_peer=False).result()
        if OPTIONS.no_peers:
            results.add_time(case, seconds)
            return
        peer_seconds, peer_peak_size, peer_r2 = measure_side(is_peer=True).result()
    print_note(f"{case}: {seconds:.1f} s, R² {r2:.4f}; LightGBM {peer_seconds:.1f} s, R² {peer_r2:.4f}")
    for name, ratio in {"CPU time": seconds / peer_seconds, "memory": peak_size / peer_peak_size}.items():
        results.add_value(f"{case}: {name}", f"{ratio:.2f}× LightGBM's", "at most 1.5×", ratio <= 1.5)
    results.check_goal(f"{case}: R²", r2 >= peer_r2 - R2_TOLERANCE)


def main() -> None:
    results = Results()
    print(DEFAULT_HEADER)
    # First, because a child process inherits this one's peak resident size.
    if is_selected(case := "boosting, 1M rows with 5,000 levels"):
        measure_large_category(results, case)
    measure_nonlinear_models(results)
    for name, family in {"ols": "gaussian", "glm (poisson)": "poisson", "glm (gamma)": "gamma"}.items():
        if is_selected(case := f"{name}, 1M × 20"):
            measure_linear_model(results, case, family)
    results.set_exit_status()


if __name__ == "__main__":
    main()
