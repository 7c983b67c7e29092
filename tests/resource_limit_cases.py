"""Oversized jobs. Run as a script, this module tries each under memory and CPU time limits."""

import json
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import regstudio
from regstudio.core import limits

HEADROOM_BYTES = 800 * 10**6
CPU_LIMIT_SECONDS = 90


def make_frame(row_count, column_count):
    values = np.random.default_rng(0).random((row_count, column_count + 1))
    return pd.DataFrame(values, columns=[*(f"x{j}" for j in range(column_count)), "y"])


def make_categorical_frame(row_count, **level_counts):
    codes = {name: pd.Categorical(np.arange(row_count) % count) for name, count in level_counts.items()}
    return make_frame(row_count, 1).assign(**codes)


def fit_frame(frame, **options):
    return regstudio.fit(frame, "y", jobs=1, **options)


def fit_too_many_rows():
    fit_frame(
        pd.DataFrame(np.broadcast_to(np.int8(1), (limits.MAX_ROWS + 1, 2)), columns=["x", "y"], copy=False)
    )


def load_too_many_columns():
    indices = range(limits.MAX_COLUMNS + 1)
    Path("wide.csv").write_text(",".join(f"x{n}" for n in indices) + "\n" + ",".join(map(str, indices)))
    regstudio.load("wide.csv")


def add_oversized_member(path, member, size):
    """Append `member` to the zip file, with `size` declared in the central directory."""
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(member, "")
        archive.getinfo(member).file_size = size
    return path


def load_oversized_workbook():
    regstudio.load(add_oversized_member("book.xlsx", "xl/sheet1.xml", limits.MAX_UNPACKED_WORKBOOK_BYTES + 1))


def open_oversized_project(size):
    fit_frame(make_frame(20, 1)).save("work.regstudio")
    regstudio.open_project(add_oversized_member("work.regstudio", "arrays/extra.npy", size))


def limit_memory(headroom_bytes):
    import resource

    import psutil

    limit_bytes = psutil.Process().memory_info().vms + headroom_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, resource.RLIM_INFINITY))


def run_with_low_memory(action):
    result = fit_frame(frame := make_frame(2_000_000, 1), cv=0)
    limit_memory(HEADROOM_BYTES // 6)
    action(result, frame)


def format_limit_text(limit):
    return f"limit is {limit:,}"


OUT_OF_MEMORY_TEXT = "of memory"
# Each job, with text that its error message must contain.
JOBS = {
    "rows": (fit_too_many_rows, format_limit_text(limits.MAX_ROWS)),
    "columns": (load_too_many_columns, format_limit_text(limits.MAX_COLUMNS)),
    "levels": (
        lambda: fit_frame(make_categorical_frame(9000, a=2001, b=2), formula="y ~ a * b"),
        format_limit_text(limits.MAX_CATEGORY_LEVELS),
    ),
    "crossed levels": (
        lambda: fit_frame(make_categorical_frame(9000, a=1000, b=999), formula="y ~ a * b"),
        format_limit_text(limits.MAX_EXPANDED_TERMS),
    ),
    "every interaction": (
        lambda: fit_frame(make_frame(99, 50), formula="y ~ " + " * ".join(f"x{j}" for j in range(50))),
        format_limit_text(limits.MAX_EXPANDED_TERMS),
    ),
    "degree 10 on 50 columns": (
        lambda: fit_frame(make_frame(999, 50), model="polynomial", params={"degree": 10}),
        format_limit_text(limits.MAX_POLYNOMIAL_TERMS),
    ),
    "grid": (
        lambda: fit_frame(
            make_frame(99, 2),
            model="tree",
            grid=dict.fromkeys(["max_depth", "min_samples_leaf"], range(1, 102)),
        ),
        format_limit_text(limits.MAX_GRID_CANDIDATES),
    ),
    "folds": (
        lambda: fit_frame(make_frame(limits.MAX_FOLDS + 1, 1), model="tree", validation="loo"),
        format_limit_text(limits.MAX_FOLDS),
    ),
    "repeats": (lambda: fit_frame(make_frame(9000, 1), repeats=10**6), "repeats"),
    "formula length": (
        lambda: fit_frame(make_frame(9, 1), formula="y ~ x0" + " + x0" * limits.MAX_FORMULA_LENGTH),
        format_limit_text(limits.MAX_FORMULA_LENGTH),
    ),
    "formula nesting": (
        lambda: fit_frame(make_frame(9, 1), formula=f"y ~ {'(' * 5000}x0{')' * 5000}"),
        format_limit_text(limits.MAX_FORMULA_NESTING),
    ),
    "workbook": (load_oversized_workbook, format_limit_text(limits.MAX_UNPACKED_WORKBOOK_BYTES)),
    "project": (
        lambda: open_oversized_project(limits.MAX_UNPACKED_PROJECT_BYTES),
        format_limit_text(limits.MAX_UNPACKED_PROJECT_BYTES),
    ),
    "project in memory": (lambda: open_oversized_project(2 * HEADROOM_BYTES), OUT_OF_MEMORY_TEXT),
    "dummies": (lambda: fit_frame(make_categorical_frame(200_000, a=2000)), OUT_OF_MEMORY_TEXT),
    "least squares": (lambda: fit_frame(make_categorical_frame(5000, a=1999, b=2000)), OUT_OF_MEMORY_TEXT),
    "neighbours": (
        lambda: fit_frame(make_categorical_frame(100_000, **dict.fromkeys("abcd", 100)), model="knn"),
        OUT_OF_MEMORY_TEXT,
    ),
    "boosting": (
        lambda: fit_frame(
            make_categorical_frame(12_000, **{f"c{j}": 100 for j in range(20)}), model="boosting"
        ),
        OUT_OF_MEMORY_TEXT,
    ),
    "forest": (
        lambda: fit_frame(make_frame(200_000, 2), model="forest", params={"n_estimators": 2000}),
        OUT_OF_MEMORY_TEXT,
    ),
    "search": (
        lambda: fit_frame(make_frame(200_000, 2), model="ridge", grid={"alpha": range(1, 5000)}),
        OUT_OF_MEMORY_TEXT,
    ),
    "predictions": (lambda: run_with_low_memory(lambda run, rows: run.predict(rows)), OUT_OF_MEMORY_TEXT),
    "report": (lambda: run_with_low_memory(lambda run, _: run.report("fit.html")), "Diagnosing"),
}


def capture_error(job):
    try:
        job()
    except Exception as error:
        return type(error).__name__, str(error)
    return None, "It was not refused."


if __name__ == "__main__":
    import resource

    os.chdir(sys.argv[1])
    make_frame(20, 2).to_csv("small.csv")
    fit_frame("small.csv", model="forest").report("small.html")
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))
    outcomes = {}
    for name, (job, _) in JOBS.items():
        limit_memory(HEADROOM_BYTES)
        outcomes[name] = capture_error(job)
    print(json.dumps(outcomes))
