"""Calibration: reads a predictor back from values of the target, by inverting the curve and its band."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.arrays import Floats, Mask
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset, normalize_name
from regstudio.engine.estimability import get_predicting_run
from regstudio.engine.groups.group_runs import find_group, get_subset_run
from regstudio.engine.prediction.encoding import drop_non_estimable_rows, encode_rows, get_input_columns
from regstudio.engine.prediction.intervals import (
    IntervalMethod,
    predict_with_intervals,
    resolve_interval_kind,
)
from regstudio.engine.prediction.new_rows import prepare_rows
from regstudio.engine.prediction.prediction_inputs import build_typed_row
from regstudio.engine.run import Run

MAX_SAMPLES = 100_000
_GRID_SIZE = 257
# The distances beyond the data, in multiples of its range, at which to look for an interval's ends.
_OUTER_DISTANCES = np.geomspace(1e-3, 1e4, 100)
_BISECTION_STEPS = 36
_BATCH_SIZE = 5_000

# predictor values -> the prediction, lower and upper bound, as 3 rows
type _BandFunction = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Inversion:
    """One entry per sample. `estimate` is NaN where the note says why; an open interval end is infinite."""

    predictor: str
    values: Floats
    estimate: Floats
    lower: Floats
    upper: Floats
    notes: tuple[str, ...]
    level: float
    # The other inputs' values, as text.
    held_values: Mapping[str, str]
    # The curve over the training range: the predictor's values, and the prediction with its two bounds.
    grid: Floats
    band: Floats


def list_invertible_predictors(run: Run) -> list[str]:
    if run.is_multiclass:
        return []
    if run.target_type == "survival":
        return []
    return [column.name for column in get_input_columns(run) if column.kind == "numeric" and not run.groups]


def parse_samples(text: str) -> tuple[list[str], Floats]:
    """Return the labels and values in `text`. A line holds numbers, or a label followed by one number."""
    labels, values = [], []
    for line_number, line in enumerate(text.splitlines(), 1):
        tokens = [token for token in re.split(r"[\s;]+|,(?:\s+|$)", line.strip()) if token]
        numbers = list(map(_parse_number, tokens))
        # Two cells pasted from a spreadsheet are a label and a value, even if the label is a number.
        if line.strip().count("\t") != 1 and not any(map(math.isnan, numbers)):
            labels += [""] * len(numbers)
            values += numbers
        elif not math.isnan(numbers[-1]):
            labels.append(line[: line.rindex(tokens[-1])].strip().rstrip(",;:"))
            values.append(numbers[-1])
        elif line_number > 1 or any(character.isdigit() for character in line):
            raise InputError(
                f"Line {line_number} must end with a number, not '{tokens[-1]}'. "
                "Put one sample on each line, with a point for decimals.",
                code="invalid_value",
            )
    return labels, np.array(values, float)


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def invert_prediction(
    run: Run,
    values: Floats,
    predictor: str | None,
    held_values: Mapping[str, str],
    level: float,
    task: Task,
    method: IntervalMethod = "auto",
) -> Inversion:
    """Return the value of `predictor` at which `run` predicts each of `values`.

    The interval is the range around it whose prediction interval contains the value. Other inputs take
    `held_values`, or else their typical value. The curve must be monotone over the training range.
    """
    limits.require_within_limit(len(values), MAX_SAMPLES, "samples", "Calibrate a part of them at a time.")
    if run.groups:
        by = str(run.request.by)
        if by not in held_values:
            raise InputError(
                f"This run has one model per {by}. Give the samples' {by} with at (--at).",
                code="missing_selection",
            )
        group_run = get_subset_run(run, find_group(run, held_values[by]), task)
        other_values = {name: text for name, text in held_values.items() if name != by}
        inversion = invert_prediction(group_run, values, predictor, other_values, level, task, method)
        return replace(inversion, held_values={by: held_values[by], **inversion.held_values})
    column = _resolve_predictor(run, predictor)
    row = _build_reference_row(run, column, held_values, task)
    with limit_blas_threads(), np.errstate(all="ignore"):
        compute_band = _build_band_function(run, row, column.name, level, method, task)
        observed = column.values[run.rows.train]
        steps = np.linspace(0, 1, _GRID_SIZE)
        quantiles = np.nanquantile(observed, steps)
        # Interpolating between the distinct quantiles resolves each step of a dilution series too.
        distinct = np.unique(quantiles)
        interpolated = np.interp(steps, np.linspace(0, 1, len(distinct)), distinct)
        grid = np.union1d(np.linspace(distinct[0], distinct[-1], _GRID_SIZE), interpolated)
        band = compute_band(grid)
        is_defined = np.isfinite(band[0])
        grid, band = grid[is_defined], band[:, is_defined]
        _require_monotone(run, column.name, grid, band[0])
        minimum, maximum = band[0].min(), band[0].max()
        tolerance = 1e-12 * (maximum - minimum)
        is_in_range = (minimum - tolerance <= values) & (values <= maximum + tolerance)
        results = np.full((3, len(values)), np.nan)
        indices = np.flatnonzero(is_in_range)
        for start in range(0, len(indices), _BATCH_SIZE):
            task.report_progress(start / len(indices))
            batch = indices[start : start + _BATCH_SIZE]
            results[0, batch] = _find_estimates(compute_band, grid, band[0], values[batch])
            if np.isfinite(band[1:]).all():
                results[1:, batch] = _find_limits(compute_band, grid, values[batch], results[0, batch])
    notes = tuple(
        _describe_sample(value, result, maximum)
        for value, result in zip(values.tolist(), results.T.tolist(), strict=True)
    )
    other_inputs = [other.name for other in get_input_columns(run) if other is not column]
    held = {name: format_cell(row[name], 0) for name in other_inputs}
    estimate, lower, upper = results
    return Inversion(column.name, values, estimate, lower, upper, notes, level, held, grid, band)


def _resolve_predictor(run: Run, predictor: str | None) -> Column:
    if run.is_multiclass:
        raise InputError("Calibration needs a numeric target, not classes.", code="incompatible_model")
    if run.target_type == "survival":
        raise InputError("Calibration needs an amount, not a time to an event.", code="incompatible_model")
    names = list_invertible_predictors(run)
    if not names:
        raise InputError(
            "Calibration needs a numeric predictor, and this model has none.", code="incompatible_model"
        )
    if predictor is None and len(names) > 1:
        raise InputError(
            f"Choose the predictor to read back: {formatting.format_list(names, 12)}.",
            code="missing_selection",
        )
    for name in names:
        if predictor is None or normalize_name(name) == normalize_name(predictor):
            return run.dataset[name]
    raise InputError(
        f"'{predictor}' is no numeric predictor of this model. {suggest_name(str(predictor), names)}",
        code="unknown_name",
    )


def _build_reference_row(run: Run, predictor: Column, held_values: Mapping[str, str], task: Task) -> Dataset:
    inputs = {column.name: column for column in get_input_columns(run) if column is not predictor}
    typed_values = {}
    for name, text in held_values.items():
        column = run.dataset.find_column(name)
        if column is None or column.name not in inputs:
            hint = suggest_name(name, inputs) if inputs else "It has none."
            raise InputError(
                f"'{name}' is not one of the model's other predictors. {hint}", code="unknown_name"
            )
        if column.is_coded and text not in column.levels:
            raise InputError(
                f"'{name}' has no level '{text}'. {suggest_name(text, column.levels)}", code="unknown_name"
            )
        typed_values[column.name] = text
    return build_typed_row(run, typed_values, task)


def _build_band_function(
    run: Run, row: Dataset, name: str, level: float, method: IntervalMethod, task: Task
) -> _BandFunction:
    predicting_run, subtask = get_predicting_run(run, task), task.without_progress()
    kind = resolve_interval_kind(predicting_run, level, method, subtask)

    def compute_band(x: Floats) -> Floats:
        task.check_cancelled()
        table = row.take(np.zeros(len(x), np.intp)).with_column(replace(row[name], values=x.copy()))
        prepared = prepare_rows(run, table)[0]
        encoded = encode_rows(predicting_run, prepared, is_prepared=True)
        encoded = drop_non_estimable_rows(predicting_run, encoded, subtask)
        return predict_with_intervals(predicting_run, prepared, encoded, kind, level, subtask)

    return compute_band


def _require_monotone(run: Run, name: str, grid: Floats, curve: Floats) -> None:
    target = run.request.target
    if len(grid) < 2 or np.ptp(curve) <= 1e-12 * np.abs(curve).max():
        raise InputError(
            f"The predicted {target} is constant or undefined along {name}, so {name} cannot be read back.",
            code="incompatible_model",
        )
    steps = np.diff(curve)
    indices = np.flatnonzero(np.abs(steps) > 1e-10 * np.ptp(curve))
    if len(turns := indices[np.sign(steps[indices]) != np.sign(steps[indices[0]])]):
        raise InputError(
            f"The curve turns near {name} = {formatting.format_number(grid[turns[0]], 3)}, so one {target} "
            f"can come from several values of {name}. Filter the rows to one side, or fit a monotone curve.",
            code="incompatible_model",
        )


def _bisect_boundary(is_inside: Callable[[Floats], Mask], inside: Floats, outside: Floats) -> Floats:
    for _ in range(_BISECTION_STEPS):
        middle = (inside + outside) / 2
        mask = is_inside(middle)
        inside, outside = np.where(mask, middle, inside), np.where(mask, outside, middle)
    return inside


def _find_estimates(compute_band: _BandFunction, grid: Floats, curve: Floats, values: Floats) -> Floats:
    sign = np.sign(curve[-1] - curve[0])
    indices = np.clip(np.searchsorted(np.maximum.accumulate(sign * curve), sign * values), 1, len(grid) - 1)
    return _bisect_boundary(
        lambda x: sign * compute_band(x)[0] < sign * values, grid[indices - 1], grid[indices]
    )


def _find_limits(compute_band: _BandFunction, grid: Floats, values: Floats, estimates: Floats) -> Floats:
    """Return the nearest points below and above `estimates` at which the band stops containing `values`."""
    distances = np.ptp(grid) * _OUTER_DISTANCES
    grid = np.concatenate([grid[0] - distances[::-1], grid, grid[-1] + distances])
    _, lower, upper = compute_band(grid)
    is_excluded = ~((lower <= values[:, None]) & (values[:, None] <= upper))
    below = np.where(is_excluded & (grid < estimates[:, None]), grid, -np.inf).max(axis=1)
    above = np.where(is_excluded & (grid > estimates[:, None]), grid, np.inf).min(axis=1)
    outside, repeated = np.append(below, above), np.tile(values, 2)
    # Starting from the adjacent grid point makes a limit at the edge of the domain, such as 0, exact.
    inside = np.append(
        np.minimum(grid[np.searchsorted(grid, below, "right")], estimates),
        np.maximum(grid[np.searchsorted(grid, above) - 1], estimates),
    )

    def is_inside(x: Floats) -> Mask:
        _, lower, upper = compute_band(x)
        mask: Mask = (lower <= repeated) & (repeated <= upper)
        return mask

    is_open = np.isinf(outside)
    return np.where(
        is_open, outside, _bisect_boundary(is_inside, inside, np.where(is_open, inside, outside))
    ).reshape(2, -1)


def _describe_sample(value: float, result: list[float], curve_maximum: float) -> str:
    estimate, lower, upper = result
    if math.isnan(value):
        return "the value is missing"
    if math.isnan(estimate):
        return f"{'above' if value > curve_maximum else 'below'} the curve's range"
    if math.isnan(lower):
        return "no interval can be given"
    open_sides = [side for side, limit in (("lower", lower), ("upper", upper)) if math.isinf(limit)]
    return f"no {' or '.join(open_sides)} limit" if open_sides else ""
