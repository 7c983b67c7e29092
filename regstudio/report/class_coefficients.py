"""The coefficients section of the ordinal and multinomial models."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks.classes import MAX_TESTED_ROWS, get_brant_test
from regstudio.engine.run import Run
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.report.document import Block, Bullets, Field, Heading, Paragraph, Table
from regstudio.report.inference import build_coefficient_table, build_ratio_table, build_statistics_table
from regstudio.report.statistic_labels import TEST_FIELDS
from regstudio.report.term_tests import TERM_FIELD, build_term_test_table

_MAX_SENTENCES = 25
# Of `estimate_cost`. The term tests refit the model once per term, and are omitted above it.
_MAX_REFIT_SECONDS = 10


def build_class_coefficient_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    table, tables = inference.compute_coefficients(run, task), list_class_coefficient_tables(run, task)
    assert table
    summary = run.context.data_summary
    can_refit = (
        len(run.pipeline.terms) * run.spec.estimate_cost(summary, run.fitted.params) < _MAX_REFIT_SECONDS
    )
    blocks = (
        *(Paragraph(caveat, "warning") for caveat in inference.get_caveats(run, task)),
        *tables,
        *_iter_interpretation_blocks(run, table),
        build_statistics_table(run, task.without_progress()),
        build_term_test_table(run, task.create_subtask(0, 0.7)) if can_refit else None,
        _build_brant_table(run, task.create_subtask(0.7, 1)) if table.thresholds else None,
    )
    return tuple(filter(None, blocks))


def list_class_coefficient_tables(run: Run, task: Task) -> list[Table]:
    """Return the coefficients, any thresholds and any odds ratios, or nothing for another model."""
    table, estimates = inference.compute_coefficients(run, task), build_coefficient_table(run, task)
    if table is None or estimates is None:
        return []
    target = run.request.target
    if table.thresholds:
        meaning = f"A positive estimate makes higher classes of {target} likelier."
        ratio_meaning = f"The factor on the odds of a higher class of {target}, at every threshold."
    else:
        meaning = f"Each class is compared with {target} = {table.reference_outcome}."
        ratio_meaning = f"The factor on the odds of that class against {target} = {table.reference_outcome}."
    tables = [
        _add_outcomes(run, replace(estimates, caption=f"{meaning} {estimates.caption}"), table.outcomes)
    ]
    if table.thresholds:
        tables.append(_build_threshold_table(run, table.thresholds))
    indices = [index for index, term in enumerate(table.terms) if term != INTERCEPT]
    if ratios := build_ratio_table(run, _take_terms(table, indices)):
        outcomes = tuple(table.outcomes[index] for index in indices) if table.outcomes else ()
        tables.append(
            _add_outcomes(run, replace(ratios, caption=f"{ratio_meaning} {ratios.caption}"), outcomes)
        )
    return tables


def _take_terms(table: Coefficients, indices: list[int]) -> Coefficients:
    assert table.ci_low is not None and table.ci_high is not None
    return Coefficients(
        tuple(table.terms[index] for index in indices),
        table.estimate[indices],
        ci_low=table.ci_low[indices],
        ci_high=table.ci_high[indices],
        p_value=None if table.p_value is None else table.p_value[indices],
        link=table.link,
    )


def _add_outcomes(run: Run, table: Table, outcomes: tuple[str, ...]) -> Table:
    if not outcomes:
        return table
    rows = [(outcome, *row) for outcome, row in zip(outcomes, table.rows, strict=True)]
    return replace(table, fields=(Field(run.request.target, "text"), *table.fields), rows=rows)


def _build_threshold_table(run: Run, thresholds: Coefficients) -> Table:
    assert thresholds.se is not None and thresholds.ci_low is not None and thresholds.ci_high is not None
    level = f"{100 * run.request.level:g} %"
    fields = (
        Field("Between", "text"),
        Field("Estimate"),
        Field("Std. error"),
        Field(f"{level} low"),
        Field(f"{level} high"),
    )
    columns = (thresholds.estimate, thresholds.se, thresholds.ci_low, thresholds.ci_high)
    rows = list(zip(thresholds.terms, *(values.tolist() for values in columns), strict=True))
    caption = (
        f"They replace the intercept: {thresholds.link}(P(at or below the "
        "threshold)) = threshold − the terms."
    )
    return Table("thresholds", "Thresholds", fields, rows, caption)


def _iter_interpretation_blocks(run: Run, table: Coefficients) -> Iterator[Block]:
    if table.link != "logit" or run.inference.is_separated:
        return
    assert table.ci_low is not None and table.ci_high is not None
    changes, sentences, target = _describe_changes(run), [], run.request.target
    for index, term in enumerate(table.terms):
        if term not in changes or not abs(table.estimate[index]) < 30:
            continue
        odds = (
            f"{target} being {table.outcomes[index]} rather than {table.reference_outcome}"
            if table.outcomes
            else f"a higher class of {target}"
        )
        ratio = float(np.exp(table.estimate[index]))
        size = (
            f"{formatting.format_number(ratio, 3)} times as high"
            if ratio >= 2
            else f"{formatting.format_number(100 * abs(ratio - 1), 2)} % {'higher' if ratio > 1 else 'lower'}"
        )
        caveat = " That could be chance." if table.ci_low[index] < 0 < table.ci_high[index] else ""
        sentences.append(f"{changes[term]}, the odds of {odds} are {size}.{caveat}")
    if sentences:
        note = "Each compares rows that are alike in the other predictors: an association, not a cause."
        if len(sentences) > _MAX_SENTENCES:
            note += f" These are the first {_MAX_SENTENCES} of {len(sentences):,}."
        yield from (
            Heading("What the coefficients say"),
            Bullets(tuple(sentences[:_MAX_SENTENCES])),
            Paragraph(note, "muted"),
        )


def _describe_changes(run: Run) -> dict[str, str]:
    """Map each column that can change alone, being a main effect in no interaction, to that change."""
    design, changes = run.pipeline.design, {}
    sources = [get_term_columns([term]) for term in run.pipeline.terms]
    for term, names in zip(design.terms, sources, strict=True):
        if len(term.factors) > 1 or sum(not set(names).isdisjoint(other) for other in sources) > 1:
            continue
        if term.levels and len(term.levels) == len(term.columns) + 1:
            for column, level in zip(term.columns, term.levels[1:], strict=True):
                changes[design.names[column]] = f"Where {term.name} is {level} instead of {term.levels[0]}"
        elif len(term.columns) == 1 and not term.is_categorical:
            changes[design.names[term.columns[0]]] = f"For each increase of 1 in {term.name}"
    return changes


def _build_brant_table(run: Run, task: Task) -> Table | None:
    if run.inference.is_separated or (test := get_brant_test(run, task)) is None:
        return None
    tests = [("All terms", test.overall), *test.by_term.items()]
    rows = [(name, result.statistic, result.df, result.p_value) for name, result in tests]
    caption = (
        "Brant's test. A small p says that the effect differs between thresholds, which "
        "this model assumes it does not."
    )
    if len(run.rows.train) > MAX_TESTED_ROWS:
        caption += f" It uses a sample of {MAX_TESTED_ROWS:,} rows."
    fields = (TERM_FIELD, Field("χ²"), *TEST_FIELDS[2:])
    return Table("proportional_odds", "Test of proportional odds", fields, rows, caption)
