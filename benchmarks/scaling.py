"""Growth in time from 1M to 10M rows, and peak memory at 10M rows."""

import multiprocessing
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from datasets import make_skewed, write_csv
from harness import DEFAULT_HEADER, Results, format_seconds, limit_rows, measure_time

from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.readers import read_file
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, Validation
from regstudio.engine.run import Run
from regstudio.export import write_report
from regstudio.plots.explore import ExploreOptions, Explorer
from regstudio.plots.explore_subset import Subset
from regstudio.project.state import Project
from regstudio.project.storage.archive import save_project
from regstudio.report.options import ReportChoices

# An O(n log n) step grows 11.7-fold, and 10M rows no longer fit in the CPU cache.
MAX_GROWTH = 15
MAX_MEMORY_RATIO = 4


@dataclass
class Measurements:
    durations: dict[str, float] = field(default_factory=dict)
    # Peak resident memory, as a multiple of the table's size.
    memory_ratio: float = 0.0

    def measure_step[T](self, name: str, function: Callable[[], T]) -> T:
        """Record the minimum time of three calls of `function`, and return the last result."""
        # The first two results are discarded at once, so that they do not count toward peak memory.
        durations = [measure_time(function, max_repeats=1)[0] for _ in range(2)]
        seconds, result = measure_time(function, max_repeats=1)
        self.durations[name] = min(*durations, seconds)
        return result


@contextmanager
def sample_memory() -> Iterator[list[int]]:
    """Yield a list that receives the process's resident size in bytes every 5 ms."""
    sizes, process, stop_event = [], psutil.Process(), threading.Event()

    def record_sizes() -> None:
        while not stop_event.wait(0.005):
            sizes.append(process.memory_info().rss)

    (thread := threading.Thread(target=record_sizes)).start()
    try:
        yield sizes
    finally:
        stop_event.set()
        thread.join()


def build_explore_plots(dataset: Dataset) -> list[object]:
    explorer = Explorer(Subset(dataset), "y", dataset.names)
    views = ("matrix", "heatmap", "histograms", "target", "boxes")
    return [explorer.build_view(ExploreOptions(view), Task()) for view in views]


def measure_analysis(csv_path: Path) -> Measurements:
    measurements, request = Measurements(), Request("y", model="ols", validation=Validation(folds=5))
    with sample_memory() as sizes:
        dataset: Dataset = measurements.measure_step("Open a CSV", lambda: read_file(csv_path))
        measurements.measure_step("Explore", lambda: build_explore_plots(dataset))
        run: Run = measurements.measure_step("Cross-validate ols", lambda: fit(dataset, request, Task()))
        project, project_path = Project(dataset, run.request, (run,)), csv_path.with_suffix(".regstudio")
        measurements.measure_step("Save", lambda: save_project(project, project_path, Task()))
        # Timed once, because a second report would reuse the run's cache.
        measurements.durations["Report"] = measure_time(
            lambda: write_report(csv_path.with_suffix(".html"), [run], run, ReportChoices(), Task()), 1
        )[0]
    measurements.memory_ratio = max(sizes) / sum(column.values.nbytes for column in dataset.columns)
    return measurements


def main() -> None:
    results = Results()
    print(DEFAULT_HEADER)
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        # The first table only loads the modules and the compiled kernels.
        for row_count in map(limit_rows, (200_000, 1_000_000, 10_000_000)):
            paths.append(Path(directory, f"{row_count}.csv"))
            write_csv(make_skewed(row_count).round(4), paths[-1])
        # A new process excludes the memory used to generate the tables.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            _, small, large = executor.map(measure_analysis, paths)
    for name, seconds in large.durations.items():
        growth = seconds / small.durations[name]
        value = f"{format_seconds(small.durations[name])} to {format_seconds(seconds)}, {growth:.1f}×"
        results.add_value(name, value, f"under {MAX_GROWTH}×", growth < MAX_GROWTH)
    ratio = large.memory_ratio
    results.add_value(
        "Peak memory, 10M rows",
        f"{ratio:.1f}× the table",
        f"under {MAX_MEMORY_RATIO}×",
        ratio < MAX_MEMORY_RATIO,
    )
    results.set_exit_status()


if __name__ == "__main__":
    main()
