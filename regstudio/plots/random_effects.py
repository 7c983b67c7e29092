"""A mixed model's caterpillar plots and its lines per group."""

from dataclasses import replace

import numpy as np

from regstudio.core.task import Task
from regstudio.data.formula.random_terms import get_slope_terms
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.prediction.encoding import encode_rows, get_predictor_names, predict_encoded
from regstudio.engine.prediction.feature_summary import from_feature_matrix, get_prepared_sample
from regstudio.engine.preprocessing.random_design import GroupingEncoder
from regstudio.engine.run import Run
from regstudio.engine.sampling import sample_indices
from regstudio.models.common.estimate import compute_critical_value
from regstudio.models.outputs import INTERCEPT, GroupEffects
from regstudio.plots.figure import Axis, Figure, Intervals, Line, Mark, Panel, Points, Rule
from regstudio.plots.fitted import build_column_axis

_MAX_LABELED_GROUPS, _MAX_WHISKERS, _MAX_PANELS = 30, 200, 3
_MAX_LINES, _MAX_POINTS, _GRID_SIZE = 40, 5_000, 40


def plot_caterpillar(run: Run, encoder: GroupingEncoder, grouping: GroupEffects) -> Figure | None:
    """Plot each group's effects with their intervals, sorted by the first. Return None if none varies."""
    if not len(indices := np.flatnonzero(grouping.covariance.diagonal() > 0)[:_MAX_PANELS]):
        return None
    order, name = np.argsort(-grouping.values[:, indices[0]], kind="stable"), grouping.name
    caption = (
        f"How far each {name} lies from the typical one, with its {100 * run.request.level:g} % interval. "
        "Groups with few rows are shrunk toward 0."
    )
    if run.inference.link != "identity":
        caption += f" Effects are on the {run.inference.link} scale."
    if len(order) > _MAX_WHISKERS:
        caption += f" These are {_MAX_WHISKERS} evenly spaced ranks of {len(order):,} groups."
    ranks = np.unique(np.linspace(0, len(order) - 1, min(len(order), _MAX_WHISKERS)).round().astype(int))
    is_labeled = len(order) <= _MAX_LABELED_GROUPS
    group_axis = (
        Axis(name, categories=tuple(map(encoder.format_label, order.tolist())))
        if is_labeled
        else Axis(f"Rank of {name}", is_integer=True)
    )
    positions = ranks.astype(float) if is_labeled else (len(order) - ranks).astype(float)
    critical_value, panels = compute_critical_value(run.request.level, np.inf), []
    for index in indices.tolist():
        values, effect_name = grouping.values[order[ranks], index], grouping.effect_names[index]
        half_widths = critical_value * grouping.standard_errors[order[ranks], index]
        marks = (
            Rule(0.0, vertical=True),
            Intervals(positions, values, values - half_widths, values + half_widths),
        )
        title = (
            "Difference in the intercept"
            if effect_name == INTERCEPT
            else f"Difference in the slope of {effect_name}"
        )
        panels.append(Panel(Axis(title), group_axis, marks))
    return Figure(
        f"caterpillar {name}",
        f"Random effects of {name}",
        tuple(panels),
        caption,
        len(panels),
        len(panels) > 1,
    )


def plot_group_lines(run: Run, task: Task) -> Figure | None:
    """Plot one line per group along a predictor, preferably one with a random slope."""
    if not run.pipeline.terms:
        return None
    sample, groupings = get_prepared_sample(run, task), run.pipeline.groupings
    encoder = max(groupings, key=lambda item: bool(get_slope_terms(item.terms)))
    slope_names, names = get_term_columns(get_slope_terms(encoder.terms)), get_predictor_names(run)
    term_names = {*get_term_columns(run.pipeline.terms), *slope_names} - set(encoder.terms[0].columns)
    if not (candidates := [int(index) for index in sample.ranked_indices if names[index] in term_names]):
        return None
    index = max(candidates, key=lambda i: (names[i] in slope_names, sample.predictors[i].level_codes is None))
    predictor, grid = sample.predictors[index], sample.build_grid(index, _GRID_SIZE, tail=0)
    grid = grid[~np.isnan(grid)]
    values = np.tile(sample.typical_values, (len(grid), 1))
    values[:, index] = grid
    table = from_feature_matrix(sample.columns, values)
    encoded, grouping_index = encode_rows(run, table, is_prepared=True), groupings.index(encoder)

    def predict_group(code: int) -> list[float]:
        blocks = tuple(
            replace(block, codes=np.full(len(block.codes), code if block_index == grouping_index else -1))
            for block_index, block in enumerate(encoded.random)
        )
        return [*predict_encoded(run, replace(encoded, random=blocks), task).tolist(), np.nan]

    codes = sample_indices(len(encoder.keys), _MAX_LINES, run.request.seed)
    column, is_categorical = run.table[predictor.name], predictor.level_codes is not None
    x = np.append(np.arange(len(grid)) if is_categorical else grid, np.nan)
    marks: list[Mark] = [
        Line(
            np.tile(x, len(codes)),
            np.concatenate([predict_group(code) for code in codes]),
            "train",
            f"Each {encoder.name}",
            translucent=True,
        ),
        Line(x, np.array(predict_group(-1)), "fit", f"Typical {encoder.name}"),
    ]
    caption = f"The prediction for each {encoder.name}, and for a typical or new one."
    if len(names) > 1:
        caption += " The other predictors are at their typical values."
    elif not is_categorical and run.target_type == "continuous":
        rows = run.rows.train[np.isin(run.training_data.random[grouping_index].codes, codes)]
        rows = rows[sample_indices(len(rows), _MAX_POINTS, run.request.seed)]
        marks.insert(0, Points(column.values[rows], run.observed[rows], rows, "muted"))
    if len(codes) < len(encoder.keys):
        caption += f" These are {len(codes)} of {len(encoder.keys):,} groups, chosen at random."
    x_axis = (
        Axis(predictor.name, categories=tuple(map(predictor.format_value, grid)))
        if is_categorical
        else build_column_axis(column)
    )
    target = f"P({run.request.target} = {run.classes[1]})" if run.classes else run.request.target
    return Figure("group_lines", "Lines per group", (Panel(x_axis, Axis(target), tuple(marks)),), caption)
