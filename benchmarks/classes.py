"""Ordinal and multinomial regression: their speed beside R, their growth with rows, and Cancel."""

import subprocess
import tempfile
import time
import timeit
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, is_selected, limit_rows

import regstudio
from regstudio.api.tables import as_dataset
from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, Validation

R_CALLS = {
    "ordinal": ("clm", "summary(ordinal::clm(y ~ ., data = d))"),
    "multinomial": ("multinom", "summary(nnet::multinom(y ~ ., d, trace = FALSE))"),
}


def make_frame(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 10))
    codes = np.digitize(x @ np.linspace(-0.5, 0.5, 10) + rng.logistic(size=row_count), [-1, 0, 1])
    return (
        pd.DataFrame(x).add_prefix("x").assign(y=pd.Categorical.from_codes(codes, list("abcd"), ordered=True))
    )


def fit_frame(frame: pd.DataFrame, model: str) -> object:
    return regstudio.fit(frame, "y", model=model, cv=0, jobs=1).coefficients


def measure_fit_time(frame: pd.DataFrame, model: str) -> float:
    """Return the minimum CPU time of a fit and its standard errors, on one thread."""
    return min(timeit.repeat(lambda: fit_frame(frame, model), timer=time.process_time, repeat=3, number=1))


def measure_r_time(frame: pd.DataFrame, call: str) -> float:
    """Return the minimum CPU time of the R expression `call`, excluding start-up and reading the table."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory) / "table.csv", index=False)
        program = (
            "d <- read.csv('table.csv'); d$y <- ordered(d$y); "
            f"cat(min(replicate(2, sum(system.time({call})[1:2]))))"
        )
        return float(subprocess.check_output(["Rscript", "-e", program], cwd=directory, text=True))


def measure_peak_memory(frame: pd.DataFrame, model: str) -> int:
    tracemalloc.start()
    fit_frame(frame, model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_cancel_delay(frame: pd.DataFrame, model: str) -> float:
    """Return the longest CPU time between two cancellation checks of a fit."""
    dataset, check_cancelled = as_dataset(frame, Task()), Task.check_cancelled
    times = [time.process_time()]
    Task.check_cancelled = lambda self: times.append(time.process_time())  # type: ignore[method-assign]
    try:
        fit(dataset, Request(target="y", model=model, validation=Validation(folds=0)), Task(jobs=1))
    finally:
        Task.check_cancelled = check_cancelled  # type: ignore[method-assign]
    return max(end - start for start, end in pairwise([*times, time.process_time()]))


def main() -> None:
    results, row_count = Results(), limit_rows(100_000)
    small, large = make_frame(row_count), make_frame(10 * row_count)
    for model, (peer, call) in R_CALLS.items():
        if is_selected(case := f"{model}, 100,000 × 10"):
            seconds = measure_fit_time(small, model)
            if OPTIONS.no_peers:
                results.add_time(case, seconds)
            else:
                results.add_ratio(case, seconds, peer, measure_r_time(small, call), 2)
        for quantity, measure in (("time", measure_fit_time), ("memory", measure_peak_memory)):
            if is_selected(case := f"{model}, growth of {quantity} to 1M rows"):
                ratio = measure(large, model) / measure(small, model)
                results.add_value(case, f"{ratio:.1f}×", "at most 12×", ratio <= 12)
        if is_selected(case := f"{model}, Cancel at 1M rows"):
            results.add_duration(case, measure_cancel_delay(large, model), 0.5)
    results.set_exit_status()


if __name__ == "__main__":
    main()
