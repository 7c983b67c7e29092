"""Explanations of a forest beside scikit-learn on the same rows and grids, and full reports."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import load_california, split_target
from harness import DEFAULT_HEADER, OPTIONS, Results, is_selected, limit_rows, measure_time, print_note
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor

import regstudio
from regstudio.core.task import Task
from regstudio.engine.inspection.explain import (
    PERMUTATION_COUNT,
    PartialDependence,
    compute_partial_dependence,
    compute_permutation_importance,
)
from regstudio.engine.prediction.feature_summary import get_feature_sample
from regstudio.engine.run import Run
from regstudio.export import REPORT_FORMATS, write_report
from regstudio.report.options import ReportChoices

# Explanations subsample rows to fit a time budget. This budget disables the subsampling.
UNLIMITED_SECONDS = 1e6


def measure_explanations(results: Results, frame: pd.DataFrame) -> None:
    names, (x, y), task = frame.columns.drop("y").tolist(), split_target(frame), Task()
    run: Run = regstudio.fit(frame, "y", model="forest", test_size=0.2).run
    importance_seconds = measure_time(lambda: compute_permutation_importance(run, UNLIMITED_SECONDS, task))[0]
    dependence_seconds, curves = measure_time(
        lambda: [compute_partial_dependence(run, name, task, UNLIMITED_SECONDS) for name in names]
    )
    if OPTIONS.no_peers:
        results.add_time("Permutation importance, forest", importance_seconds)
        results.add_time("Partial dependence, forest", dependence_seconds)
        return

    train, test, sample_rows = run.rows.train, run.rows.test, get_feature_sample(run, task).rows
    forest = RandomForestRegressor(n_jobs=task.jobs, random_state=42).fit(x[train], y[train])
    permute_columns = partial(
        inspection.permutation_importance, forest, x[test], y[test], n_repeats=PERMUTATION_COUNT
    )
    results.add_comparison(
        "Permutation importance, forest", importance_seconds, "scikit-learn", permute_columns, 3
    )

    def compute_peer_curve(curve: PartialDependence) -> object:
        index, rows = names.index(curve.predictors[0].name), sample_rows[: len(curve.individual)]
        grids = {index: curve.grids[0]}
        return inspection.partial_dependence(forest, x[rows], [index], custom_values=grids, kind="both")

    # Many small predictions can be faster on one thread, so the peer gets the faster of both settings.
    peer_durations = []
    for job_count in {1, task.jobs}:
        forest.set_params(n_jobs=job_count)
        peer_durations.append(measure_time(lambda: list(map(compute_peer_curve, curves)))[0])
    results.add_ratio(
        "Partial dependence, forest", dependence_seconds, "scikit-learn", min(peer_durations), 3
    )


def write_uncached_report(run: Run, path: Path) -> None:
    """Write the report with an empty cache, so that the checks and explanations are timed too."""
    uncached_run = replace(run, cache={})
    write_report(path, [uncached_run], uncached_run, ReportChoices(), Task())


def measure_reports(results: Results, case: str, frame: pd.DataFrame, model: str, max_seconds: float) -> None:
    """Write the report in every format, and print the time of the slowest."""
    run: Run = regstudio.fit(frame, "y", model=model, test_size=0.2).run
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        for suffix in REPORT_FORMATS:
            path = Path(directory, f"report{suffix}")
            durations.append(measure_time(partial(write_uncached_report, run, path), 2, budget=6)[0])
            megabytes = path.stat().st_size / 1e6
            print_note(f"{case}, {suffix}: {durations[-1]:.2f} s, {megabytes:.1f} MB")
            results.check_goal(f"{case}, size of {suffix}", megabytes < 5)
    results.add_duration(case, max(durations), max_seconds)


def make_large_table() -> pd.DataFrame:
    rng, row_count = np.random.default_rng(0), limit_rows(1_000_000)
    x = rng.normal(size=(row_count, 10))
    frame = pd.DataFrame(x).add_prefix("x").assign(region=rng.choice(["east", "north", "south"], row_count))
    return frame.assign(y=x @ np.arange(10) + 5 * rng.normal(size=row_count))


def main() -> None:
    results = Results()
    print(DEFAULT_HEADER)
    if is_selected("explanations"):
        measure_explanations(results, load_california())
    for name, load_frame, model, max_seconds in (
        ("California", load_california, "ols", 2.5),
        ("California", load_california, "boosting", 2.5),
        ("1M rows", make_large_table, "ols", 5),
    ):
        if is_selected(case := f"Report, {model}, {name}"):
            measure_reports(results, case, load_frame(), model, max_seconds)
    results.set_exit_status()


if __name__ == "__main__":
    main()
