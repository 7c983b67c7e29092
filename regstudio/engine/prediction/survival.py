"""Converts relative risks to median survival times and to survival probabilities at chosen times."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.engine.inference.survival import BaselineHazard, compute_baseline_hazards, get_training_outcome
from regstudio.engine.run import Run

MEDIAN_COLUMN = "median_survival"
SURVIVAL_COLUMN_PREFIX = "survival["
MAX_TIMES = 100


def parse_times(values: object) -> tuple[float, ...]:
    """Return the distinct times in `values`, which is numbers, or text separated by commas or spaces."""
    if isinstance(values, str):
        values = values.replace(",", " ").replace(";", " ").split()
    items = values if isinstance(values, Iterable) else () if values is None else [values]
    times = []
    for item in items:
        try:
            time = float(str(item))
        except ValueError:
            time = math.nan
        if not 0 <= time < math.inf:
            raise InputError(
                f"times must be non-negative numbers, such as 180, 365, not '{item}'.", code="invalid_option"
            )
        times.append(time)
    if len(times) > MAX_TIMES:
        raise InputError(
            f"times has {len(times):,} values, and the limit is {MAX_TIMES}.", code="limit_exceeded"
        )
    return tuple(dict.fromkeys(times))


def select_default_times(run: Run, task: Task) -> tuple[float, ...]:
    """Return up to three round times, near the 25th, 50th and 85th percentiles of the event times."""
    outcome = get_training_outcome(run, task)
    quantiles = np.quantile(outcome.times[outcome.events], [0.25, 0.5, 0.85]).tolist()
    for digit_count in (0, 1, 2):
        times = {float(f"{quantile:.{digit_count}e}") for quantile in quantiles}
        if len(times) == len(set(quantiles)) and max(times) <= outcome.times.max():
            break
    return tuple(sorted(times))


def predict_survival(hazard: BaselineHazard, risks: Floats, times: Floats) -> Floats:
    """Return the probability of no event until each time, as rows × times. It is NaN after the follow-up."""
    log_cumulative = np.append(-np.inf, hazard.log_cumulative)[np.searchsorted(hazard.times, times, "right")]
    with np.errstate(over="ignore"):
        survival: Floats = np.exp(-np.exp(np.log(risks)[:, None] + log_cumulative))
    survival[:, times > hazard.times[-1]] = np.nan
    return survival


def predict_median(hazard: BaselineHazard, risks: Floats) -> Floats:
    """Return the first time at which survival is at most 0.5, or NaN if it stays above."""
    indices = np.searchsorted(hazard.log_cumulative, math.log(math.log(2)) - np.log(risks))
    medians: Floats = np.append(hazard.times, np.nan)[indices]
    return medians


def match_strata(run: Run, prepared: Dataset, task: Task) -> Ints:
    """Return each row's index into `compute_baseline_hazards`, or -1 for a missing or unseen stratum."""
    import pandas as pd

    if not run.request.strata:
        return np.zeros(prepared.row_count, np.intp)
    example_rows = np.array([hazard.example_row for hazard in compute_baseline_hazards(run, task)])
    known, new = [], []
    for name in run.request.strata:
        reference = run.context.prepared_table[name]
        known.append(reference.values[example_rows])
        new.append(
            prepared[name].get_codes_in(reference.levels) if reference.is_coded else prepared[name].values
        )
    indices: Ints = pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(new))
    return indices


def build_survival_columns(
    run: Run, prepared: Dataset, risks: Floats, times: Sequence[float], task: Task
) -> tuple[tuple[Column, ...], list[RowNote]]:
    """Return the median and a survival column per time, with notes on the values that are undefined."""
    time_values = np.array(times or select_default_times(run, task), float)
    strata, hazards = match_strata(run, prepared, task), compute_baseline_hazards(run, task)
    values = np.full((1 + len(time_values), len(risks)), np.nan)
    is_predicted = ~np.isnan(risks) & (strata >= 0)
    rows = np.flatnonzero(is_predicted)
    rows = rows[np.argsort(strata[rows], kind="stable")]
    for stratum_rows in np.split(rows, np.flatnonzero(np.diff(strata[rows])) + 1) if len(rows) else ():
        task.check_cancelled()
        hazard = hazards[strata[stratum_rows[0]]]
        values[0, stratum_rows] = predict_median(hazard, risks[stratum_rows])
        values[1:, stratum_rows] = predict_survival(hazard, risks[stratum_rows], time_values).T
    notes = [
        RowNote(strata < 0, "its stratum is missing or new, so it has no survival curve"),
        RowNote(is_predicted & np.isnan(values[0]), "the median survival is beyond the last observed time"),
        RowNote(
            is_predicted & np.isnan(values[1:]).any(axis=0),
            "survival is unknown after the last observed time",
        ),
    ]
    names = (
        MEDIAN_COLUMN,
        *(f"{SURVIVAL_COLUMN_PREFIX}{format_exact_number(time)}]" for time in time_values.tolist()),
    )
    return tuple(Column(name, "numeric", row) for name, row in zip(names, values, strict=True)), notes
