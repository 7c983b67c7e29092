"""The Effects section of a multiclass run, for all classes at once."""

from collections.abc import Sequence
from dataclasses import replace

from regstudio.core.task import Task
from regstudio.engine import effects
from regstudio.engine.class_views import list_class_views
from regstudio.engine.effects.findings import build_conditions, get_typical_values, rank_predictors
from regstudio.engine.run import Run
from regstudio.plots.classes import plot_class_probabilities
from regstudio.plots.figure import Figure
from regstudio.plots.predictions import format_target_title
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.effect_tables import build_average_effects_table, iter_method_notes
from regstudio.report.effects import EffectChoices, build_term_tables, compute_term_effects, select_predictors
from regstudio.report.findings import build_finding_blocks, list_findings

_MAX_PANELS, _MAX_SENTENCES = 12, 8


def plot_predictor_probabilities(
    run: Run, names: Sequence[str], task: Task, at_typical: bool = False
) -> Figure:
    """If `at_typical`, the other predictors are held where the findings hold them."""
    views = list_class_views(run)
    at = build_conditions(get_typical_values(views[0], task)) if at_typical else None
    return plot_class_probabilities(
        run,
        [[effects.compute_effect_curve(view, name, task, at=at).means for view in views] for name in names],
    )


def build_class_effect_blocks(run: Run, task: Task) -> list[Block]:
    views, (shown, omitted_count) = list_class_views(run), select_predictors(run, task)
    if not shown:
        return [Paragraph("This model has no predictor whose effect can be summarised here.", "muted")]
    model = effects.get_effect_model(views[0], task.create_subtask(0, 0.6))
    sizes = rank_predictors(run, task.without_progress())
    names = [predictor.name for predictor in sorted(shown, key=lambda predictor: -sizes.get(predictor, 0))]
    tables = task.create_subtask(0.6, 1).map(
        lambda view, subtask: build_average_effects_table(
            view, effects.compute_average_effects(view, subtask, terms=names)
        ),
        views,
        1,
    )
    table, task = stack_class_tables(run, tables), task.without_progress()
    # Group the rows by change, so that the classes' effects stand together and visibly sum to zero.
    changes = list(dict.fromkeys(tuple(row[1:3]) for row in table.rows))
    rows = sorted(table.rows, key=lambda row: (names.index(str(row[1])), changes.index(tuple(row[1:3]))))
    table = replace(table, rows=rows).with_columns([1, 2, 0, *range(3, len(table.fields))])
    note = (
        f"{omitted_count:,} predictors are not listed, being identifiers, large "
        "categories or the least related."
    )
    return [
        *build_finding_blocks(run, list_findings(run, task, _MAX_SENTENCES), task),
        plot_predictor_probabilities(run, names[:_MAX_PANELS], task, at_typical=True),
        table,
        *[Paragraph(note, "muted")] * bool(omitted_count),
        *iter_method_notes(run, model, [table], task),
    ]


def build_class_term_blocks(run: Run, choices: EffectChoices, task: Task) -> list[Block]:
    results = task.map(
        lambda view, subtask: compute_term_effects(view, choices, subtask), list_class_views(run), 1
    )
    tables = [stack_class_tables(run, group) for group in zip(*map(build_term_tables, results), strict=True)]
    task = task.without_progress()
    figure: Block = (
        Paragraph("Choose one class above to plot its probability for each group.", "muted")
        if choices.by
        else plot_predictor_probabilities(run, [choices.term], task)
    )
    return [figure, *tables[::-1], *iter_method_notes(run, results[0].means.model, tables, task)]


def stack_class_tables(run: Run, tables: Sequence[Table]) -> Table:
    """Join one table per class view, with the class in a new first column."""
    first, target_title = tables[0], format_target_title(list_class_views(run)[0])

    def replace_target_title(text: str) -> str:
        return text.replace(target_title, f"each class of {run.request.target}")

    # The letters are absent from a table whose contrasts are not estimable.
    field_count = min(len(table.fields) for table in tables)
    fields = (replace(field, help=replace_target_title(field.help)) for field in first.fields[:field_count])
    rows = [
        (name, *row[:field_count])
        for name, table in zip(run.classes, tables, strict=True)
        for row in table.rows
    ]
    # A sentence that holds for one class only, such as a count of clear differences, is dropped.
    captions = [
        table.caption.replace(format_target_title(view), target_title)
        for view, table in zip(list_class_views(run), tables, strict=True)
    ]
    sentences = [
        text
        for text in captions[0].split(". ")
        if all(text in other for other in captions) and not text.endswith(" clear")
    ]
    return Table(
        first.id,
        replace_target_title(first.title),
        (Field(run.request.target, "text"), *fields),
        rows,
        replace_target_title(". ".join(sentences)),
    )
