"""Mixed models: their speed beside R's lme4, their growth with rows, and their response to Cancel."""

import subprocess
import tempfile
import time
import timeit
import tracemalloc
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, is_selected, limit_rows

import regstudio
from regstudio.core.task import Task
from regstudio.engine.fit import fit
from regstudio.engine.inference import compute_coefficients


@dataclass(frozen=True)
class Case:
    name: str
    # The name of a table of lme4, or None for synthetic rows.
    table_name: str | None
    formula: str
    r_call: str
    min_ratio: float
    # The grouping column that gets new levels in each copy of the table.
    subject: str


CASES = (
    Case(
        "Crossed intercepts, InstEval",
        "InstEval",
        "y ~ service + (1 | s) + (1 | d) + (1 | dept)",
        "lmer(f, d)",
        10,
        "s",
    ),
    Case("Random slopes, 200,000 rows", None, "y ~ x + (1 + x | g)", "lmer(f, d)", 5, "g"),
    Case(
        "Binomial, VerbAgg",
        "VerbAgg",
        "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "glmer(f, d, binomial)",
        2,
        "id",
    ),
)


def load_frame(case: Case) -> pd.DataFrame:
    if case.table_name:
        program = f"write.csv(lme4::{case.table_name}, row.names = FALSE)"
        return pd.read_csv(StringIO(subprocess.check_output(["Rscript", "-e", program], text=True)))
    rng, row_count = np.random.default_rng(0), limit_rows(200_000)
    groups, x = rng.integers(row_count // 40, size=row_count), rng.normal(size=row_count)
    intercepts, slopes = rng.multivariate_normal([1, 2], [[1, 0.15], [0.15, 0.25]], row_count // 40)[groups].T
    return pd.DataFrame({"g": groups, "x": x, "y": rng.normal(intercepts + slopes * x)})


def fit_with_errors(frame: pd.DataFrame, case: Case) -> regstudio.Result:
    run = regstudio.fit(frame, formula=case.formula, cv=0, jobs=1)
    compute_coefficients(run.run, Task(jobs=1))
    return run


def measure_fit_time(frame: pd.DataFrame, case: Case) -> float:
    """Return the minimum CPU time on one thread, from the DataFrame to the coefficient table."""
    return min(
        timeit.repeat(partial(fit_with_errors, frame, case), timer=time.process_time, repeat=3, number=1)
    )


def measure_peak_memory(frame: pd.DataFrame, case: Case) -> float:
    tracemalloc.start()
    fit_with_errors(frame, case)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure_longest_gap(frame: pd.DataFrame, case: Case) -> float:
    """Return the longest CPU time between two cancellation checks of a fit."""
    request, dataset = fit_with_errors(frame, case).run.request, regstudio.load(frame).dataset
    times = [time.process_time()]
    with patch.object(Task, "check_cancelled", lambda _: times.append(time.process_time())):
        fit(dataset, request, Task(jobs=1))
    return float(np.diff([*times, time.process_time()]).max())


def measure_r_fit(frame: pd.DataFrame, case: Case) -> list[float]:
    """Return the CPU time of one fit with its standard errors, and its log-likelihood."""
    with tempfile.TemporaryDirectory() as directory:
        frame.to_csv(Path(directory) / "table.csv", index=False)
        program = (
            "suppressMessages(library(lme4)); d <- read.csv('table.csv', stringsAsFactors = TRUE); "
            f"f <- {case.formula}; elapsed <- system.time(vcov(m <- {case.r_call})); "
            "cat(sum(elapsed[1:2]), format(c(logLik(m)), digits = 15))"
        )
        return list(map(float, subprocess.check_output(["Rscript", "-e", program], cwd=directory).split()))


def measure_growth(results: Results, frame: pd.DataFrame, case: Case, seconds: float) -> None:
    step = frame[case.subject].max() + 1
    copies = (frame.assign(**{case.subject: frame[case.subject] + index * step}) for index in range(10))
    large = pd.concat(copies, ignore_index=True)
    ratio = (large_seconds := measure_fit_time(large, case)) / seconds
    results.add_value(
        f"{case.name}: time at 10× the rows",
        f"{ratio:.1f}× ({large_seconds:.1f} s)",
        "at most 12×",
        ratio <= 12,
    )
    ratio = (megabytes := measure_peak_memory(large, case)) / measure_peak_memory(frame, case)
    results.add_value(
        f"{case.name}: memory at 10× the rows",
        f"{ratio:.1f}× ({megabytes:.0f} MB)",
        "at most 12×",
        ratio <= 12,
    )
    gap = measure_longest_gap(large, case)
    results.add_value(f"{case.name}: Cancel at 10× the rows", f"{gap:.2f} s", "at most 0.5 s", gap <= 0.5)


def main() -> None:
    results = Results()
    for case in CASES:
        if not is_selected(case.name) or (OPTIONS.smoke and case.table_name):
            continue
        frame = load_frame(case)
        seconds = measure_fit_time(frame, case)
        if OPTIONS.no_peers:
            results.add_time(case.name, seconds)
        else:
            r_seconds, r_loglik = measure_r_fit(frame, case)
            results.add_ratio(case.name, seconds, "lme4", r_seconds, case.min_ratio)
            gain = fit_with_errors(frame, case).to_dict()["statistics"]["loglik"] - r_loglik
            results.add_value(
                f"{case.name}: log-likelihood minus R's", f"{gain:.1e}", "above −0.001", gain > -1e-3
            )
        measure_growth(results, frame, case, seconds)
    results.set_exit_status()


if __name__ == "__main__":
    main()
