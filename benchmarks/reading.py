"""Opening files of 1M rows, beside pandas."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import write_csv
from harness import DEFAULT_HEADER, OPTIONS, Results, is_selected, limit_rows, measure_time

import regstudio

# The goal is to be at most about 10 % slower than pandas.
MIN_RATIO = 0.9


def make_mixed_columns(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = {f"x{index}": rng.normal(50, 20, row_count).round(4) for index in range(14)}
    columns |= {f"n{index}": rng.integers(0, 5000, row_count) for index in range(4)}
    columns |= {f"g{index}": rng.choice(["north", "south", "east", "west"], row_count) for index in range(2)}
    return pd.DataFrame(columns)


def make_many_labels(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    labels = np.char.add("user", rng.integers(100_000, size=row_count).astype(str))
    return pd.DataFrame({"x": rng.normal(size=row_count).round(3), "user": labels})


def measure_first_call(function_name: str, path: Path) -> float:
    """Return the minimum time of `function_name(path)` in three new processes, imports included."""
    package = function_name.partition(".")[0]
    source = (
        f"import sys, time; start = time.perf_counter(); import {package}; "
        f"{function_name}(sys.argv[1]); print(time.perf_counter() - start)"
    )
    # -P keeps the working directory from overriding PYTHONPATH.
    return min(float(subprocess.check_output([sys.executable, "-P", "-c", source, path])) for _ in range(3))


def measure_reading(results: Results, case: str, path: Path) -> None:
    regstudio.load(path)  # Loads the compiled parser.
    seconds = measure_time(partial(regstudio.load, path))[0]
    results.add_comparison(case, seconds, "pandas", partial(pd.read_csv, path), MIN_RATIO)


def measure_other_formats(results: Results, directory: Path, row_count: int) -> None:
    frame = make_mixed_columns(row_count)[["x0", "x1", "n0", "g0"]]
    writers = {
        "csv.gz": partial(frame.to_csv, index=False, compression={"method": "gzip", "compresslevel": 1}),
        "feather": frame.to_feather,
        "jsonl": partial(frame.to_json, orient="records", lines=True),
    }
    for suffix, write in writers.items():
        if is_selected(case := f"Open a .{suffix} file, 1M × 4"):
            write(path := directory / f"table.{suffix}")
            results.add_time(case, measure_time(partial(regstudio.load, path))[0])


def main() -> None:
    results, row_count = Results(), limit_rows(1_000_000)
    print(DEFAULT_HEADER)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        write_csv(make_mixed_columns(row_count), path)
        if is_selected(case := "Open a CSV, 1M × 20"):
            measure_reading(results, case, path)
        if is_selected(case := "Import and open a CSV, 1M × 20"):
            seconds = measure_first_call("regstudio.load", path)
            if OPTIONS.no_peers:
                results.add_time(case, seconds)
            else:
                peer_seconds = measure_first_call("pandas.read_csv", path)
                results.add_ratio(case, seconds, "pandas", peer_seconds, MIN_RATIO)
        if is_selected(case := "Open a CSV, 1M rows with 100,000 labels"):
            write_csv(make_many_labels(row_count), path)
            measure_reading(results, case, path)
        measure_other_formats(results, Path(directory), row_count)
    results.set_exit_status()


if __name__ == "__main__":
    main()
