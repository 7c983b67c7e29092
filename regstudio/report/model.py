"""The overview section and the section of model-specific outputs."""

from collections.abc import Iterator

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.classification_metrics import (
    compute_probability_curves,
    get_probability_splits,
)
from regstudio.engine.inspection.model_outputs import compute_outputs
from regstudio.engine.run import Run
from regstudio.models.outputs import (
    Curve,
    Importance,
    LabeledValue,
    MarkedRows,
    MemberWeight,
    ReferenceFits,
    RowWeights,
    TreeNodes,
    Tube,
    find_output,
)
from regstudio.plots import model_outputs as output_plots
from regstudio.plots import predictions
from regstudio.plots.classification import plot_class_histograms, plot_probability_curves
from regstudio.plots.figure import Figure
from regstudio.plots.fitted import get_single_predictor, plot_fitted_curve, plot_two_predictor_fit
from regstudio.plots.trees import format_tree_rules, plot_tree
from regstudio.report.curves import describe_curve
from regstudio.report.document import Block, Field, Heading, Paragraph, Table, Verbatim
from regstudio.report.glm import iter_deviance_blocks
from regstudio.report.random_effects import build_random_effect_blocks
from regstudio.report.scores import build_params_table, build_scores_table
from regstudio.report.smooth_curves import build_smooth_blocks
from regstudio.report.survival import build_survival_overview

_MAX_OUTLIERS = 50


def build_overview_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    if run.target_type == "survival":
        return build_survival_overview(run, task)
    column = get_single_predictor(run)
    # Other models' outputs cost further fits, which would slow a live redraw.
    model_outputs = compute_outputs(run, task) if column or run.spec.family in ("Robust", "Trees") else ()
    marked = find_output(model_outputs, MarkedRows)
    outliers = marked if marked and marked.are_outliers else None
    importance = None if column else find_output(model_outputs, Importance)
    fitted_figure = (
        plot_fitted_curve(run, column, model_outputs, task) if column else plot_two_predictor_fit(run, task)
    )
    importance_figure = output_plots.plot_importance(run, importance) if importance else None
    curves = compute_probability_curves(run, task)
    figures: list[Figure | None] = [*(plot_probability_curves(run, curves) if curves else ())]
    if run.target_type == "binary":
        splits = list(get_probability_splits(run).items())
        histograms = plot_class_histograms(run, *splits[0]) if splits else None
        figures = [fitted_figure, *figures, histograms, importance_figure]
    else:
        figures += [
            fitted_figure,
            predictions.plot_actual_vs_predicted(run, outliers),
            predictions.plot_residuals_vs_fitted(run, outliers),
            importance_figure,
            predictions.plot_residual_distribution(run),
        ]
    warnings = (Paragraph(warning, "warning") for warning in run.warnings)
    if run.spec.tags.has_equation:
        curve = Paragraph(describe_curve(run, task.without_progress()))
        return (*warnings, curve, *filter(None, figures), build_scores_table(run))
    model_blocks = (
        *build_smooth_blocks(run, task),
        *build_random_effect_blocks(run, task),
        *_iter_member_tables(run, task),
    )
    return (*warnings, build_scores_table(run), *model_blocks, *filter(None, figures))


def _iter_member_tables(run: Run, task: Task) -> Iterator[Table]:
    if run.spec.tags.is_blend:
        members = [output for output in compute_outputs(run, task) if isinstance(output, MemberWeight)]
        rows = [
            (member.label, formatting.format_percent(float(member.value), 1), member.help)
            for member in members
        ]
        fields = (Field("Member", "text"), Field("Weight", "text"), Field("What it is", "text"))
        caption = "The prediction is the members' weighted average. Members without weight are not listed."
        yield Table("members", "Members and weights", fields, rows, caption)


def build_model_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    rows = [
        (output.label, output.value, output.help)
        for output in compute_outputs(run, task)
        if isinstance(output, LabeledValue) and not isinstance(output, MemberWeight)
    ]
    fields = (Field("Figure", "text"), Field("Value"), Field("Meaning", "text"))
    tables = (Table("facts", "About this fit", fields, rows), build_params_table(run))
    return (
        Paragraph(run.spec.description, "muted"),
        *_iter_output_blocks(run, task),
        *(table for table in tables if table.rows),
    )


def _iter_output_blocks(run: Run, task: Task) -> Iterator[Block]:
    model_outputs, has_line = compute_outputs(run, task), get_single_predictor(run) is not None
    marked = find_output(model_outputs, MarkedRows)
    yield from iter_deviance_blocks(run, task)
    for output in model_outputs:
        if isinstance(output, Curve):
            yield output_plots.plot_curve(output)
        elif isinstance(output, RowWeights):
            yield output_plots.plot_row_weights(run, output)
        elif isinstance(output, MarkedRows):
            yield output_plots.plot_marked_rows(run, output, find_output(model_outputs, Tube))
        elif isinstance(output, ReferenceFits) and output.predictors and not has_line:
            yield output_plots.plot_reference_fits(run, output, marked)
        elif isinstance(output, TreeNodes):
            yield from (plot_tree(run, output), Heading("Rules"), Verbatim(format_tree_rules(run, output)))
    if marked and marked.are_outliers and marked.mask.any():
        yield _build_outlier_table(run, marked)


def _build_outlier_table(run: Run, marked: MarkedRows) -> Table:
    outlier_indices = np.unique(run.rows.train[marked.mask])
    residuals = run.observed[outlier_indices] - run.predicted[outlier_indices]
    largest_indices = outlier_indices[np.argsort(-np.abs(residuals), kind="stable")[:_MAX_OUTLIERS]]
    rows = [
        (
            int(row) + 1,
            float(run.observed[row]),
            float(run.predicted[row]),
            float(run.observed[row] - run.predicted[row]),
        )
        for row in largest_indices
    ]
    fields = (Field("Row", "count"), Field("Actual"), Field("Predicted"), Field("Residual"))
    caption = (
        f"The {len(largest_indices)} furthest of {len(outlier_indices):,}."
        if len(largest_indices) < len(outlier_indices)
        else ""
    )
    return Table("outliers", marked.marked_label, fields, rows, caption, source_rows=largest_indices)
