"""One model for each of 1,000 groups of 1,000 rows, against loops over statsmodels. CPU time, one thread."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import limit_rows, print_note
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import regstudio

FEATURES = [f"x{index}" for index in range(5)]
FORMULA = f"y ~ {' + '.join(FEATURES)}"
ROWS_PER_GROUP = 1_000
REPEAT_COUNT = 3


def make_table(row_count: int) -> pd.DataFrame:
    rng, group_count = np.random.default_rng(0), row_count // ROWS_PER_GROUP
    x, codes = rng.normal(size=(row_count, len(FEATURES))), rng.permutation(row_count) % group_count
    y = (x * rng.normal(size=(group_count, len(FEATURES)))[codes]).sum(axis=1) + rng.normal(size=row_count)
    shop = pd.Categorical.from_codes(codes, [f"shop {code}" for code in range(group_count)])
    return pd.DataFrame(x, columns=FEATURES).assign(y=y, shop=shop)


def fit_regstudio(frame: pd.DataFrame, fold_count: int) -> object:
    return regstudio.fit(frame, formula=FORMULA, by="shop", cv=fold_count, jobs=1).coefficients


def fit_statsmodels(frame: pd.DataFrame, fold_count: int, use_formula: bool) -> object:
    def fit_rows(rows: pd.DataFrame) -> sm.regression.linear_model.RegressionResults:
        return (
            smf.ols(FORMULA, rows) if use_formula else sm.OLS(rows.y, sm.add_constant(rows[FEATURES]))
        ).fit()

    results = []
    for _, rows in frame.groupby("shop"):
        result = fit_rows(rows)
        results.append((result.params, result.bse, result.pvalues, result.conf_int(), result.rsquared))
        for train, test in KFold(fold_count, shuffle=True).split(rows) if fold_count else ():
            held_out = rows.iloc[test]
            fit_rows(rows.iloc[train]).predict(
                held_out if use_formula else sm.add_constant(held_out[FEATURES])
            )
    return results


def measure_cpu_time(function: Callable[[], object], repeat_count: int = REPEAT_COUNT) -> float:
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return min(durations)


def main() -> None:
    frame = make_table(limit_rows(1_000_000))
    with threadpool_limits(1):
        for fold_count, use_formula in ((0, False), (0, True), (5, False)):
            regstudio_seconds = measure_cpu_time(partial(fit_regstudio, frame, fold_count))
            peer_seconds = measure_cpu_time(partial(fit_statsmodels, frame, fold_count, use_formula), 1)
            peer = "smf.ols" if use_formula else "sm.OLS"
            print_note(
                f"{fold_count} folds: {regstudio_seconds:.2f} s; {peer}: {peer_seconds:.2f} s; "
                f"{peer_seconds / regstudio_seconds:.1f}× as fast"
            )


if __name__ == "__main__":
    main()
