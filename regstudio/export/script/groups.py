"""Generation of the script's loop over the groups of a run with one model per group."""

from collections.abc import Mapping

from regstudio.core.task import Task
from regstudio.engine.groups.group_runs import get_rows_by_level
from regstudio.engine.run import Run
from regstudio.export.script.expressions import format_column_access, format_literal
from regstudio.export.script.steps import as_levels
from regstudio.export.script.validation import ValidationCode, get_score_function


def _format_empty_predictions(run: Run) -> str:
    return f"predicted = np.full({'(len(data), len(CLASSES))' if run.is_multiclass else 'len(data)'}, np.nan)"


def build_group_fit_lines(run: Run, validation: ValidationCode) -> list[str]:
    """Return the lines that fit one group's `rows`, and return its rows and predictions per split."""
    lines = [
        *validation.split_lines,
        _format_empty_predictions(run),
        "predicted[rows] = fit_and_predict(source, train, rows)",
        'parts = [("training", train, predicted[train]), ("test", test, predicted[test])]',
    ]
    if run.metrics.cv:
        lines += [
            f"for rest, fold in {validation.folds_expression}:",
            "    held_out = fit_and_predict(source, train[rest], train[fold])",
            '    parts.append(("cross-validated", train[fold], held_out))',
        ]
    return [*lines, "return parts"]


def build_group_analysis_lines(run: Run, function_by_level: Mapping[str, str]) -> list[str]:
    """Return the lines that call each level's function, and set `rows` and `predicted` for all groups."""
    column = run.table[str(run.request.by)]
    code, keys = (
        format_column_access(column.name),
        {level: format_literal(level) for level in function_by_level},
    )
    if column.is_coded:
        code = as_levels(code, column)
    else:
        rows_by_level, code = get_rows_by_level(run, Task(jobs=1)), f"to_floats({code})"
        keys = {level: repr(float(column.values[rows_by_level[level][0]])) for level in function_by_level}
    splits = [
        name
        for name, scores in (
            ("training", True),
            ("cross-validated", run.metrics.cv),
            ("test", run.metrics.test),
        )
        if scores
    ]
    return [
        "fit_by_level = {",
        *(f"    {keys[level]}: {name}," for level, name in function_by_level.items()),
        "}",
        f"levels, parts = np.asarray({code})[rows], []",
        "for level, fit_group in fit_by_level.items():",
        "    parts += fit_group(source, data, observed, rows[levels == level])",
        _format_empty_predictions(run),
        f"for split in {format_literal(splits)}:",
        "    indices = np.concatenate([part[1] for part in parts if part[0] == split])",
        "    values = np.concatenate([part[2] for part in parts if part[0] == split])",
        f"    {get_score_function(run)}(split, observed[indices], values, weights[indices])",
        '    if split != "cross-validated":',
        "        predicted[indices] = values",
        "rows = rows[~np.isnan(predicted[rows]).reshape(len(rows), -1).any(axis=1)]",
        f'print(f"{{len(rows):,}} rows are used; RegStudio used {run.rows.used_count:,}.")',
    ]
