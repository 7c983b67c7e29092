"""The results of a fitted equation: its parameters, the tests between groups and the gallery ranking."""

import math

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.engine.inference import compute_coefficients, compute_statistics
from regstudio.engine.inference.curves import compute_group_tests, get_curve, rank_curves
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.run import Run
from regstudio.models.curves.comparison import MAX_RANKING_ROWS
from regstudio.models.curves.inference import has_profile_intervals, restore_fit
from regstudio.report.document import Block, Cell, Field, Heading, Paragraph, Table, Verbatim
from regstudio.report.equation import format_fitted_target
from regstudio.report.retransformation import format_prediction_formula

_MAX_PARAMETERS_IN_SENTENCE = 10


def format_curve_equation(run: Run) -> str:
    return f"{format_fitted_target(run)} = {get_curve(run).format_equation()}"


def describe_curve(run: Run, task: Task) -> str:
    """Return the equation and its estimates as a sentence."""
    table = compute_coefficients(run, task)
    assert table
    estimates = (
        f"{term} = {formatting.format_number(estimate)}"
        for term, estimate in zip(table.terms, table.estimate.tolist(), strict=True)
    )
    text = formatting.format_list(estimates, _MAX_PARAMETERS_IN_SENTENCE)
    return f"{format_curve_equation(run)}, with {text}."


def build_parameter_table(run: Run, task: Task) -> Table:
    table, fit = compute_coefficients(run, task), restore_fit(run.training_data, run.fitted)
    assert table
    level, assessment = f"{100 * run.request.level:g} %", fit.assessment
    fields = (
        Field("Parameter", "text"),
        Field("Estimate"),
        Field("Std. error", help="How much the estimate would vary from one sample to another."),
        Field(f"{level} low", help=f"The lower end of the {level} confidence interval."),
        Field(f"{level} high", help=f"The upper end of the {level} confidence interval."),
        Field("p", "p", "How often chance would give so large an estimate if the true one were zero."),
        Field("Note", "text"),
    )
    notes = np.select(
        [~fit.problem.free_mask, assessment.at_bound, assessment.unidentified, assessment.unconverged],
        ["fixed", "at its bound", "not determined", "not converged"],
        "",
    ).tolist()
    values = np.array([table.estimate, table.se, table.ci_low, table.ci_high, table.p_value]).T.tolist()
    rows = [
        (term, *map(_to_cell, row), note) for term, row, note in zip(table.terms, values, notes, strict=True)
    ]
    caption = (
        "Intervals are from the likelihood profile, so they need not be symmetric."
        if has_profile_intervals(fit)
        else "Intervals are Wald's: the estimate plus or minus a multiple of its standard error."
    )
    caption += _describe_dates(run)
    result = Table("coefficients", "Parameters", fields, rows, f"{format_curve_equation(run)}. {caption}")
    return result if any(notes) else result.with_columns(range(len(fields) - 1))


def _describe_dates(run: Run) -> str:
    dates = [
        column for column in map(run.table.__getitem__, get_predictor_names(run)) if column.kind == "datetime"
    ]
    if not dates:
        return ""
    first_day = math.floor(np.nanmin(dates[0].values))
    return f" A date counts days: {first_day} is {format_date(first_day)}."


def _to_cell(value: float) -> Cell:
    return "no limit" if math.isinf(value) else None if math.isnan(value) else value


def build_parameter_blocks(run: Run, task: Task) -> list[Block]:
    curve = get_curve(run)
    blocks: list[Block] = [build_parameter_table(run, task.create_subtask(0, 0.5))]
    if curve.gallery_curve:
        name = curve.variable_terms[0].name
        rows = [(key, text.replace("{x}", name)) for key, text in curve.gallery_curve.meanings.items()]
        fields = (Field("Parameter", "text"), Field("Meaning", "text"))
        blocks.append(Table("parameter_meanings", "What the parameters mean", fields, rows))
    blocks += filter(None, [build_group_test_table(run, task.create_subtask(0.5, 1))])
    blocks += [Heading("Equation"), Verbatim(format_curve_equation(run))]
    if formula := format_prediction_formula(run):
        text = f"With z = {format_fitted_target(run)} from this equation, the prediction is:"
        blocks += [Paragraph(text), Verbatim(formula)]
    return blocks


def build_group_test_table(run: Run, task: Task) -> Table | None:
    curve = get_curve(run)
    if not curve.group_term or not (tests := compute_group_tests(run, task)):
        return None
    fields = (Field("Same in every group", "text"), Field("F"), Field("df"), Field("p", "p"))
    rows = [
        (formatting.format_list(test.names, 12), test.statistic, "{}; {:,}".format(*test.df), test.p_value)
        for test in tests
    ]
    caption = (
        "Each row compares least-squares fits with those parameters shared and separate. "
        "A small p says that the groups differ in them."
    )
    return Table("group_tests", f"Do the curves differ by {curve.group_term.name}?", fields, rows, caption)


def build_ranking_table(run: Run, task: Task) -> Table:
    ranking = rank_curves(run, task)
    differences = np.array([entry.aicc - ranking[0].aicc for entry in ranking])
    weights = np.exp(-differences / 2) / (np.nansum(np.exp(-differences / 2)) or math.nan)
    fields = (
        Field("Curve", "text"),
        Field("Parameters", "count"),
        Field("AICc", help="Lack of fit plus a charge per parameter; lower is better."),
        Field("Behind", help="The difference from the lowest AICc. Under 2 is a tie."),
        Field("Weight", "percent", "The share of the evidence among these curves (the Akaike weight)."),
        Field("Residual SD"),
        Field("Note", "text"),
    )
    curve = get_curve(run)
    rows = [
        (
            entry.curve.name,
            entry.parameter_count,
            *map(_to_cell, (entry.aicc, difference, weight, entry.sigma)),
            entry.note or ("This run's curve" if entry.curve is curve.gallery_curve else ""),
        )
        for entry, difference, weight in zip(ranking, differences.tolist(), weights.tolist(), strict=True)
    ]
    caption = "Each is fitted by least squares, with no parameter fixed, bounded or shared."
    if len(run.rows.train) > MAX_RANKING_ROWS:
        caption += f" They use a random sample of {MAX_RANKING_ROWS:,} rows."
    elif aicc := (compute_statistics(run, task.without_progress()) or {}).get("aicc"):
        caption += f" This run has an AICc of {formatting.format_number(aicc)}."
    return Table("curve_ranking", "Gallery curves by AICc", fields, rows, caption)
