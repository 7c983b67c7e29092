"""Reloads a project's data from a newer file and refits its runs."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from regstudio.core import formatting, limits
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.name_matching import match_columns
from regstudio.data.source_files import list_ancestry, list_original_tables
from regstudio.data.tables.base import ROUTINE_NOTE_CODES
from regstudio.engine.fit import fit
from regstudio.engine.forecasting.forecast import compute_forecast
from regstudio.engine.request import Request, get_role_columns
from regstudio.engine.run import Run
from regstudio.project.next_table import has_same_columns, list_derivation, merge_tables
from regstudio.project.reloading import TableReloader
from regstudio.project.state import Project, StoredTable
from regstudio.project.tables import list_tables


@dataclass(frozen=True, eq=False)
class RerunResult:
    project: Project
    # Runs, edits and plots that could not be carried over, and new notes from the reader.
    warnings: tuple[str, ...]


def reload_and_rerun(project: Project, path: Path, task: Task) -> RerunResult:
    """Reload every table and refit its runs. The earlier runs are kept, unless their files are unchanged.

    `path` replaces a file of the current table, as `TableReloader` describes.
    """
    if project.dataset is None:
        raise InputError("There are no data to reload.", code="empty_table")
    return _rerun_project(project, TableReloader(project.dataset, path, task.create_subtask(0, 0.1)), task)


def refit_with_table(
    project: Project, dataset: Dataset, new: Dataset, keeps_old_rows: bool, task: Task
) -> RerunResult:
    """Repeat the analysis with `new` added to, or in place of, the table that `dataset` was derived from.

    If the project no longer lists `dataset`, its current table stands for it.
    """
    if all(table.dataset is not dataset for table in list_tables(project)):
        dataset = project.dataset or dataset
    base, subtask = list_derivation(dataset)[-1], task.create_subtask(0, 0.1)
    if base is not dataset and not has_same_columns(dataset, new):
        raise InputError(
            f"'{dataset.source.name}' was made from '{base.source.name}', so a refit needs all of that "
            f"table's columns. '{new.source.name}' lacks some.",
            code="missing_column",
        )
    runs = [run for run in project.runs if run.dataset is dataset]
    replacement = merge_tables(dataset, new, runs, subtask) if keeps_old_rows else new
    if replacement is base:
        raise InputError(
            f"'{base.source.name}' already has every row of '{new.source.name}'.", code="too_few_rows"
        )
    inputs = replace(project.prediction_inputs, evaluation_source=None, evaluation_table=None)
    reloader = TableReloader(dataset, None, subtask, {base: replacement})
    return _rerun_project(replace(project, prediction_inputs=inputs), reloader, task)


def _rerun_project(project: Project, reloader: TableReloader, task: Task) -> RerunResult:
    warnings, tables = reloader.warnings, []
    forecast = project.forecast
    refits: dict[str, tuple[Dataset, Request]] = {}
    for table in list_tables(project):
        old = table.dataset
        try:
            new = reloader.reload_table(old)
        except InputError as error:
            if old is project.dataset:
                raise
            new = old
            reason = error.format_for_window()
            warnings.append(f"The table '{old.source.name}' still shows the earlier data. {reason}")
        if new is old:
            tables.append(table)
            continue
        old_runs = [run for run in project.runs if run.dataset is old]
        requests = [table.draft, *(run.request for run in old_runs)]
        step_lists = reloader.drop_changed_rows([request.steps for request in requests], old, new)
        draft, *requests = (replace(r, steps=steps) for r, steps in zip(requests, step_lists, strict=True))
        tables.append(StoredTable(new, draft))
        refits |= {run.id: (new, request) for run, request in zip(old_runs, requests, strict=True)}
        if forecast and forecast.dataset is old:
            (steps,) = reloader.drop_changed_rows([forecast.request.steps], old, new)
            try:
                forecast = compute_forecast(
                    new, replace(forecast.request, steps=steps), task.without_progress()
                )
            except InputError as error:
                warnings.append(f"The forecast still shows the earlier data. {error.format_for_window()}")
        old_notes = _list_notes(old)
        warnings += [text for text in _list_notes(new) if text not in old_notes]
    runs, starred_run_id = _refit_runs(project, refits, warnings, task.create_subtask(0.1, 1))
    if project.report.pinned:
        warnings.append("The plots pinned to the report showed the earlier data, and were removed.")
    reloaded = replace(
        project,
        dataset=tables[0].dataset,
        draft=tables[0].draft,
        other_tables=tuple(tables[1:]),
        runs=tuple(runs),
        skipped=(),
        forecast=forecast,
        starred_run_id=starred_run_id,
        report=replace(project.report, pinned=()),
    )
    return RerunResult(reloaded, tuple(dict.fromkeys(warnings)))


def _refit_runs(
    project: Project, refits: Mapping[str, tuple[Dataset, Request]], warnings: list[str], task: Task
) -> tuple[list[Run], str | None]:
    """Return the earlier runs followed by their refits, and the starred run's id. Appends to `warnings`."""
    earlier_runs, new_runs, starred_run_id = [], [], project.starred_run_id
    used_names = {run.name for run in project.runs}
    new_comparison_ids = {run.comparison_id: uuid.uuid4().hex for run in project.runs}
    for index, run in enumerate(project.runs):
        if run.id not in refits:
            earlier_runs.append(run)
            continue
        new, request = refits[run.id]
        try:
            _require_exact_columns(run.request, run.dataset, new)
            refit = fit(
                new, request, task.create_subtask(index / len(project.runs), (index + 1) / len(project.runs))
            )
        except InputError as error:
            warnings.append(f"{run.name} still shows the earlier data. {error.format_for_window()}")
            earlier_runs.append(run)
            continue
        previous_run_id = run.previous_run_id
        if _list_checksums(new) != _list_checksums(run.dataset):
            names = (f"{run.name} (earlier{f' {number}' * (number > 1)})" for number in count(1))
            earlier_runs.append(replace(run, name=next(name for name in names if name not in used_names)))
            used_names.add(earlier_runs[-1].name)
            previous_run_id = run.id
        comparison_id = run.comparison_id and new_comparison_ids[run.comparison_id]
        new_runs.append(
            replace(refit, name=run.name, previous_run_id=previous_run_id, comparison_id=comparison_id)
        )
        starred_run_id = refit.id if run.id == project.starred_run_id else starred_run_id
    excess_count = max(len(earlier_runs) + len(new_runs) - limits.MAX_RUNS, 0)
    if evicted := [run for run in earlier_runs if run.id != starred_run_id][:excess_count]:
        name_list = formatting.format_list(f"'{run.name}'" for run in evicted)
        warnings.append(f"A project holds {limits.MAX_RUNS} runs, so the oldest were removed: {name_list}.")
    return [*(run for run in earlier_runs if run not in evicted), *new_runs], starred_run_id


def _list_checksums(dataset: Dataset) -> list[object]:
    """Return what identifies the contents of each original table. One without a file is its own key."""
    return [
        (table.source.sha256, table.source.options) if table.source.sha256 else table
        for table in list_original_tables(dataset)
    ]


def _list_notes(dataset: Dataset) -> list[str]:
    notes = (note for table in list_ancestry(dataset) for note in table.notes)
    return [note.format_text(include_option=False) for note in notes if note.code not in ROUTINE_NOTE_CODES]


def _require_exact_columns(request: Request, old: Dataset, new: Dataset) -> None:
    """Raise InputError if a column that `request` reads is missing, and would resolve to a similar name."""
    names = [request.target, *get_term_columns(request.terms or ()), *get_role_columns(request)]
    names += [name for step in request.steps for name in step.input_columns]
    unmatched = set(old.names) - match_columns(old, new).keys()
    for name in names:
        if name in unmatched and (similar := new.find_column(name)):
            raise InputError(
                f"There is no column '{name}'. '{similar.name}' is a different column.", code="missing_column"
            )
