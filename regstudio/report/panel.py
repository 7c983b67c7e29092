"""The sections on absorbed fixed effects and on instruments."""

from collections.abc import Iterator

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.inference import HypothesisTest
from regstudio.engine.inference.instruments import FirstStage, compute_instrument_tests
from regstudio.engine.run import Run
from regstudio.models.panel.results import LevelEffects, list_level_effects
from regstudio.plots.panel import plot_first_stages, plot_level_effects
from regstudio.report.document import Block, Cell, Field, Paragraph, Table
from regstudio.report.equation import format_linked_target
from regstudio.report.statistic_labels import TEST_FIELDS, format_standard_error_note, get_test_cells
from regstudio.report.term_tests import TERM_FIELD

_MAX_LISTED_LEVELS = 60


def has_fixed_effects(run: Run) -> bool:
    return any(encoder.is_absorbed for encoder in run.pipeline.design.encoders.values())


def has_instruments(run: Run) -> bool:
    return run.is_instrumented


def describe_panel_roles(run: Run) -> Iterator[str]:
    request, format_list = run.request, formatting.format_list
    if has_fixed_effects(run):
        yield f"Each level of {format_list(request.absorb)} has a fixed effect."
    if has_instruments(run):
        verb = "is" if len(request.endogenous) == 1 else "are"
        yield f"{format_list(request.endogenous)} {verb} instrumented by {format_list(request.instruments)}."
    if request.cluster and run.inference.covariance_type == "cluster":
        yield format_standard_error_note(run)


def build_fixed_effect_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    factors = list_level_effects(run.training_data, run.fitted)
    counts = [f"{item.name} ({formatting.format_count(len(item.levels), 'level')})" for item in factors]
    text = (
        f"Each level of {formatting.format_list(counts)} has its own intercept, so the coefficients use only "
        "the variation within levels. A new level is predicted as an average one, with a wider interval."
    )
    figure = plot_level_effects(factors, format_linked_target(run, run.inference.link))
    return (Paragraph(text), figure, *(_build_level_table(*item) for item in enumerate(factors, 1)))


def _build_level_table(number: int, factor: LevelEffects) -> Table:
    order, caption = np.argsort(-factor.effects, kind="stable"), ""
    if len(order) > _MAX_LISTED_LEVELS:
        order, end_count = order[np.isfinite(factor.effects[order])], _MAX_LISTED_LEVELS // 6
        order = np.concatenate([order[:end_count], order[end_count:][-end_count:]])
        caption = f"The {end_count} highest and lowest of {len(factor.levels):,} levels."
    fields = (
        Field(factor.name, "text", "A value of the absorbed column."),
        Field("Effect", help="Its intercept, less that of the average level. None if all its counts are 0."),
        Field("Rows", "count", "Its training rows."),
    )
    rows: list[tuple[Cell, ...]] = [
        (factor.levels[i], None if np.isnan(effect := float(factor.effects[i])) else effect, count)
        for i, count in zip(order.tolist(), factor.row_counts[order].tolist(), strict=True)
    ]
    return Table(f"fixed_effects_{number}", f"Fixed effects of {factor.name}", fields, rows, caption)


def build_instrument_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    if (tests := compute_instrument_tests(run, task)) is None:
        return ()
    text = (
        f"{' '.join(describe_panel_roles(run))} The estimates hold only if the instruments affect "
        f"{run.request.target} in no other way, which no test can establish."
    )
    return (
        Paragraph(text),
        *filter(None, [build_instrument_test_table(run, task)]),
        *(_build_first_stage_table(*item) for item in enumerate(tests.first_stages, 1)),
        plot_first_stages(tests.first_stages),
    )


def build_instrument_test_table(run: Run, task: Task) -> Table | None:
    if (tests := compute_instrument_tests(run, task)) is None:
        return None
    entries: list[tuple[str, HypothesisTest | None, str]] = []
    for stage in tests.first_stages:
        meaning = f"An F below 10 is weak. The partial R² is {formatting.format_score(stage.test.effect)}."
        if len(tests.first_stages) > 1:
            conditional_f = formatting.format_number(stage.conditional_f, 3)
            meaning += f" Given the other endogenous terms, F is {conditional_f}."
        entries.append((f"Weak instruments ({stage.term})", stage.test, meaning))
    entries += [
        ("Wu–Hausman", tests.wu_hausman, "A small p says that least squares would be biased."),
        ("Sargan", tests.sargan, "A small p says that the instruments disagree, so one may be invalid."),
    ]
    rows = [(name, *get_test_cells(test)[1:], meaning) for name, test, meaning in entries if test]
    caption = ""
    if tests.sargan is None:
        caption = "Sargan's test needs more instruments than endogenous terms."
    elif run.inference.covariance_type != "classical":
        caption = "Unlike the other tests, Sargan's assumes independent errors of equal variance."
    fields = (
        Field("Test", "text", "Each tests one assumption about the instruments."),
        *TEST_FIELDS[1:],
        Field("Meaning", "text", "How to read it."),
    )
    return Table("instrument_tests", "Tests of the instruments", fields, rows, caption)


def _build_first_stage_table(number: int, stage: FirstStage) -> Table:
    table = stage.coefficients
    fields = (
        TERM_FIELD,
        Field("Estimate", help="The coefficient, in the columns' own units."),
        Field("Std. error", help="How much the estimate would vary from one sample to another."),
        Field("t", help="The estimate over its standard error."),
        TEST_FIELDS[-1],
    )
    values = np.array([table.estimate, table.se, table.statistic, table.p_value]).T.tolist()
    rows: list[tuple[Cell, ...]] = [
        (term, *(None if np.isnan(value) else value for value in row))
        for term, row in zip(table.terms, values, strict=True)
    ]
    caption = f"The regression of {stage.term} on the instruments and the other predictors."
    return Table(f"first_stage_{number}", f"First stage: {stage.term}", fields, rows, caption)
