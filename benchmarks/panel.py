"""Measures absorbed fixed effects with clustered errors: speed beside pyfixest, scaling and cancellation."""

import threading
import time
import tracemalloc
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, format_ratio, is_selected, limit_rows, measure_time

import regstudio
from regstudio.core.errors import Cancelled
from regstudio.core.task import Task
from regstudio.engine.fit import fit

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5"


def make_panel(row_count: int) -> pd.DataFrame:
    """Return a panel with 20 rows per firm on average, and 500 periods."""
    rng, firm_count = np.random.default_rng(0), row_count // 20
    firm, period = (
        rng.integers(firm_count, size=row_count),
        rng.integers(min(500, firm_count), size=row_count),
    )
    effect = rng.normal(size=firm_count)[firm] + rng.normal(size=500)[period]
    x = {f"x{number}": rng.normal(size=row_count) + effect / 2 for number in range(1, 6)}
    y = sum(x.values()) + effect + rng.normal(size=row_count)
    return pd.DataFrame({**x, "firm": firm, "period": period, "y": y})


def fit_panel(frame: pd.DataFrame) -> regstudio.api.Result:
    result = regstudio.fit(frame, formula=FORMULA, absorb=["firm", "period"], cluster=["firm"], cv=0)
    assert result.coefficients is not None
    return result


def fit_peer(frame: pd.DataFrame) -> pd.Series:
    import pyfixest

    errors: pd.Series = pyfixest.feols(f"{FORMULA} | firm + period", frame, vcov={"CRV1": "firm"}).se()
    return errors


def measure_peak_memory(frame: pd.DataFrame) -> int:
    tracemalloc.start()
    fit_panel(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure_cancel(result: regstudio.api.Result, delay: float) -> float:
    """Return the seconds from a cancellation, `delay` seconds into a refit, until the refit stops."""
    task, start = Task(), time.perf_counter()
    threading.Timer(delay, task.cancel).start()
    with suppress(Cancelled):
        fit(result.run.dataset, result.run.request, task)
    return time.perf_counter() - start - delay


if __name__ == "__main__":
    results, row_count = Results(), limit_rows(1_000_000)
    frame, case = make_panel(row_count), f"Two absorbed effects, clustered, {row_count:,} rows"
    fit_panel(make_panel(2000))
    seconds, result = measure_time(partial(fit_panel, frame), budget=10)
    if OPTIONS.no_peers or OPTIONS.smoke:
        results.add_time(case, seconds)
    else:
        assert result.coefficients is not None
        np.testing.assert_allclose(result.coefficients["se"], fit_peer(frame), rtol=1e-5)
        results.add_ratio(case, seconds, "pyfixest", measure_time(partial(fit_peer, frame), budget=10)[0], 2)
    latency = max(measure_cancel(result, seconds * step / 10) for step in range(1, 10))
    results.add_duration("Cancel, the slowest of nine", latency, 0.5)
    if is_selected("Scaling"):
        large_frame = make_panel(10 * row_count)
        ratios = {
            "Time": measure_time(partial(fit_panel, large_frame), 2, 30)[0] / seconds,
            "Memory": measure_peak_memory(large_frame) / measure_peak_memory(frame),
        }
        for name, ratio in ratios.items():
            results.add_value(f"{name} at ten times the rows", format_ratio(ratio), "under 15×", ratio < 15)
    results.set_exit_status()
