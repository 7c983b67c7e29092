"""Fits one peer to one table and prints its test predictions and CPU time as JSON.

`accuracy.py` runs this file under the peers' own interpreter, so it imports nothing from RegStudio.
"""

import json
import os
import sys
import tempfile
from importlib.metadata import version
from typing import Any

import pandas as pd


def measure_cpu_seconds() -> float:
    """Return the user and system time of this process and its finished children."""
    return sum(os.times()[:4])


def predict_catboost(train: pd.DataFrame, test: pd.DataFrame, target: str) -> tuple[Any, float]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    start = measure_cpu_seconds()
    categories = list(test.select_dtypes(exclude="number"))
    x_train, x_test = (
        frame[list(test)].fillna(dict.fromkeys(categories, "missing")).astype(dict.fromkeys(categories, str))
        for frame in (train, test)
    )
    is_binary = train[target].nunique() == 2
    estimator = CatBoostClassifier if is_binary else CatBoostRegressor
    model = estimator(cat_features=categories, verbose=False, allow_writing_files=False, thread_count=1)
    model.fit(x_train, train[target])
    return model.predict_proba(x_test)[:, 1] if is_binary else model.predict(x_test), start


def predict_autogluon(train: pd.DataFrame, test: pd.DataFrame, target: str) -> tuple[Any, float]:
    # AutoGluon imports its learners during the fit, and imports are not timed.
    import catboost  # noqa: F401
    import lightgbm  # noqa: F401
    import torch  # noqa: F401
    import xgboost  # noqa: F401
    from autogluon.tabular import TabularPredictor

    start = measure_cpu_seconds()
    is_binary = train[target].nunique() == 2
    with tempfile.TemporaryDirectory() as directory:
        predictor = TabularPredictor(
            target, problem_type="binary" if is_binary else "regression", path=directory, verbosity=0
        )
        # With one thread, no CPU time is spent waiting for another.
        predictor.fit(train, num_cpus=1)
        print(f"AutoGluon fitted {', '.join(predictor.model_names())}", file=sys.stderr)
        if is_binary:
            return predictor.predict_proba(test)[max(train[target])], start
        return predictor.predict(test), start


def main() -> None:
    peer, train_path, test_path, target = sys.argv[1:]
    train, test = (
        pd.read_csv(path, keep_default_na=False, na_values=[""]) for path in (train_path, test_path)
    )
    predict = {"catboost": predict_catboost, "autogluon": predict_autogluon}[peer]
    predictions, start = predict(train, test.drop(columns=target), target)
    result = {
        "version": version({"autogluon": "autogluon.tabular"}.get(peer, peer)),
        "cpu_seconds": measure_cpu_seconds() - start,
        "predictions": list(map(float, predictions)),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
