"""The eight standard searches on California, beside GridSearchCV and a specialist, and Compare all.

The peers take about half an hour. Only the public API is used, so PYTHONPATH can select another release.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from datasets import load_california, split_target
from harness import (
    DATA_DIRECTORY,
    DEFAULT_HEADER,
    OPTIONS,
    Results,
    format_ratio,
    format_seconds,
    is_selected,
    measure_time,
    print_note,
    print_row,
)
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import regstudio

HEADER = """\
| Search | RegStudio | GridSearchCV | Ratio | Strongest specialist | Ratio |
|---|---:|---:|---:|---|---:|"""
MIN_RATIO, MIN_TOTAL_RATIO, MAX_MSE_RATIO = 10, 30, 1.01
ALPHAS = np.logspace(-4, 4, 50).tolist()
L1_RATIOS = np.linspace(0, 1, 10).tolist()


@dataclass(frozen=True)
class Search:
    model: str
    estimator: BaseEstimator
    grid: dict[str, list[Any]]
    # Further keyword arguments of `regstudio.fit`.
    options: dict[str, Any] = field(default_factory=dict)

    def get_grid(self) -> dict[str, list[Any]]:
        return {name: values[:2] for name, values in self.grid.items()} if OPTIONS.smoke else self.grid


SEARCHES = [
    Search("knn", neighbors.KNeighborsRegressor(), {"n_neighbors": list(range(1, 31))}, {"scale": "none"}),
    Search("ridge", linear_model.Ridge(), {"alpha": ALPHAS}, {"scale": "standard"}),
    Search("lasso", linear_model.Lasso(), {"alpha": ALPHAS}, {"scale": "standard"}),
    Search(
        "elastic_net",
        linear_model.ElasticNet(),
        {"alpha": ALPHAS, "l1_ratio": L1_RATIOS},
        {"scale": "standard"},
    ),
    Search(
        "tree",
        tree.DecisionTreeRegressor(random_state=42),
        {
            "max_depth": [5, 10, 15, 20, None],
            "min_samples_split": [2, 5, 10],
            "min_samples_leaf": [1, 2, 4],
            "max_features": ["sqrt", "log2", None],
        },
    ),
    Search(
        "forest",
        ensemble.RandomForestRegressor(random_state=42),
        {"n_estimators": [50, 100, 200], "max_depth": [None, 10, 20], "min_samples_split": [2, 5, 10]},
    ),
    Search(
        "boosting",
        ensemble.GradientBoostingRegressor(random_state=42),
        {"n_estimators": [100, 200, 300], "learning_rate": [0.05, 0.1, 0.2], "max_depth": [3, 4, 5]},
        {"cv": 3},
    ),
    Search(
        "svr",
        svm.SVR(),
        {"C": [1, 10, 100], "epsilon": [0.1, 0.2, 0.5], "gamma": ["scale", "auto"]},
        {"scale": "standard", "features": ["MedInc", "AveRooms", "AveOccup", "HouseAge"]},
    ),
]


def run_grid_search(search: Search, estimator: BaseEstimator, x: np.ndarray, y: np.ndarray) -> float:
    """Return the best cross-validated MSE. The scaler is fitted within each fold, as in RegStudio."""
    grid, fold_count = search.get_grid(), search.options.get("cv", 5)
    if search.options.get("scale") == "standard":
        estimator = Pipeline([("scale", StandardScaler()), ("model", estimator)])
        grid = {f"model__{name}": values for name, values in grid.items()}
    grid_search = GridSearchCV(estimator, grid, cv=fold_count, scoring="neg_mean_squared_error", n_jobs=-1)
    return -grid_search.fit(x, y).best_score_


def build_specialist(search: Search) -> tuple[str, Callable[[np.ndarray, np.ndarray], object]]:
    """Return the name and the fit function of the fastest known alternative to plain GridSearchCV."""
    grid = search.get_grid()
    match search.model:
        case "ridge":
            name, estimator = "RidgeCV, leave-one-out", linear_model.RidgeCV(grid["alpha"])
        case "lasso":
            name, estimator = "LassoCV", linear_model.LassoCV(alphas=grid["alpha"], cv=5, n_jobs=-1)
        case "elastic_net":
            name = "ElasticNetCV"
            estimator = linear_model.ElasticNetCV(
                alphas=grid["alpha"], l1_ratio=grid["l1_ratio"], cv=5, n_jobs=-1
            )
        case "boosting":
            from lightgbm import LGBMRegressor

            return "LightGBM", partial(run_grid_search, search, LGBMRegressor(n_jobs=1, verbose=-1))
        case _:
            from sklearnex.ensemble import RandomForestRegressor
            from sklearnex.neighbors import KNeighborsRegressor
            from sklearnex.svm import SVR

            estimators = {
                "knn": KNeighborsRegressor(),
                "forest": RandomForestRegressor(random_state=42),
                "svr": SVR(),
            }
            return "scikit-learn-intelex", partial(run_grid_search, search, estimators[search.model])
    return name, make_pipeline(StandardScaler(), estimator).fit


def print_search_row(case: str, durations: list[float], specialist_name: str = "") -> None:
    """`durations` holds RegStudio's time, then GridSearchCV's and the specialist's unless --no-peers."""
    seconds, *peer_durations = durations
    cells = [""] * 4
    if peer_durations:
        grid_seconds, specialist_seconds = peer_durations
        cells = [
            format_seconds(grid_seconds),
            format_ratio(grid_seconds / seconds),
            f"{specialist_name} {format_seconds(specialist_seconds)}".strip(),
            format_ratio(specialist_seconds / seconds),
        ]
    print_row(case, format_seconds(seconds), *cells)


def measure_search(results: Results, search: Search, frame: pd.DataFrame) -> list[float]:
    """Print the row of `search`, and return its durations in the order of `print_search_row`."""
    options = {"model": search.model, "grid": search.get_grid(), "test_size": 0.2, **search.options}
    regstudio.fit(frame[:200], "y", **options)  # Loads the compiled kernels.
    seconds, result = measure_time(lambda: regstudio.fit(frame, "y", **options), max_repeats=10)
    # The best candidate's own MSE is what GridSearchCV reports; the run's CV metrics can differ from it.
    mse = min(candidate["mse"] for candidate in result.to_dict()["search"]["candidates"])
    print_note(f"{search.model}: best MSE {mse:.4f}")
    if OPTIONS.no_peers:
        print_search_row(search.model, [seconds])
        return [seconds]

    train = train_test_split(frame, test_size=0.2, random_state=42)[0]
    x, y = split_target(train[[*search.options["features"], "y"]] if "features" in search.options else train)
    grid_seconds, grid_mse = measure_time(lambda: run_grid_search(search, search.estimator, x, y), budget=4)
    print_note(f"{search.model}: GridSearchCV's MSE {grid_mse:.4f}")
    if search.model == "tree":
        specialist_name, specialist_seconds = "none, so GridSearchCV", grid_seconds
    else:
        specialist_name, fit_specialist = build_specialist(search)
        specialist_seconds = measure_time(lambda: fit_specialist(x, y))[0]
    results.check_goal(f"{search.model} MSE", mse <= MAX_MSE_RATIO * grid_mse)
    results.check_goal(f"{search.model} beside GridSearchCV", grid_seconds >= MIN_RATIO * seconds)
    results.check_goal(f"{search.model} beside its specialist", specialist_seconds >= seconds)
    durations = [seconds, grid_seconds, specialist_seconds]
    print_search_row(search.model, durations, specialist_name)
    return durations


def measure_searches(results: Results, frame: pd.DataFrame) -> None:
    print(HEADER)
    selected = [search for search in SEARCHES if is_selected(f"{search.model} search")]
    durations = [measure_search(results, search, frame) for search in selected]
    if len(selected) == len(SEARCHES):
        totals = np.sum(durations, axis=0).tolist()
        print_search_row("**All eight**", totals)
        results.check_goal("All eight", OPTIONS.no_peers or totals[1] >= MIN_TOTAL_RATIO * totals[0])


def measure_binary_search(results: Results, search: Search, frame: pd.DataFrame) -> None:
    """Print the row of `search` on `frame`, with the target cut at its median and scored by log loss."""
    case = f"{search.model}, yes/no target"
    if not is_selected(f"{case} search"):
        return
    frame = frame.assign(y=(frame["y"] > frame["y"].median()).astype(int))
    grid, estimator = search.get_grid(), search.estimator
    run_search = partial(regstudio.fit, target="y", model=search.model, grid=grid, **search.options)
    run_search(frame[:200])  # Loads the compiled kernels.
    seconds, result = measure_time(lambda: run_search(frame), max_repeats=10)
    loss = min(candidate["log_loss"] for candidate in result.to_dict()["search"]["candidates"])
    print_note(f"{case}: best log loss {loss:.4f}")
    if OPTIONS.no_peers:
        print_search_row(case, [seconds])
        return
    if search.model == "lasso":
        # LogisticRegression sums the loss over a fold's training rows, where the lasso averages it.
        grid = {"model__alpha": [alpha * 0.8 * len(frame) for alpha in grid["alpha"]]}
    grid_search = GridSearchCV(estimator, grid, cv=5, scoring="neg_log_loss", n_jobs=-1)
    grid_seconds = measure_time(lambda: grid_search.fit(*split_target(frame)), budget=4)[0]
    print_note(f"{case}: GridSearchCV's log loss {-grid_search.best_score_:.4f}")
    results.check_goal(f"{case} beside GridSearchCV", grid_seconds >= MIN_RATIO * seconds)
    specialist_name, specialist_seconds = "none, so GridSearchCV", grid_seconds
    if search.model == "lasso":
        path_search = linear_model.LogisticRegressionCV(
            alphas=grid["model__alpha"], l1_ratios=[1], cv=5, scoring="neg_log_loss", n_jobs=-1
        )
        fit_specialist = partial(make_pipeline(StandardScaler(), path_search).fit, *split_target(frame))
        specialist_name, specialist_seconds = "LogisticRegressionCV", measure_time(fit_specialist)[0]
        results.check_goal(f"{case} beside its specialist", specialist_seconds >= seconds)
    print_search_row(case, [seconds, grid_seconds, specialist_seconds], specialist_name)


def measure_binary_searches(results: Results, california: pd.DataFrame) -> None:
    """The lasso uses every row. The forest uses 2,000, with scikit-learn's classifier defaults."""
    grids = {search.model: search.grid for search in SEARCHES}
    lasso = Pipeline([("scale", StandardScaler()), ("model", linear_model.LogisticRegression(l1_ratio=1))])
    shuffled = california.sample(frac=1, random_state=0)
    measure_binary_search(results, Search("lasso", lasso, grids["lasso"]), shuffled)
    params = {"max_features": "sqrt", "min_samples_leaf": 1}
    forest = ensemble.RandomForestClassifier(random_state=42, **params)
    measure_binary_search(
        results, Search("forest", forest, grids["forest"], {"params": params}), shuffled[:2000]
    )


def measure_compare_all(results: Results, california: pd.DataFrame) -> None:
    print(f"\n{DEFAULT_HEADER}")
    boston = pd.read_csv(DATA_DIRECTORY / "boston.csv").rename(columns={"MEDV": "y"})
    models = ["ols", "ridge"] if OPTIONS.smoke else None
    for case, frame, options, max_seconds in (
        ("Compare all, Boston", boston, {}, 3),
        ("Compare all, California", california, {}, 30),
        ("Compare all with tuning, California", california, {"tune": True, "test_size": 0.2}, 120),
    ):
        if is_selected(case):
            run_comparison = partial(regstudio.compare, frame, "y", models=models, **options)
            seconds, comparison = measure_time(run_comparison, max_repeats=2, budget=15)
            results.add_duration(case, seconds, max_seconds)
            if options.get("tune"):
                test_r2 = comparison.best.metrics["test"]["r2"]
                print_note(f"{comparison.best.model} ranks first, with test R² {test_r2:.3f}")
                results.check_goal(f"{case}: test R²", test_r2 >= 0.85)


def main() -> None:
    results, california = Results(), load_california()
    measure_searches(results, california)
    measure_binary_searches(results, california)
    measure_compare_all(results, california)
    results.set_exit_status()


if __name__ == "__main__":
    main()
