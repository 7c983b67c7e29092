"""The sections of a survival run: its overview, hazard ratios, curves and diagnostics."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.engine import effects, inference
from regstudio.engine.effects.findings import rank_predictors
from regstudio.engine.inference import survival
from regstudio.engine.metrics import Scores
from regstudio.engine.prediction.new_rows import prepare_rows
from regstudio.engine.prediction.predict import predict
from regstudio.engine.prediction.survival import (
    MEDIAN_COLUMN,
    SURVIVAL_COLUMN_PREFIX,
    match_strata,
    predict_median,
    select_default_times,
)
from regstudio.engine.run import Run
from regstudio.plots import survival as survival_plots
from regstudio.plots.figure import Figure
from regstudio.report.document import Block, Cell, Field, Heading, Paragraph, Table
from regstudio.report.ratios import compute_ratio_columns
from regstudio.report.redaction import find_identifying_columns
from regstudio.report.scores import build_scores_table
from regstudio.report.statistic_labels import TEST_FIELDS, get_test_cells
from regstudio.solvers.survival.kaplan_meier import KaplanMeier, find_median_time

_MAX_PLOTTED_PREDICTORS = 4
_NOT_REACHED = "not reached"


def describe_events(run: Run, task: Task) -> str:
    """Return sentences on the event's coding, the number of events, the median and the strata."""
    events, request = survival.get_training_outcome(run, task).events, run.request
    curve, event_count = survival.compute_overall_curve(run, task), int(events.sum())
    median = find_median_time(curve.times, curve.survival)
    noun = "cases" if request.frequency else "training rows" if len(run.rows.test) else "rows"
    return (
        f"The event is {request.event} = {formatting.format_list(survival.get_event_levels(run))}. "
        f"Of {len(events):,} {noun}, {event_count:,} had it and {len(events) - event_count:,} are censored. "
        + (
            "More than half are still without it at the last observed time."
            if np.isnan(median)
            else f"Half have it by {request.target} = {formatting.format_number(median)} (the median)."
        )
        + f" Each stratum of {formatting.format_list(request.strata)} has its own baseline hazard."
        * bool(request.strata)
    )


def build_survival_overview(run: Run, task: Task) -> tuple[Block, ...]:
    curve = survival.compute_overall_curve(run, task)
    blocks = (
        *(Paragraph(warning, "warning") for warning in run.warnings),
        Paragraph(describe_events(run, task)),
        survival_plots.plot_kaplan_meier(run, curve, _get_band_level(run)),
        _plot_hazard_ratios(run, task),
        build_scores_table(run),
    )
    return tuple(filter(None, blocks))


def _get_band_level(run: Run) -> float | None:
    """Return the level of Greenwood's intervals, or None with weights, whose scale they depend on."""
    return None if run.request.weights else run.request.level


def _plot_hazard_ratios(run: Run, task: Task) -> Figure | None:
    if (table := inference.compute_coefficients(run, task)) is None:
        return None
    unit_counts, ratios = compute_ratio_columns(table)
    labels = [
        term if count == 1 else f"{term} (per {formatting.format_number(count)})"
        for term, count in zip(table.terms, unit_counts.tolist(), strict=True)
    ]
    return survival_plots.plot_hazard_ratios(labels, np.array(ratios), run.request.level)


def build_survival_curve_blocks(run: Run, task: Task) -> list[Block]:
    """Return the observed curves by group with their table, and the model's curves by predictor."""
    hidden_names, quiet_task = find_identifying_columns(run), task.without_progress()
    ranked = [] if run.spec.family == "Baseline" else rank_predictors(run, quiet_task)
    predictors = [item for item in ranked if item.name not in hidden_names][:_MAX_PLOTTED_PREDICTORS]
    names = [*run.request.strata, *(item.name for item in predictors if run.table.find_column(item.name))]
    curves_by_column = task.create_subtask(0, 0.7).map(
        lambda name, subtask: survival.compute_group_curves(
            run, run.table[name].take(run.rows.train), subtask
        ),
        (name for name in dict.fromkeys(names) if name not in hidden_names),
    )
    groups = list(filter(None, curves_by_column))
    predicted: list[Block] = list(
        filter(None, (_plot_predicted_curves(run, item, quiet_task) for item in predictors))
    )
    return [
        Heading("Observed survival"),
        *(survival_plots.plot_group_curves(run, curves, _get_band_level(run)) for curves in groups),
        _build_median_table(run, groups, quiet_task),
        _build_life_table(run, quiet_task),
        *[Heading("Predicted survival")] * bool(predicted),
        *predicted,
    ]


def _build_median_table(run: Run, groups: Sequence[survival.GroupCurves], task: Task) -> Table:
    level = _get_band_level(run)

    def build_row(label: str, row_count: int, curve: KaplanMeier) -> tuple[Cell, ...]:
        curves = (curve.survival, *(curve.compute_band(level) if level else ()))
        median, *limits = (find_median_time(curve.times, values) for values in curves)
        cells = (_NOT_REACHED if np.isnan(median) else median, *limits)
        return (label, row_count, float(curve.event_counts.sum()), *cells)

    rows = [build_row("All", len(run.rows.train), survival.compute_overall_curve(run, task))]
    for curves in groups:
        pairs = zip(curves.curves.items(), curves.row_counts, strict=True)
        rows += [build_row(f"{curves.column}: {label}", count, curve) for (label, curve), count in pairs]
    fields = (
        Field("Group", "text"),
        Field("Rows", "count"),
        Field("Events", "count"),
        Field("Median", help=f"The {run.request.target} by which half have had the event."),
        *_build_interval_fields(level),
    )
    caption = f"From the Kaplan–Meier curves. {_describe_weights(run)}".strip()
    return Table("median_survival", "Median survival", fields, rows, caption)


def _build_life_table(run: Run, task: Task) -> Table:
    curve, level = survival.compute_overall_curve(run, task), _get_band_level(run)
    times = np.array(select_default_times(run, task))
    indices = np.searchsorted(curve.times, times, "right")
    curves = (curve.survival, *(curve.compute_band(level) if level else ()))
    columns = (
        times,
        np.append(curve.at_risk, 0)[np.searchsorted(curve.times, times)],
        *(np.append(1.0, values)[indices] for values in curves),
    )
    fields = (
        Field(run.request.target),
        Field("At risk", "count", "The rows that are still observed and have not had the event."),
        Field("Survival", "percent", "The share without the event by this time."),
        *(Field(field.title, "percent", field.help) for field in _build_interval_fields(level)),
    )
    rows = np.column_stack(columns).tolist()
    return Table("life_table", "Survival over time", fields, rows, _describe_weights(run))


def _describe_weights(run: Run) -> str:
    return f"Counts and curves are weighted by {run.request.weights}." if run.request.weights else ""


def _build_interval_fields(level: float | None) -> tuple[Field, ...]:
    ends = (("low", "lower"), ("high", "upper")) if level else ()
    return tuple(
        Field(f"{100 * (level or 0):g} % {title}", help=f"The {end} end of the confidence interval.")
        for title, end in ends
    )


def _plot_predicted_curves(run: Run, predictor: effects.Predictor, task: Task) -> Figure | None:
    if len(predictor.default_values) > survival.MAX_GROUPS:
        return None
    means = effects.compute_marginal_means(run, predictor.name, task)
    pairs = zip(means.labels, means.estimates.estimate.tolist(), strict=True)
    if not (risks := {label: risk for label, risk in pairs if 0 < risk < np.inf}):
        return None
    hazard = max(survival.compute_baseline_hazards(run, task), key=lambda hazard: hazard.row_count)
    caption = "The model's curves, with the other predictors at their averages."
    if names := run.request.strata:
        is_hidden = not find_identifying_columns(run).isdisjoint(names)
        cells = (f"{name} = {format_cell(run.table[name], hazard.example_row)}" for name in names)
        caption += f" They are for the largest stratum{'' if is_hidden else f': {", ".join(cells)}'}."
    figure_id, title = f"predicted_survival_{predictor.name}", f"Predicted survival by {predictor.name}"
    return survival_plots.plot_predicted_curves(run, figure_id, title, hazard, risks, caption)


def build_row_survival_blocks(run: Run, row: Dataset, times: Sequence[float], task: Task) -> list[Block]:
    """Return the median, the survival at `times` and the curve of the single new `row`."""
    predictions = predict(run, row, run.request.level, task, times=times)
    stratum, risks = int(match_strata(run, prepare_rows(run, row)[0], task)[0]), predictions.prediction
    if stratum < 0 or np.isnan(risks[0]):
        return []
    hazard = survival.compute_baseline_hazards(run, task)[stratum]
    median, times = float(predict_median(hazard, risks)[0]), times or select_default_times(run, task)
    rows = [("Median survival", _NOT_REACHED if np.isnan(median) else formatting.format_number(median))]
    for time, column in zip(times, predictions.survival_columns[1:], strict=True):
        chance = float(column.values[0])
        text = "after the last observed time" if np.isnan(chance) else formatting.format_percent(chance, 1)
        rows.append((f"No event by {run.request.target} = {formatting.format_number(time)}", text))
    curves = {"This row": float(risks[0]), "Average row": 1.0}
    return [
        Table("row_survival", "Time to the event", (Field("Prediction", "text"), Field("Value")), rows),
        survival_plots.plot_predicted_curves(run, "row_curve", "Predicted survival", hazard, curves, ""),
    ]


def iter_survival_diagnostics(run: Run, task: Task) -> Iterator[Block]:
    if result := survival.compute_proportional_hazards(run, task):
        tests = (*result.tests.items(), ("All terms", result.global_test))
        caption = (
            "Score tests of the Schoenfeld residuals against time, as R's cox.zph. A small p says that a "
            "hazard ratio changes over time."
        )
        rows = [(name, *get_test_cells(test)) for name, test in tests]
        yield survival_plots.plot_schoenfeld_residuals(run, result)
        yield Table(
            "proportional_hazards",
            "Proportional hazards",
            (Field("Term", "text"), *TEST_FIELDS),
            rows,
            caption,
        )
    yield survival_plots.plot_deviance_residuals(run, survival.compute_deviance_residuals(run, task))


def describe_concordance(scores: Scores) -> str:
    """Return a verb phrase on the concordance."""
    if not np.isfinite(concordance := np.nan if scores.concordance is None else scores.concordance):
        return "cannot be scored, because no two rows have comparable times"
    return (
        f"tells which of two cases has the event first in {formatting.format_percent(concordance)} of pairs"
    )


def format_survival_title(name: str) -> str | None:
    """Return the display title of one of `Predictions.survival_columns`, or None for any other name."""
    if name.startswith(SURVIVAL_COLUMN_PREFIX):
        return f"Survival at {name.removeprefix(SURVIVAL_COLUMN_PREFIX).removesuffix(']')}"
    return "Median survival" if name == MEDIAN_COLUMN else None


def plot_risk_groups(run: Run, task: Task) -> Figure:
    """Plot the observed survival by thirds of the predicted risk, which a useful model separates."""
    risks = run.predicted[run.rows.train] if run.cv_predicted is None else run.cv_predicted[0]
    if groups := survival.compute_group_curves(run, Column("relative risk", "numeric", risks.copy()), task):
        figure = survival_plots.plot_group_curves(run, groups, None)
    else:
        figure = survival_plots.plot_kaplan_meier(run, survival.compute_overall_curve(run, task), None)
    caption = "Observed survival by predicted relative risk. The further apart the curves, the better."
    return replace(figure, id=f"risk groups {run.id}", title=run.name, caption=caption)
