"""The coefficients section: estimates, the equation and hypothesis tests."""

from collections.abc import Iterator

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.checks.formal_tests import FORMAL_TEST_BY_CHECK_ID
from regstudio.engine.run import Run
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.plots.coefficients import plot_coefficients
from regstudio.report.curves import build_parameter_blocks, build_parameter_table
from regstudio.report.document import Block, Cell, Field, Heading, Paragraph, Table, Verbatim
from regstudio.report.equation import format_equation, format_fitted_target
from regstudio.report.ratios import compute_ratio_columns
from regstudio.report.retransformation import format_prediction_formula
from regstudio.report.statistic_labels import (
    STATISTIC_FIELDS,
    TEST_FIELDS,
    format_standard_error_note,
    get_test_cells,
)
from regstudio.report.term_tests import TERM_FIELD, build_term_test_table

_EFFECTS_NOTE = (
    "The Effects section says in words what each predictor does, with all its terms taken together."
)
_MEANING_FIELD = Field("Meaning", "text", "How to read it.")
_RESIDUAL_TEST_MEANINGS = {
    "breusch_pagan": "A small p says that the errors' size depends on the predictors.",
    "durbin_watson": "Well below 2, neighbouring rows have similar errors; well above, opposite ones.",
    "normality": "A small p says that the errors are not normal.",
    "reset": "A small p says that the residuals curve along the prediction.",
}


def build_coefficient_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    """Return the section's blocks, or none for a model without coefficients."""
    if run.spec.tags.has_equation:
        statistics = build_statistics_table(run, task.without_progress())
        return (*build_parameter_blocks(run, task), *filter(None, [statistics]))
    if (table := inference.compute_coefficients(run, task.create_subtask(0, 0.2))) is None:
        return ()
    standardized = inference.compute_standardized_coefficients(run, task.create_subtask(0.2, 0.3))
    blocks = (
        *(Paragraph(caveat, "warning") for caveat in inference.get_caveats(run, task)),
        build_coefficient_table(run, task),
        build_ratio_table(run, table),
        Paragraph(_EFFECTS_NOTE, "muted"),
        None if standardized is None else plot_coefficients(table, standardized, run.request.level),
        *_iter_equation_blocks(run, table),
        build_statistics_table(run, task.create_subtask(0.3, 0.4)),
        build_term_test_table(run, task.create_subtask(0.4, 0.8)),
        _build_vif_table(run, task.create_subtask(0.8, 0.85)),
        _build_residual_test_table(run, task.create_subtask(0.85, 1)),
    )
    return tuple(block for block in blocks if block is not None)


def _build_interval_fields(run: Run, table: Coefficients) -> tuple[Field, Field]:
    level = f"{100 * run.request.level:g} %"
    kind = "credible" if table.p_value is None else "confidence"
    return (
        Field(f"{level} low", help=f"The lower end of the {level} {kind} interval."),
        Field(f"{level} high", help=f"The upper end of the {level} {kind} interval."),
    )


def _build_table_by_term(
    id: str, title: str, terms: tuple[str, ...], columns: dict[Field, Floats | None], caption: str
) -> Table:
    values_by_field = {field: values.tolist() for field, values in columns.items() if values is not None}
    rows: list[tuple[Cell, ...]] = [
        (term, *(None if np.isnan(value) else value for value in values))
        for term, *values in zip(terms, *values_by_field.values(), strict=True)
    ]
    return Table(id, title, (TERM_FIELD, *values_by_field), rows, caption)


def build_coefficient_table(run: Run, task: Task) -> Table | None:
    if run.spec.tags.has_equation:
        return build_parameter_table(run, task)
    if (table := inference.compute_coefficients(run, task)) is None:
        return None
    standardized = inference.compute_standardized_coefficients(run, task)
    lower_field, upper_field = _build_interval_fields(run, table)
    error_field = (
        Field("Posterior SD", help="How uncertain the coefficient remains after seeing the data.")
        if table.p_value is None
        else Field("Std. error", help="How much the estimate would vary from one sample to another.")
    )
    columns = {
        Field("Estimate", help="The coefficient, in the columns' own units."): table.estimate,
        error_field: table.se,
        Field("df", help="Satterthwaite's degrees of freedom, which allow for the groups."): table.df,
        Field(table.statistic_name, help="The estimate over its standard error."): table.statistic,
        Field(
            "p", "p", "How often chance would give so large an estimate if the true one were zero."
        ): table.p_value,
        lower_field: table.ci_low,
        upper_field: table.ci_high,
        Field(
            "Standardised", "score", "The coefficient per standard deviation, to compare terms."
        ): standardized,
    }
    encoders = inference.get_coefficient_design(run).encoders.values()
    references = [
        f"{encoder.name} = {encoder.levels[0]}"
        for encoder in encoders
        if encoder.levels and f"{encoder.name}[{encoder.levels[0]}]" not in table.terms
    ]
    notes = [
        "Estimates are log hazard ratios."
        if run.target_type == "survival"
        else f"Estimates are on the {table.link} scale."
        if table.link != "identity"
        else "",
        f"They describe {format_fitted_target(run)}." if run.request.target_transform else "",
        f"Reference levels: {formatting.format_list(references, max_items=10)}." if references else "",
        "A term without an estimate is aliased: the others already determine it."
        if np.isnan(table.estimate).any()
        else "",
        "There are no p-values, which would not be valid for this fit." if table.se is None else "",
        format_standard_error_note(run) if table.se is not None else "",
    ]
    return _build_table_by_term(
        "coefficients", "Coefficients", table.terms, columns, " ".join(filter(None, notes))
    )


def build_ratio_table(run: Run, table: Coefficients) -> Table | None:
    if table.link not in ("log", "logit") or table.terms == (INTERCEPT,):
        return None
    family = (
        "binomial" if run.inference.predicts_probability or run.is_multiclass else run.inference.family or ""
    )
    name, quantity = {
        "binomial": ("Odds ratio", "odds") if table.link == "logit" else ("Risk ratio", "probability"),
        "poisson": ("Rate ratio", "expected count"),
        "quasi_poisson": ("Rate ratio", "expected count"),
        "negative_binomial": ("Rate ratio", "expected count"),
    }.get(family, ("Mean ratio", "expected value"))
    if run.target_type == "survival":
        name, quantity = "Hazard ratio", "hazard"
    slopes = slice(int(table.terms[0] == INTERCEPT), None)
    fields = (
        Field(name, help=f"The factor on the {quantity} for that many more units."),
        *_build_interval_fields(run, table),
    )
    unit_counts, ratios = compute_ratio_columns(table)
    columns: dict[Field, Floats | None] = {
        Field("Per", help="The number of units that the ratio is for."): unit_counts
    }
    columns |= dict(zip(fields, ratios, strict=False))
    return _build_table_by_term(
        "ratios", f"{name}s", table.terms[slopes], columns, "A ratio of 1 means no difference."
    )


def _iter_equation_blocks(run: Run, table: Coefficients) -> Iterator[Block]:
    # Pooled coefficients do not reproduce the predictions.
    if not (inference.is_pooled(run) or run.request.event) and (text := format_equation(run, table)):
        yield from (Heading("Equation"), Verbatim(text))
        notation = [
            *(["name[level] is 1 on rows of that level and 0 on others"] if "[" in text else []),
            *(["s(x) is the fitted curve of x"] if table.smooth_terms else []),
            *(["each group adds its own random effects"] if run.pipeline.groupings else []),
            *(["a:b is a times b"] if ":" in text else []),
        ]
        if notation:
            yield Paragraph(f"Here {', and '.join(notation)}.", "muted")
        if formula := format_prediction_formula(run):
            yield Paragraph(f"With z = {format_fitted_target(run)} from this equation, the prediction is:")
            yield Verbatim(formula)


def build_statistics_table(run: Run, task: Task) -> Table | None:
    if (statistics := inference.compute_statistics(run, task)) is None:
        return None
    rows = [
        (field.title, field.format_cell(value) if field.style in ("p", "score") else value, field.help)
        for name, field in STATISTIC_FIELDS.items()
        if (value := statistics.get(name)) is not None
    ]
    fields = (
        Field("Figure", "text", "A summary of the whole fit."),
        Field("Value", help="On the training rows."),
        _MEANING_FIELD,
    )
    notes = [
        f"These describe {format_fitted_target(run)}, not the original units."
        if run.request.target_transform
        else "",
        "These are averages over the imputations." if inference.is_pooled(run) else "",
        "Without an intercept, R² and F are measured from zero."
        if statistics["r2"] is not None and not run.inference.has_intercept
        else "",
    ]
    return Table("statistics", "Fit statistics", fields, rows, " ".join(filter(None, notes)))


def _build_vif_table(run: Run, task: Task) -> Table | None:
    if (inflations := inference.compute_vif(run, task)) is None:
        return None
    fields = (
        TERM_FIELD,
        Field(
            "VIF", help="How far likeness to the other terms inflates this one's variance; 1 is not at all."
        ),
        Field("Columns", "count", "How many coefficients the term has."),
        Field(
            "Interval widening",
            help="The factor on its intervals' width; above 3.2, its own part is hard to tell.",
        ),
    )
    rows = [(entry.term, entry.gvif, entry.df, entry.adjusted) for entry in inflations]
    structural_terms = [entry.term for entry in inflations if entry.is_structural]
    sentences = [
        "A term of several columns has one generalised VIF; compare terms by the last column."
        if any(entry.df > 1 for entry in inflations)
        else "",
        f"Terms that share a predictor ({formatting.format_list(structural_terms)}) "
        "overlap by construction, so a high VIF there is no fault."
        if structural_terms
        else "",
    ]
    return Table("vif", "Collinearity", fields, rows, " ".join(filter(None, sentences)))


def _build_residual_test_table(run: Run, task: Task) -> Table | None:
    if not (tests := inference.compute_residual_tests(run, task.create_subtask(0, 0.5))):
        return None
    verdicts = {
        FORMAL_TEST_BY_CHECK_ID[check.id].key: (
            f"{'Warning' if check.level == 'warn' else 'Passed'}. {check.message}"
        )
        for check in run_checks(run, task.create_subtask(0.5, 1))
        if check.id in FORMAL_TEST_BY_CHECK_ID
    }
    rows = [
        (
            inference.get_residual_test_name(key, test),
            *get_test_cells(test)[1:],
            verdicts.get(key, _RESIDUAL_TEST_MEANINGS[key]),
        )
        for key, test in tests.items()
    ]
    caption = (
        "A small p says that an assumption fails, and with many rows even a harmless departure gets one. "
        "The checks also weigh its size, and look along each predictor."
    )
    fields = (
        Field("Test", "text", "Each tests one assumption of the fit."),
        *TEST_FIELDS[1:],
        Field(
            "Finding",
            "text",
            "The verdict of the check on the same assumption, or else how to read the test.",
        ),
    )
    return Table("residual_tests", "Tests of the residuals", fields, rows, caption)
