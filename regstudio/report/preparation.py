"""The section on the data: where they came from, how they were prepared, and which rows were used."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.notes import Note
from regstudio.data.conversion import format_date
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import Step
from regstudio.engine.disclosures import get_excluded_columns
from regstudio.engine.request import get_role_columns
from regstudio.engine.request_edits import build_formula
from regstudio.engine.run import Run
from regstudio.report.class_results import describe_classes
from regstudio.report.document import Block, Bullets, Cell, Field, Heading, Paragraph, Table, Verbatim
from regstudio.report.panel import describe_panel_roles
from regstudio.report.redaction import OMITTED, find_identifying_columns, redact_steps
from regstudio.report.retransformation import describe_target_transform
from regstudio.report.scores import describe_validation
from regstudio.report.table_origin import build_origin_blocks

_SELECTION_LABELS = {"best_k": "how much they add", "aic": "AIC", "bic": "BIC"}
_MAX_FORMULA_LENGTH = 1_500


def build_data_blocks(run: Run, raw_rows: bool) -> list[Block]:
    dataset, request = run.dataset, run.request
    row_count_text = formatting.format_count(dataset.row_count, "row")
    size = f"{row_count_text} and {formatting.format_count(len(dataset.columns), 'column')}"
    fitted_terms = request.random_terms if run.spec.tags.has_random_effects else ()
    formula = str(replace(build_formula(request, run.table), random_terms=fitted_terms))
    blocks: list[Block] = [
        Paragraph(f"The source, “{dataset.source.name}”, has {size}. {_describe_roles(run)}")
    ]
    if len(formula) <= _MAX_FORMULA_LENGTH:
        blocks.append(Verbatim(formula))
    blocks += [Paragraph(text) for text in (_describe_unused_columns(run), _describe_selection(run)) if text]
    if dataset.source.recipe:
        blocks += build_origin_blocks(dataset, raw_rows)
    elif dataset.notes:
        notes = _format_reader_notes(dataset.notes, raw_rows)
        blocks += [Heading("How the file was read"), Bullets(notes)]
    steps = request.steps if raw_rows else redact_steps(run)
    if steps:
        hidden_columns = set() if raw_rows else find_identifying_columns(run)
        blocks += [Heading("Preparation"), _build_steps_table(run, steps, hidden_columns)]
    blocks += [Heading("Rows used"), Paragraph(_describe_row_usage(run))]
    if description := describe_filled_values(run):
        blocks.append(Paragraph(description))
    if run.rows.dropped_counts:
        blocks.append(_build_row_count_table(run, steps))
    return blocks


def _describe_roles(run: Run) -> str:
    request = run.request
    target = f"whether {request.target} is {run.classes[1]}" if run.classes else request.target
    target = describe_classes(run) if run.is_multiclass else target
    sentences = [
        f"The target is {target}.",
        describe_target_transform(run),
        request.event and f"It is a time to an event, and {request.event} says whether the event occurred.",
        f"The strata are by {formatting.format_list(request.strata)}." * bool(request.strata),
        request.by and f"Each level of {request.by} has its own model.",
        request.weights and f"Rows are weighted by {request.weights}.",
        request.frequency and f"{request.frequency} is the number of cases that each row represents.",
        request.offset and f"{request.offset} is an offset, with its coefficient fixed at 1.",
        *describe_panel_roles(run),
    ]
    return " ".join(filter(None, sentences))


def _describe_unused_columns(run: Run) -> str:
    request = run.request
    used = {
        run.table[name].name
        for name in (request.target, *get_term_columns(request.terms or ()), *get_role_columns(request))
    }
    excluded = get_excluded_columns(run)
    unused = [
        f"{column.name} ({reason})" if (reason := excluded.get(column.name)) else column.name
        for column in run.table.columns
        if column.name not in used
    ]
    return f"Not used as predictors: {formatting.format_list(unused, 20)}." if unused else ""


def _describe_selection(run: Run) -> str:
    if run.request.selection == "none":
        return ""
    candidates, selected = run.request.terms or (), run.pipeline.terms
    dropped = [term for term in candidates if term not in selected]
    method = _SELECTION_LABELS[run.request.selection]
    text = f"Terms were selected by {method}, which kept {len(selected):,} of {len(candidates):,}"
    return f"{text} and dropped {formatting.format_list(dropped, 20)}." if dropped else f"{text}."


def _format_reader_notes(notes: Sequence[Note], raw_rows: bool) -> tuple[str, ...]:
    """Return the statements of `notes`. One that is redacted entirely is only counted."""
    statements = [note.format_statement(include_cells=raw_rows) for note in notes]
    if omitted_count := statements.count(""):
        statements.append(
            f"Omitted, because this report has no raw rows: {formatting.format_count(omitted_count, 'note')} "
            "that may quote cells."
        )
    return tuple(filter(None, statements))


def _build_steps_table(run: Run, steps: Sequence[Step], hidden_columns: Collection[str]) -> Table:
    """Tabulate the possibly redacted `steps`, omitting the fitted parameters of `hidden_columns`."""
    fitted_params = run.pipeline.fitted_params
    table_rows = [
        (
            str(index + 1),
            step.operation.describe_in_detail(),
            _format_fitted_params(step, fitted_params[str(index)], run, hidden_columns)
            if str(index) in fitted_params
            else "",
        )
        for index, step in enumerate(steps)
    ]
    fields = (
        Field("Step", "text"),
        Field("What was done", "text"),
        Field("Learnt from the training rows", "text"),
    )
    if not fitted_params:
        return Table("steps", "Preparation", fields[:2], [row[:2] for row in table_rows])
    caption = "In cross-validation these figures are learnt afresh in each fold." if run.rows.folds else ""
    return Table("steps", "Preparation", fields, table_rows, caption)


def _format_fitted_params(
    step: Step, params: list[str] | list[float] | float | str, run: Run, hidden_columns: Collection[str]
) -> str:
    if isinstance(params, list) and step.kind == "pool":
        return f"{formatting.format_count(len(params), 'level')} kept"
    if step.column in hidden_columns:
        return OMITTED
    column = run.table.find_column(step.column)
    format_value = format_date if column and column.kind == "datetime" else formatting.format_number
    values = params if isinstance(params, list) else [params]
    return " to ".join(value if isinstance(value, str) else format_value(value) for value in values)


def format_case_count(run: Run) -> str:
    """Return a suffix for a row count, such as " (2,201 cases)", or "" without frequency weights."""
    return f" ({run.rows.used_count:,} cases)" if run.request.frequency else ""


def _describe_row_usage(run: Run) -> str:
    rows = run.rows
    text = (
        f"{rows.used_row_count:,} of the {rows.total_count:,} rows were used"
        if rows.dropped_counts
        else f"All {rows.total_count:,} rows were used"
    ) + format_case_count(run)
    if len(rows.test):
        text += f": {len(rows.train):,} to fit the model, and {len(rows.test):,} held out to test it"
    if not run.metrics.cv:
        return f"{text}. The model was not cross-validated."
    scope = " within the training rows" if len(rows.test) else ""
    purpose = "which scores it on rows that it has not seen"
    return f"{text}. The model was checked by {describe_validation(run)}{scope}, {purpose}."


def describe_filled_values(run: Run) -> str:
    """Return how `run` fitted the rows with a missing predictor, or "" if it fitted none."""
    handling = run.pipeline.design.missing_handling
    if not (counts := sorted(run.rows.filled_counts, key=lambda pair: -pair[1])) or handling == "reject":
        return ""
    kinds, treatments = {run.table[name].is_coded for name, _ in counts}, []
    if False in kinds:
        treatments.append(
            "The model splits on whether a number is missing."
            if handling == "native"
            else "A missing number is filled in with the training rows' mean, and marked by an indicator."
        )
    if True in kinds:
        treatments.append("A missing category is a level of its own.")
    if run.request.na_action == "multiple":
        treatments.insert(
            0,
            "The coefficients and their tests are pooled over multiple imputations. Those use the target, "
            "so scores, diagnostics and predictions come from a separate fit that does not.",
        )
    entries = formatting.format_list((f"{name} ({count:,})" for name, count in counts), 20)
    return " ".join([f"Rows were kept with values missing in {entries}.", *treatments])


def _build_row_count_table(run: Run, steps: Sequence[Step]) -> Table:
    """Tabulate the dropped rows by reason, worded from the possibly redacted `steps`."""
    rows = run.rows
    reasons = {
        step.operation.removal_reason: displayed.operation.removal_reason
        for step, displayed in zip(run.request.steps, steps, strict=True)
        if step.operation.removes_rows
    }
    counts = [
        ("In the data", rows.total_count),
        *((f"Left out: {reasons.get(reason, reason)}", count) for reason, count in rows.dropped_counts),
        ("Used", rows.used_row_count),
    ]
    table_rows: list[tuple[Cell, ...]] = [(name, count, count / rows.total_count) for name, count in counts]
    missing_text = formatting.format_list(
        (f"{name} ({count:,})" for name, count in sorted(rows.missing_counts, key=lambda pair: -pair[1])), 20
    )
    caption = f"Values are missing in {missing_text}." if rows.missing_counts else ""
    return Table(
        "rows",
        "Rows left out",
        (Field("Rows", "text"), Field("Count", "count"), Field("Share", "percent")),
        table_rows,
        caption,
    )
