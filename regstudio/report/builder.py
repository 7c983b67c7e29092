"""Assembly of the format-independent report document from its sections."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.inference import get_caveats
from regstudio.engine.run import Run, cache_per_run
from regstudio.plots.explore_subset import Subset
from regstudio.plots.figure import Cells, Figure
from regstudio.report.brief import build_brief_sections
from regstudio.report.calibration import build_calibration_section
from regstudio.report.comparison import build_comparison_blocks
from regstudio.report.context import ReportContext
from regstudio.report.document import Block, Bullets, Document, Field, Heading, Paragraph, Section, Table
from regstudio.report.evaluation import build_evaluation_section
from regstudio.report.explore import build_explore_blocks, build_summary_tables
from regstudio.report.options import ReportChoices
from regstudio.report.predictions_section import build_predictions_section
from regstudio.report.preparation import build_data_blocks
from regstudio.report.redaction import redact_figures
from regstudio.report.refit_changes import build_refit_blocks
from regstudio.report.reproducibility import build_reproducibility_blocks
from regstudio.report.result import RUN_SECTIONS, RunSection, require_diagnostics_memory
from regstudio.report.summary import build_summary_blocks
from regstudio.report.threshold import build_threshold_blocks

_SUMMARY = "summary"
# To limit peak memory: sections that refit, then those that use the design matrix, then per-row plots.
_LOW_MEMORY_BUILD_ORDER = ("explanations", "comparison", "coefficients", "model", _SUMMARY, "diagnostics")
_MAX_SUMMARIZED_COLUMNS = 200
_MAX_ANNOTATED_COLUMNS, _MAX_TABULATED_COLUMNS = 12, 30
# Report headings for the sections whose tab titles are too terse.
_HEADINGS = {
    "survival": "Survival curves",
    "overview": "Accuracy",
    "model": "The model",
    "explanations": "What the model relies on",
}


@dataclass(frozen=True)
class _SectionSpec:
    id: str
    title: str
    build: Callable[[ReportContext, ReportChoices, Task], Sequence[Block]]
    applies: Callable[[ReportContext, ReportChoices], object] = lambda context, choices: True


def _wrap_run_section(section: RunSection) -> _SectionSpec:
    return _SectionSpec(
        section.id,
        _HEADINGS.get(section.id, section.title),
        lambda context, choices, task: section.build(context.primary_run, task),
        lambda context, choices: section.is_applicable(context.primary_run),
    )


@cache_per_run
def _build_exploration(run: Run, task: Task) -> Sequence[Block]:
    predictors = [run.table[name].name for name in get_term_columns(run.request.terms or ())]
    rows = np.concatenate([run.rows.train, run.rows.test])
    if run.target_type == "survival":
        # Histograms and correlations of the target would treat censored times as event times.
        return build_summary_tables(
            Subset(run.table, np.sort(rows)), predictors[:_MAX_SUMMARIZED_COLUMNS], task
        )
    blocks = build_explore_blocks(run.table, run.request.target, predictors, rows, task)
    return [output_block for block in blocks for output_block in (block, *_iter_correlation_tables(block))]


def _iter_correlation_tables(block: Block) -> Iterator[Table]:
    """Yield a table of the correlations if `block` is a heatmap too large to annotate."""
    if isinstance(block, Figure) and block.id == "heatmap":
        names, cells = block.panels[0].x.categories, block.panels[0].marks[0]
        if isinstance(cells, Cells) and _MAX_ANNOTATED_COLUMNS < len(names) <= _MAX_TABULATED_COLUMNS:
            fields = (
                Field("Column", "text"),
                *(Field(str(index + 1), "score") for index in range(len(names))),
            )
            values = cells.values.round(3).tolist()
            rows = [(f"{index + 1}. {name}", *values[index]) for index, name in enumerate(names)]
            yield Table("correlations", block.title, fields, rows, "Columns are numbered as the lines are.")


def _build_comparison(context: ReportContext, choices: ReportChoices, task: Task) -> Sequence[Block]:
    transition = Paragraph(f"The rest of this report describes one model: {context.primary_run.name}.")
    return (*build_comparison_blocks(context.runs, context.skipped, task), transition)


def _build_notes(choices: ReportChoices) -> list[Block]:
    return [Paragraph(text.strip()) for text in choices.notes.split("\n\n") if text.strip()]


def _build_predictions(context: ReportContext, choices: ReportChoices, task: Task) -> Sequence[Block]:
    return build_predictions_section(context.primary_run, context.prediction_inputs, choices.raw_rows, task)


def _build_evaluation(context: ReportContext, choices: ReportChoices, task: Task) -> Sequence[Block]:
    inputs = context.prediction_inputs
    assert inputs.evaluation_table
    return build_evaluation_section(context.primary_run, inputs.evaluation_table, inputs.level, task)


def _build_changes(context: ReportContext, choices: ReportChoices, task: Task) -> Sequence[Block]:
    assert context.previous_run
    return build_refit_blocks(context.previous_run, context.primary_run, task)


_SECTION_SPECS = (
    _SectionSpec(_SUMMARY, "Summary", lambda context, choices, task: build_summary_blocks(context, task)),
    _SectionSpec(
        "notes",
        "Notes",
        lambda context, choices, task: _build_notes(choices),
        lambda context, choices: choices.notes.strip(),
    ),
    _SectionSpec(
        "evaluation",
        "Check on new data",
        _build_evaluation,
        lambda context, choices: context.prediction_inputs.evaluation_table,
    ),
    _SectionSpec(
        "changes",
        "What changed with the newer data",
        _build_changes,
        lambda context, choices: context.previous_run,
    ),
    _SectionSpec(
        "data",
        "Data and preparation",
        lambda context, choices, task: build_data_blocks(context.primary_run, choices.raw_rows),
    ),
    _SectionSpec(
        "explore",
        "A look at the data",
        lambda context, choices, task: _build_exploration(context.primary_run, task),
    ),
    _SectionSpec(
        "comparison", "Models compared", _build_comparison, lambda context, choices: context.is_comparison
    ),
    *map(_wrap_run_section, RUN_SECTIONS),
    _SectionSpec(
        "threshold",
        "Threshold",
        lambda context, choices, task: build_threshold_blocks(
            context.primary_run, context.prediction_inputs, task
        ),
        lambda context, choices: context.primary_run.target_type == "binary",
    ),
    _SectionSpec(
        "predictions",
        "Predictions",
        _build_predictions,
        lambda context, choices: context.prediction_inputs.has_rows,
    ),
    _SectionSpec(
        "calibration",
        "Calibration",
        lambda context, choices, task: build_calibration_section(
            context.primary_run, context.prediction_inputs, choices.raw_rows, task
        ),
        lambda context, choices: context.prediction_inputs.calibration_samples.strip(),
    ),
    _SectionSpec(
        "pinned",
        "Further plots",
        lambda context, choices, task: choices.pinned,
        lambda context, choices: choices.pinned,
    ),
    _SectionSpec(
        "repeating",
        "Repeating the analysis",
        lambda context, choices, task: build_reproducibility_blocks(context.primary_run, choices.local_paths),
    ),
)
SECTION_IDS = tuple(spec.id for spec in _SECTION_SPECS)


def get_section_titles(context: ReportContext, choices: ReportChoices) -> dict[str, str]:
    """Return the title of each applicable section by ID, whether or not it is selected."""
    return {spec.id: spec.title for spec in _SECTION_SPECS if spec.applies(context, choices)}


def format_default_title(run: Run, choices: ReportChoices) -> str:
    if choices.brief and run.request.event:
        return f"What drives the time to the event ({run.request.event})"
    analysis = f"{'Survival' if run.request.event else 'Regression'} analysis of"
    return f"{'What drives' if choices.brief else analysis} {run.request.target}"


def build_document(context: ReportContext, choices: ReportChoices, task: Task) -> Document:
    run, today = context.primary_run, date.today()
    if choices.brief:
        with limit_blas_threads():
            sections = build_brief_sections(run, _build_notes(choices), task, context.prediction_inputs)
    else:
        sections = _build_full_sections(context, choices, task)
    return Document(
        choices.title.strip() or format_default_title(run, choices),
        sections,
        f"{run.dataset.source.name} · {run.name} · {today.day} {today:%B %Y}",
        choices.author.strip(),
    )


def _build_full_sections(context: ReportContext, choices: ReportChoices, task: Task) -> tuple[Section, ...]:
    for name in choices.sections or ():
        if name not in SECTION_IDS:
            raise InputError(
                f"A report has no section '{name}'. {suggest_name(name, SECTION_IDS)}", code="unknown_name"
            )
    specs = [
        spec for spec in _SECTION_SPECS if spec.applies(context, choices) and choices.has_section(spec.id)
    ]
    if not specs:
        raise InputError(
            "The report would be empty. Choose at least one section that applies to this model.",
            code="invalid_option",
        )

    if choices.has_section("diagnostics"):
        require_diagnostics_memory(context.primary_run)
    if not choices.has_section("comparison"):
        context = replace(context, runs=(context.primary_run,))

    with limit_blas_threads():
        blocks_by_id = _build_sections(specs, context, choices, task)
    if not choices.raw_rows:
        blocks_by_id = {
            section_id: redact_figures(blocks, context.primary_run)
            for section_id, blocks in blocks_by_id.items()
        }
    stated_texts = {
        text for block in blocks_by_id.get(_SUMMARY, ()) if isinstance(block, Bullets) for text in block.items
    }
    # Omit the model's description, which is advice on choosing a model.
    stated_texts.add(context.primary_run.spec.description)
    # A caveat also stays beside the table that it qualifies.
    stated_texts.difference_update(get_caveats(context.primary_run, task.without_progress()))
    sections = (
        Section(spec.id, spec.title, _filter_blocks(blocks_by_id[spec.id], stated_texts, choices.raw_rows))
        for spec in specs
    )
    return tuple(section for section in sections if section.blocks)


def _build_sections(
    specs: list[_SectionSpec], context: ReportContext, choices: ReportChoices, task: Task
) -> dict[str, Sequence[Block]]:
    def build_section(spec: _SectionSpec, subtask: Task) -> tuple[str, Sequence[Block]]:
        return spec.id, spec.build(context, choices, subtask)

    if context.primary_run.is_large:
        context.primary_run.release_cache()
        order = (*_LOW_MEMORY_BUILD_ORDER, *SECTION_IDS)
        return dict(
            task.map(build_section, sorted(specs, key=lambda spec: order.index(spec.id)), max_workers=1)
        )
    # The slowest sections are last, so start in reverse order. The summary reuses their cached results.
    results = task.create_subtask(0, 0.95).map(
        build_section, [spec for spec in specs[::-1] if spec.id != _SUMMARY]
    )
    return dict(
        results + [build_section(spec, task.create_subtask(0.95, 1)) for spec in specs if spec.id == _SUMMARY]
    )


def _filter_blocks(blocks: Sequence[Block], stated_texts: set[str], raw_rows: bool) -> tuple[Block, ...]:
    """Drop paragraphs in `stated_texts`, empty headings and, unless `raw_rows`, tables of raw rows."""
    retained = [
        block
        for block in blocks
        if not (isinstance(block, Table) and block.source_rows is not None and not raw_rows)
        and not (isinstance(block, Paragraph) and block.text in stated_texts)
    ]
    next_blocks = [*retained[1:], Heading("")]
    return tuple(
        block
        for block, next_block in zip(retained, next_blocks, strict=False)
        if not (isinstance(block, Heading) and isinstance(next_block, Heading))
    )
