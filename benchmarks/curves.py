"""Measures the nonlinear model: accuracy on NIST's problems, and speed beside SciPy's `curve_fit`."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import OPTIONS, Results, format_seconds, is_selected, limit_rows, measure_time, print_row
from scipy.optimize import curve_fit

import regstudio

NIST_DIRECTORY = Path(__file__).parents[1] / "tests" / "reference" / "nist-nonlinear"


def fit_curve(data: Path | pd.DataFrame, equation: str, start: str | None = None) -> regstudio.api.Result:
    return regstudio.fit(
        data, target="y", model="nonlinear", params={"equation": equation, "start": start}, cv=0
    )


def measure_nist(results: Results) -> None:
    problems = list(json.loads((NIST_DIRECTORY / "certified.json").read_text()).values())
    problems = problems[:2] if OPTIONS.smoke else problems
    accurate_count = solved_count = 0
    for problem in problems:
        fit_problem = partial(fit_curve, NIST_DIRECTORY / problem["csv"], problem["equation"])
        expected = pd.Series(problem["estimates"])
        for start in problem["starts"]:
            table = fit_problem(", ".join(f"{name}={value}" for name, value in start.items())).coefficients
            assert table is not None
            accurate_count += bool(((table["estimate"] / expected - 1).abs() < 1e-6).all())
        # Interchangeable terms can be found in any order, so compare the sum of squares.
        run = fit_problem().run
        solved_count += bool(
            np.sum((run.observed - run.predicted) ** 2) < problem["rss"] * (1 + 1e-6) + 1e-24
        )
    total = len(problems)
    results.add_value(
        "NIST starts with six digits", f"{accurate_count} of {2 * total}", "53", accurate_count >= 53
    )
    results.add_value("NIST problems solved without starts", f"{solved_count} of {total}", "", True)


def measure_speed(row_count: int) -> None:
    rng = np.random.default_rng(0)
    x = rng.uniform(0.01, 10, row_count)
    y = 1 + 4 / (1 + (3 / x) ** 2) + rng.normal(0, 0.3, row_count)
    seconds = measure_time(partial(fit_curve, pd.DataFrame({"x": x, "y": y}), "dose_response_4"))[0]
    peer = partial(curve_fit, lambda x, a, b, c, d: a + (b - a) / (1 + (c / x) ** d), x, y, (0, 4, 2, 1))
    peer_text = "" if OPTIONS.no_peers else format_seconds(measure_time(peer)[0])
    print_row(f"Four-parameter dose-response, {row_count:,} rows", format_seconds(seconds), peer_text)


if __name__ == "__main__":
    results = Results()
    if is_selected("NIST"):
        measure_nist(results)
    for row_count in (100, 1_000_000) if is_selected("Dose-response") else ():
        measure_speed(limit_rows(row_count))
    results.set_exit_status()
