"""Measures the Cox model: speed beside R's `coxph`, growth with the rows, and the delay of Cancel."""

import subprocess
import tempfile
import time
import timeit
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, format_ratio, limit_rows

import regstudio
from regstudio.core.task import Task

# Prints the least of three CPU times, and then the standard errors.
R_PROGRAM = """
library(survival)
rows <- read.csv(commandArgs(TRUE)[1])
seconds <- sapply(1:3, function(i) sum(system.time(fit <<- coxph(Surv(time, status) ~ ., rows))[1:2]))
cat(min(seconds), format(sqrt(diag(vcov(fit))), digits = 15))
"""
MAX_GROWTH = 15


def build_frame(row_count: int) -> pd.DataFrame:
    """Return ten normal predictors and exponential times in days, of which about a third are censored."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 10))
    event_times = rng.exponential(365 * np.exp(-x @ np.linspace(-0.5, 0.5, 10)))
    censoring_times = rng.exponential(900, row_count)
    return pd.DataFrame(x, columns=[f"x{index}" for index in range(10)]).assign(
        time=np.minimum(event_times, censoring_times).round(3), status=1 * (event_times <= censoring_times)
    )


def fit_cox(table: regstudio.api.Table) -> pd.DataFrame:
    """Return the coefficients. As in `coxph`, the fit includes the standard errors and the concordance."""
    coefficients = regstudio.fit(table, target="time", event="status", cv=0).coefficients
    assert coefficients is not None
    return coefficients


def measure_cpu_time(table: regstudio.api.Table) -> float:
    return min(timeit.repeat(lambda: fit_cox(table), timer=time.process_time, repeat=3, number=1))


def run_coxph(frame: pd.DataFrame) -> list[float]:
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(path := Path(directory, "rows.csv"), index=False)
        output = subprocess.run(["Rscript", "-e", R_PROGRAM, path], capture_output=True, check=True).stdout
    return list(map(float, output.split()))


def measure_peak_bytes(table: regstudio.api.Table) -> int:
    tracemalloc.start()
    fit_cox(table)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes


def measure_cancel_delay(table: regstudio.api.Table) -> float:
    """Return the longest CPU time between two cancellation checks of a fit."""
    moments, check_cancelled = [time.process_time()], Task.check_cancelled
    Task.check_cancelled = lambda self: moments.append(time.process_time())  # type: ignore[method-assign]
    fit_cox(table)
    Task.check_cancelled = check_cancelled  # type: ignore[method-assign]
    return max(later - earlier for earlier, later in pairwise([*moments, time.process_time()]))


if __name__ == "__main__":
    results, frame = Results(), build_frame(limit_rows(100_000))
    small, large = regstudio.load(frame), regstudio.load(build_frame(10 * len(frame)))
    coefficients, seconds = fit_cox(small), measure_cpu_time(small)
    case = f"Cox, {len(frame):,} × 10"
    if OPTIONS.no_peers or OPTIONS.smoke:
        results.add_time(case, seconds)
    else:
        peer_seconds, *errors = run_coxph(frame)
        np.testing.assert_allclose(coefficients["se"], errors, rtol=1e-6)
        results.add_ratio(case, seconds, "`coxph`", peer_seconds, 2)
    growths = {
        "time": measure_cpu_time(large) / seconds,
        "memory": measure_peak_bytes(large) / measure_peak_bytes(small),
    }
    for name, growth in growths.items():
        goal = f"under {MAX_GROWTH}×"
        results.add_value(
            f"Cox, {name} at ten times the rows", format_ratio(growth), goal, growth < MAX_GROWTH
        )
    results.add_duration(
        "Cox, longest delay of Cancel at ten times the rows", measure_cancel_delay(large), 0.5
    )
    results.set_exit_status()
