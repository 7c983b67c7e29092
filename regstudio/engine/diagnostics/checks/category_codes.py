"""Checks for category codes, such as diets 1 to 3, that were fitted as amounts."""

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.steps import Step
from regstudio.engine.diagnostics.checks.check import Check, build_fix
from regstudio.engine.row_structure.names import is_nominal_name
from regstudio.engine.run import Run

_MIN_CODE_COUNT, _MAX_CODE_COUNT = 3, 30
_MIN_ROWS_PER_CODE = 3


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if run.spec.tags.has_equation or not (names := _find_code_columns(run, task)):
        return []
    listed_names = formatting.format_list(names, 3)
    steps = (*run.request.steps, *(Step("type", name, "categorical") for name in names))
    label = f"Treat {names[0]} as a category" if len(names) == 1 else "Treat them as categories"
    return [
        Check(
            "category_codes",
            "warn",
            f"The numbers in {listed_names} look like labels, but were fitted as amounts.",
            "As a category, each number gets an effect of its own, in no particular order.",
            suggested_fix=build_fix(run, label, steps=steps),
        )
    ]


def _find_code_columns(run: Run, task: Task) -> list[str]:
    """Return the plain numeric terms that have a category's name and hold a few consecutive integers."""
    names = []
    for term in run.request.terms or ():
        task.check_cancelled()
        column = run.table.find_column(term.strip("`"))
        if column is None or column.kind != "numeric" or not is_nominal_name(column.name):
            continue
        values = column.values[run.rows.train]
        codes = np.unique(values[~np.isnan(values)])
        max_count = min(_MAX_CODE_COUNT, len(values) // _MIN_ROWS_PER_CODE)
        if _MIN_CODE_COUNT <= len(codes) <= max_count and codes[0] in (0, 1) and (np.diff(codes) == 1).all():
            names.append(column.name)
    return names
