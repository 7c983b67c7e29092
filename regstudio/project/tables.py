"""Adds, selects and removes the tables of a project. The current one is `Project.dataset`."""

from dataclasses import replace
from itertools import count

from regstudio.data.dataset import Dataset
from regstudio.engine.request import Request
from regstudio.project.state import Project, StoredTable


def list_tables(project: Project) -> list[StoredTable]:
    """Return the current table, if any, and then the others."""
    current = [StoredTable(project.dataset, project.draft)] if project.dataset else []
    return [*current, *project.other_tables]


def with_unique_name(project: Project, dataset: Dataset) -> Dataset:
    """Number the name of `dataset` if it is taken. A file's name is kept, since it identifies the file."""
    source, used_names = dataset.source, {table.dataset.source.name for table in list_tables(project)}
    if source.path or source.name not in used_names:
        return dataset
    name = next(name for number in count(2) if (name := f"{source.name} {number}") not in used_names)
    return replace(dataset, source=replace(source, name=name))


def with_current_table(project: Project, dataset: Dataset, draft: Request) -> Project:
    """Make `dataset` current. The previous table stays in the project with its draft."""
    others = tuple(table for table in list_tables(project) if table.dataset is not dataset)
    return replace(project, dataset=dataset, draft=draft, other_tables=others, skipped=())


def with_other_table(project: Project, dataset: Dataset, draft: Request) -> Project:
    if any(table.dataset is dataset for table in list_tables(project)):
        return project
    return replace(project, other_tables=(*project.other_tables, StoredTable(dataset, draft)))


def without_current_table(project: Project) -> Project:
    """Make the first of the other tables current. Runs and derived tables keep their own data."""
    first, *others = project.other_tables
    return replace(project, dataset=first.dataset, draft=first.draft, other_tables=tuple(others), skipped=())
