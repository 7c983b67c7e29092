"""Checks the fitted rows for numbers, such as 9999, that may be codes for missing values."""

from collections import defaultdict

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_exact_number
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.missing_codes import find_code_candidates, has_plausible_code, select_reportable_codes
from regstudio.data.steps import Step, find_source_columns
from regstudio.engine.diagnostics.checks.check import Check, build_fix
from regstudio.engine.run import Run


def run_checks(run: Run, task: Task) -> list[Check | None]:
    steps = run.request.steps
    names = [run.request.target, *get_term_columns(run.request.terms or ())]
    masked = {(step.column, step.value) for step in steps if step.kind == "missing"}
    is_used, is_suspect = np.zeros((2, run.table.row_count), bool)
    is_used[run.rows.train] = is_used[run.rows.test] = True
    names_by_code: dict[float, list[str]] = defaultdict(list)
    for name in find_source_columns(steps, names):
        task.check_cancelled()
        # The prepared column reflects edits and type changes, but a renamed one is absent from it.
        source = run.dataset[name]
        column = run.table.find_column(name) or source
        if source.kind != "numeric" or column.kind != "numeric" or not has_plausible_code(column.values):
            continue
        for code in select_reportable_codes(find_code_candidates(column.values[is_used])):
            if (source.name, code) not in masked:
                names_by_code[code].append(source.name)
                is_suspect |= is_used & (column.values == code)
    if not names_by_code:
        return []
    findings = formatting.format_list(
        f"{format_exact_number(code)} in {formatting.format_list(code_names, 3)}"
        for code, code_names in names_by_code.items()
    )
    rows = np.flatnonzero(is_suspect)
    new_steps = [
        Step("missing", name, code) for code, code_names in names_by_code.items() for name in code_names
    ]
    return [
        Check(
            "missing_code",
            "warn",
            f"{findings} may stand for a missing value, but was fitted as a number.",
            f"It lies far from the other values, and occurs in {formatting.format_count(len(rows), 'row')}.",
            rows=rows,
            suggested_fix=build_fix(run, "Treat as missing", steps=(*new_steps, *steps)),
        )
    ]
