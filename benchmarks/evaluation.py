"""How often `evaluate_rows` asks for a refit, with and without a change, and its CPU time on 1M rows."""

import sys
import time
from pathlib import Path

import numpy as np
from harness import limit_rows, print_note

import regstudio

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.evaluation_tables import SCENARIOS, simulate_table

TRAINING_ROW_COUNT = 500
NEW_ROW_COUNTS = (30, 200)
REPEAT_COUNT = 200


def fit_scenario(scenario: str, frame: object) -> regstudio.Result:
    return regstudio.fit(frame, "y", features=["a", "b"], jobs=1, **SCENARIOS[scenario])


def measure_refit_rates(scenario: str, repeat_count: int) -> str:
    rng, counts = np.random.default_rng(0), np.zeros((2, len(NEW_ROW_COUNTS)))
    for _ in range(repeat_count):
        run = fit_scenario(scenario, simulate_table(scenario, TRAINING_ROW_COUNT, rng))
        for has_changed, index in np.ndindex(counts.shape):
            frame = simulate_table(scenario, NEW_ROW_COUNTS[index], rng, bool(has_changed))
            counts[has_changed, index] += run.evaluate_rows(frame).verdict == "refit"
    unchanged, changed = (", ".join(f"{rate:.1%}" for rate in rates) for rates in counts / repeat_count)
    return f"unchanged {unchanged}; changed {changed}"


def measure_cpu_time(scenario: str, row_count: int) -> float:
    """Score a cumulative table of `row_count` training rows and as many new ones."""
    frame = simulate_table(scenario, 2 * row_count, np.random.default_rng(0))
    run, table = fit_scenario(scenario, frame[:row_count]), regstudio.load(frame)
    start_time = time.process_time()
    run.evaluate_rows(table)
    return time.process_time() - start_time


if __name__ == "__main__":
    row_count = limit_rows(1_000_000)
    print_note(f"Refit verdicts on {NEW_ROW_COUNTS} new rows, after training on {TRAINING_ROW_COUNT}")
    for scenario in SCENARIOS:
        print_note(f"{scenario}: {measure_refit_rates(scenario, min(REPEAT_COUNT, row_count // 5_000 or 1))}")
    for scenario in ("amount", "binary", "classes", "survival", "by"):
        print_note(f"{scenario}, {row_count:,} new rows: {measure_cpu_time(scenario, row_count):.1f} s")
