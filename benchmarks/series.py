"""Measures calendar lags on shuffled rows, beside the equivalent merge in pandas."""

import time
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import Results, limit_rows

import regstudio
from regstudio.data.steps import Step, apply_steps

SERIES_COUNT = 100


def build_frame(row_count: int) -> pd.DataFrame:
    """Return shuffled daily series, of which 1 % of the days are missing."""
    rng, dates = np.random.default_rng(0), pd.date_range("2015-01-01", periods=row_count // SERIES_COUNT)
    stores = [f"store {index}" for index in range(SERIES_COUNT)]
    frame = pd.MultiIndex.from_product([stores, dates], names=["store", "date"]).to_frame(index=False)
    frame = frame.assign(store=frame["store"].astype("category"), sales=rng.normal(size=len(frame)))
    return frame.sample(frac=0.99, random_state=0).reset_index(drop=True)


def measure_cpu_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, repeat=3, number=1))


def compute_pandas_lag(frame: pd.DataFrame) -> pd.Series:
    shifted = frame.assign(date=frame["date"] + pd.Timedelta(days=1))
    return frame[["store", "date"]].merge(shifted, how="left")["sales"]


if __name__ == "__main__":
    results, frame = Results(), build_frame(limit_rows(1_000_000))
    table, steps = regstudio.load(frame), [Step("series", "lag", "lag(sales, 1, date, store)")]
    np.testing.assert_array_equal(
        apply_steps(table.dataset, steps).table["lag"].values, compute_pandas_lag(frame)
    )
    size = f"{len(frame):,} rows"
    # Copies of the columns bypass the cache of periods.
    seconds = measure_cpu_time(lambda: apply_steps(table.dataset.take(slice(None)), steps))
    results.add_time(f"One lag, {size}", seconds)
    results.add_time("The same by `pandas.merge`", measure_cpu_time(lambda: compute_pandas_lag(frame)))
    formula = "sales ~ trend(date) + season(date) + lag(sales, 1) + lag(sales, 7)"
    seconds = measure_cpu_time(lambda: regstudio.fit(table, formula=formula, group="store"))
    results.add_time(f"Trend, season and two lags, with 5 folds, {size}", seconds)
    results.set_exit_status()
