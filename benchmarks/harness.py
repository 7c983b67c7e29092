"""Command-line options, timing and Markdown output shared by the benchmark scripts."""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import regstudio

ROOT = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = ROOT.parent / "shared" / "data" / "tables"
DEFAULT_HEADER = "| Case | RegStudio | Peer | Ratio | Goal |\n|---|---:|---|---:|---|"
# A call this slow is timed only once; a faster first call may consist mostly of imports.
SLOW_CALL_SECONDS = 3.0

# An installed app has cached bytecode, as the peers do. Without it, each timed process compiles the source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

_parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
_parser.add_argument("keywords", nargs="*", help="run only the cases whose names contain one of these")
_parser.add_argument("--no-peers", action="store_true", help="time RegStudio alone")
_parser.add_argument("--smoke", action="store_true", help="check on small data that the script runs")
OPTIONS = _parser.parse_args()


def is_selected(case: str) -> bool:
    return not OPTIONS.keywords or any(keyword.casefold() in case.casefold() for keyword in OPTIONS.keywords)


def limit_rows(row_count: int) -> int:
    """Return `row_count`, or a small fraction of it under --smoke."""
    return min(row_count, max(300, row_count // 200)) if OPTIONS.smoke else row_count


def measure_time[T](function: Callable[[], T], max_repeats: int = 5, budget: float = 2.0) -> tuple[float, T]:
    """Return the minimum wall time of `function` and its last result.

    Repetition ends after `max_repeats` calls, or once the calls have taken `budget` seconds in total.
    """
    durations: list[float] = []
    while True:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
        time_limit = max(budget, SLOW_CALL_SECONDS) if len(durations) == 1 else budget
        if OPTIONS.smoke or len(durations) == max_repeats or sum(durations) >= time_limit:
            return min(durations), result


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 10 else f"{ratio:.0f}×"


def print_note(text: str) -> None:
    """Print to stderr, so that stdout holds only the rows of docs/performance.md."""
    print(text, file=sys.stderr, flush=True)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


class Results:
    """Prints a Markdown row for each measurement, and records the cases that miss their goals."""

    def __init__(self) -> None:
        self.missed_cases: list[str] = []
        warnings.simplefilter("ignore")
        print_note(f"Measuring {Path(regstudio.__file__).parent}")

    def check_goal(self, case: str, is_met: bool) -> None:
        if not is_met:
            self.missed_cases.append(case)

    def add_time(self, case: str, seconds: float) -> None:
        """Print a row with neither a peer nor a goal, as under --no-peers."""
        print_row(case, format_seconds(seconds), "", "", "")

    def add_comparison(
        self, case: str, seconds: float, peer_name: str, peer: Callable[[], object], min_ratio: float
    ) -> None:
        """Time `peer`, unless --no-peers is given, and print it beside RegStudio's `seconds`."""
        if OPTIONS.no_peers:
            self.add_time(case, seconds)
        else:
            self.add_ratio(case, seconds, peer_name, measure_time(peer)[0], min_ratio)

    def add_ratio(
        self, case: str, seconds: float, peer_name: str, peer_seconds: float, min_ratio: float
    ) -> None:
        ratio = peer_seconds / seconds
        cells = format_seconds(seconds), f"{peer_name} {format_seconds(peer_seconds)}", format_ratio(ratio)
        self._add_row(case, cells, f"{min_ratio:g}×", ratio >= min_ratio)

    def add_duration(self, case: str, seconds: float, max_seconds: float) -> None:
        self.add_value(case, format_seconds(seconds), f"under {max_seconds:g} s", seconds < max_seconds)

    def add_value(self, case: str, value: str, goal: str, is_met: bool) -> None:
        self._add_row(case, (value, "", ""), goal, is_met)

    def _add_row(self, case: str, cells: tuple[str, str, str], goal: str, is_met: bool) -> None:
        self.check_goal(case, is_met)
        print_row(case, *cells, goal if is_met else f"{goal}, missed")

    def set_exit_status(self) -> None:
        """Exit with a non-zero status if a goal was missed. Goals do not apply under --smoke."""
        if self.missed_cases and not OPTIONS.smoke:
            sys.exit(f"Missed: {'; '.join(self.missed_cases)}")
