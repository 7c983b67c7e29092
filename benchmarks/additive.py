"""The additive model: its speed beside R's mgcv, its growth with rows, and the coverage of its bands."""

import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, is_selected, limit_rows

import regstudio
from regstudio.core.task import Task
from regstudio.engine.inference.smooths import get_smooth_curves
from regstudio.models.common.estimate import compute_critical_value

FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"
# The test functions of Gu and Wahba, as in mgcv's gamSim(1).
TRUE_CURVES = (
    lambda x: 2 * np.sin(np.pi * x),
    lambda x: np.exp(2 * x),
    lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    lambda x: 0 * x,
)
LINK_SCALES = {"gaussian": 1.0, "binomial": 0.3, "poisson": 0.15, "gamma": 0.15}


def make_frame(row_count: int, family: str = "gaussian", seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.random((len(TRUE_CURVES), row_count))
    eta = LINK_SCALES[family] * (sum(curve(values) for curve, values in zip(TRUE_CURVES, x, strict=True)) - 7)
    samplers = {
        "gaussian": lambda: rng.normal(eta, 2),
        "binomial": lambda: rng.binomial(1, 1 / (1 + np.exp(-eta))),
        "poisson": lambda: rng.poisson(2 * np.exp(eta)),
        "gamma": lambda: rng.gamma(3, np.exp(eta)),
    }
    return pd.DataFrame(x.T).add_prefix("x").assign(y=samplers[family]())


def measure_fit_time(frame: pd.DataFrame, family: str = "gaussian", cv: int = 0) -> float:
    """Return the minimum CPU time of a fit on one thread."""

    def fit_frame() -> None:
        regstudio.fit(frame, formula=FORMULA, params={"family": family}, cv=cv, jobs=1)

    return min(timeit.repeat(fit_frame, timer=time.process_time, repeat=4, number=1))


def measure_r_time(frame: pd.DataFrame, call: str, repeat_count: int) -> float:
    """Return the minimum CPU time of the R expression `call`, excluding start-up and reading the table."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory) / "table.csv", index=False)
        program = (
            f"suppressMessages(library(mgcv)); d <- read.csv('table.csv'); f <- {FORMULA}; "
            f"cat(min(replicate({repeat_count}, sum(system.time({call})[1:2]))))"
        )
        return float(subprocess.check_output(["Rscript", "-e", program], cwd=directory, text=True))


def compute_coverage(row_count: int, family: str, seed: int) -> float:
    """Return the fraction of the rows and curves at which the 95 % band contains the centered true curve."""
    frame = make_frame(row_count, family, seed)
    run = regstudio.fit(frame, formula=FORMULA, params={"family": family}, cv=0, jobs=1).run
    fractions = []
    for index, curve in enumerate(get_smooth_curves(run, Task(jobs=1))):
        x = frame[f"x{index}"].to_numpy()
        expected = LINK_SCALES[family] * TRUE_CURVES[index](x)
        half_widths = compute_critical_value(0.95, curve.residual_df) * curve.compute_standard_errors([x])
        fractions.append(
            np.mean(np.abs(curve.compute_values([x]) - expected + expected.mean()) <= half_widths)
        )
    return float(np.mean(fractions))


def main() -> None:
    results, row_count = Results(), limit_rows(100_000)
    for case, family, call, repeat_count, min_ratio in (
        ("Four smooths beside bam", "gaussian", "bam(f, data = d, discrete = TRUE)", 5, 1),
        ("Yes/no target beside bam", "binomial", "bam(f, binomial, d, discrete = TRUE)", 3, 1),
        ("Four smooths beside gam", "gaussian", "gam(f, data = d, method = 'REML')", 1, 50),
    ):
        if is_selected(case):
            frame = make_frame(row_count, family)
            seconds = measure_fit_time(frame, family)
            if OPTIONS.no_peers:
                results.add_time(case, seconds)
            else:
                results.add_ratio(case, seconds, "mgcv", measure_r_time(frame, call, repeat_count), min_ratio)
    if is_selected(case := "Four smooths with the default five folds"):
        results.add_time(case, measure_fit_time(make_frame(row_count), cv=5))
    if is_selected(case := "Growth from 100,000 to 1M rows"):
        small, large = (measure_fit_time(make_frame(count)) for count in (row_count, 10 * row_count))
        results.add_value(case, f"{large / small:.1f}× ({large:.2f} s)", "at most 12×", large <= 12 * small)
    for family, count in (
        *((family, 400) for family in LINK_SCALES),
        ("gaussian", 100),
        ("gaussian", 20_000),
    ):
        if is_selected(case := f"Coverage, {family}, {count:,} rows"):
            seeds = range(1000, 1002 if OPTIONS.smoke else 1100)
            coverage = np.mean([compute_coverage(count, family, seed) for seed in seeds])
            results.add_value(case, f"{100 * coverage:.1f} %", "92–98 %", bool(0.92 <= coverage <= 0.98))
    results.set_exit_status()


if __name__ == "__main__":
    main()
