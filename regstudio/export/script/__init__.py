"""Generation of a Python script that reproduces a run without RegStudio."""

import textwrap
from collections.abc import Sequence

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.core.version import VERSION
from regstudio.data.formula.syntax import parse_expression
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.source_files import list_original_tables
from regstudio.data.steps import find_source_columns
from regstudio.engine.fold_fitting import needs_inner_folds
from regstudio.engine.groups.group_runs import get_subset_run, list_fitted_groups
from regstudio.engine.inference import is_pooled
from regstudio.engine.inference.survival import get_event_levels
from regstudio.engine.preprocessing.survival import get_risk_strata
from regstudio.engine.request import get_role_columns
from regstudio.engine.run import Run
from regstudio.engine.scorers import get_scorer
from regstudio.export.script.code_formatting import (
    LINE_LENGTH,
    collect_helpers,
    format_imports,
    wrap_code_line,
)
from regstudio.export.script.data_loading import build_read_lines, get_data_file_name
from regstudio.export.script.design import build_design_lines
from regstudio.export.script.expressions import PandasTranslator, format_column_access, format_literal
from regstudio.export.script.groups import build_group_analysis_lines, build_group_fit_lines
from regstudio.export.script.steps import as_levels, build_step_lines, without_rows
from regstudio.export.script.table_operations import build_table_functions
from regstudio.export.script.target import build_prediction_lines
from regstudio.export.script.validation import ValidationCode, build_validation_code, get_score_function
from regstudio.models.spec import ScriptTemplate
from regstudio.report.options import ReportChoices

_SPLIT_NAMES = ("training", "cross-validated", "test")


def generate_script(run: Run, choices: ReportChoices) -> str:
    dataset, translator = run.dataset, PandasTranslator(without_rows(run.table))
    if run.groups:
        model_functions, imports, docstring = _build_group_functions(run, translator)
    else:
        template, validation = _build_template(run), build_validation_code(run)
        model_functions = [
            *_build_model_functions(run, template, translator),
            _format_function("analyse(path)", _build_analysis_lines(run, validation)),
        ]
        imports, docstring = template.imports, _build_docstring(run, template, validation)
    first_table = list_original_tables(dataset)[0]
    default_path = (choices.local_paths and first_table.source.path) or get_data_file_name(first_table)
    scores = {
        name: split_scores
        for name, split_scores in zip(
            _SPLIT_NAMES, (run.metrics.train, run.metrics.cv, run.metrics.test), strict=True
        )
        if split_scores
    }
    scorer = get_scorer(run.target_type)
    expected = ", ".join(
        f'"{name}": {scorer.get_score(split_scores):.6g}' for name, split_scores in scores.items()
    )
    constants = [
        f"DATA_FILE = {format_literal(default_path)}",
        f"SEED = {run.request.seed}",
        *[f"CLASSES = {format_literal(run.classes)}"] * run.is_multiclass,
        f"REGSTUDIO_{scorer.metric.upper()} = {{{expected}}}",
    ]
    functions = [
        *_build_read_functions(run, choices),
        *_build_prepare_function(run, choices.raw_rows),
        *model_functions,
    ]
    code = "\n\n\n".join(functions)
    code = "\n\n\n".join(
        [code, *collect_helpers(f"{code}\nmain()"), 'if __name__ == "__main__":\n    main()\n']
    )
    preamble = [
        docstring,
        format_imports(code, imports),
        "\n".join(constants),
    ]
    return "\n\n".join(preamble) + f"\n\n\n{code}"


def _build_template(run: Run) -> ScriptTemplate:
    # Templates interpolate parameters into code, so validate them: a project file can hold any text.
    for param in run.spec.params:
        if not isinstance(value := run.fitted.params.get(param.name), int | float | None):
            param.parse(value)
    return run.spec.build_script(run.training_data, run.fitted)


def _build_model_functions(run: Run, template: ScriptTemplate, translator: PandasTranslator) -> list[str]:
    return [
        _format_function("design(data, train)", build_design_lines(run, translator)),
        _format_function("fit_model(X, y, weights, offset)", template.body.splitlines()),
        _format_function("fit_and_predict(source, train, rows)", _build_fit_lines(run, translator)),
    ]


def _build_group_functions(run: Run, translator: PandasTranslator) -> tuple[list[str], tuple[str, ...], str]:
    """Return the functions, the imports and the docstring. Groups with identical code share a function."""
    names_by_body: dict[str, str] = {}
    names_by_level: dict[str, str] = {}
    imports: dict[str, None] = {}
    docstring, task = "", Task()
    for group in list_fitted_groups(run):
        group_run = get_subset_run(run, group, task)
        if group_run.classes != run.classes:
            raise InputError(
                f"The group '{group.level}' lacks a class, so one script cannot cover all groups. "
                "Filter out that group.",
                code="invalid_option",
            )
        template, validation = _build_template(group_run), build_validation_code(group_run)
        functions = _build_model_functions(group_run, template, translator)
        body = "\n\n".join([*functions, "\n".join(build_group_fit_lines(group_run, validation))])
        names_by_level[group.level] = names_by_body.setdefault(body, f"fit_group_{len(names_by_body) + 1}")
        imports |= dict.fromkeys(template.imports)
        docstring = docstring or _build_docstring(group_run, template, validation)
    functions = [
        _format_function(f"{name}(source, data, observed, rows)", body.splitlines())
        for body, name in names_by_body.items()
    ]
    analysis_lines = [
        *_build_row_lines(run),
        *build_group_analysis_lines(run, names_by_level),
        *_build_result_lines(run),
    ]
    return [*functions, _format_function("analyse(path)", analysis_lines)], tuple(imports), docstring


def _format_function(signature: str, body: Sequence[str]) -> str:
    return "\n".join([f"def {signature}:", *(wrap_code_line(f"    {line}".rstrip()) for line in body)])


def _build_read_functions(run: Run, choices: ReportChoices) -> list[str]:
    dataset = run.dataset
    if dataset.source.recipe:
        return [_format_function(*item) for item in build_table_functions(dataset, choices).items()]
    columns = [dataset[name] for name in _list_file_columns(run)]
    return [_format_function("read(path)", build_read_lines(dataset, columns))]


def _list_model_columns(run: Run) -> list[str]:
    names = (run.request.target, *get_term_columns(run.request.terms or ()), *get_role_columns(run.request))
    return list(dict.fromkeys(run.table[name].name for name in names))


def _list_file_columns(run: Run) -> list[str]:
    steps = run.request.steps
    names = find_source_columns(
        steps, [*_list_model_columns(run), *filter(None, [run.fold_plan.time_column])]
    )
    created_names: set[str] = set()
    for step in steps:
        names += [name for name in step.input_columns if name not in created_names]
        if step.operation.creates_column:
            created_names.add(step.output_column)
    return list(dict.fromkeys(run.dataset[name].name for name in names))


def _build_prepare_function(run: Run, raw_rows: bool) -> list[str]:
    if not run.request.steps:
        return []
    requires_fit = any(step.operation.requires_fit for step in run.request.steps)
    lines = [
        '"""Return the table after the preparation steps, and the mask of the rows kept."""',
        "data, keep = source.copy(), np.ones(len(source), bool)",
        *["training_rows = keep if train is None else train"] * requires_fit,
        *build_step_lines(run, _list_model_columns(run), raw_rows),
        "return data, keep",
    ]
    return [_format_function(f"prepare(source{', train=None' * requires_fit})", lines)]


def _format_censored_times(run: Run) -> str:
    """Return the code of an array with the columns time, event and stratum."""
    request = run.request
    assert request.event
    labels = as_levels(format_column_access(request.event), run.table[request.event])
    events = f"to_floats({labels} == {format_literal(get_event_levels(run)[0])})"
    strata = "np.zeros(len(data))"
    if names := list(get_risk_strata(request)):
        strata = f"data.groupby({format_literal(names)}, dropna=False).ngroup()"
    return f"np.column_stack([to_floats({format_column_access(request.target)}), {events}, {strata}])"


def _format_observed(run: Run) -> str:
    if run.target_type == "survival":
        return _format_censored_times(run)
    column, code = run.table[run.request.target], format_column_access(run.request.target)
    if run.is_multiclass:
        return f"encode_classes({as_levels(code, column)}, CLASSES)"
    return (
        f"to_floats({as_levels(code, column)} == {format_literal(run.classes[1])})"
        if run.classes
        else f"to_floats({code})"
    )


def _build_fit_lines(run: Run, translator: PandasTranslator) -> list[str]:
    request = run.request
    requires_fit = any(step.operation.requires_fit for step in request.steps)
    weights = f"to_floats({format_column_access(request.weights)})[train]" if request.weights else "None"
    lines = [
        '"""Fit the whole pipeline on the row indices `train`, and predict the row indices `rows`."""',
        f"data = prepare(source{', train' * requires_fit})[0]" if request.steps else "data = source",
        "train = np.sort(train)",
        f"X, y = design(data, train), {_format_observed(run)}[train]",
    ]
    if request.offset:
        lines.append(f"offset = to_floats({translator.format_series(parse_expression(request.offset))})")
    return [*lines, *build_prediction_lines(run, translator, weights)]


def _build_row_lines(run: Run) -> list[str]:
    """Return the first lines of `analyse`, which define the data and the usable `rows`."""
    request, used_indices = run.request, np.concatenate([run.rows.train, run.rows.test])
    # Missing values do not drop a row if the column is used only inside missing().
    required_names = [
        name for name in _list_model_columns(run) if not run.table[name].missing[used_indices].any()
    ]
    needs_all_columns = not (request.steps or run.dataset.source.recipe) and len(required_names) == len(
        _list_file_columns(run)
    )
    usable = (
        f"{'data' if needs_all_columns else f'data[{format_literal(required_names)}]'}.notna().all(axis=1)"
    )
    conditions = [*["keep"] * bool(request.steps), usable, *["(weights > 0)"] * bool(request.weights)]
    weights = (
        f"to_floats({format_column_access(request.weights)})" if request.weights else "np.ones(len(data))"
    )
    return [
        '"""Print the scores, and return the predictions for the training and test rows."""',
        *(
            ["source = read(path)", "data, keep = prepare(source)"]
            if request.steps
            else ["source = data = read(path)"]
        ),
        f"observed, weights = {_format_observed(run)}, {weights}",
        f"rows = np.flatnonzero({' & '.join(conditions)})",
        *_build_frequency_lines(run),
    ]


def _build_analysis_lines(run: Run, validation: ValidationCode) -> list[str]:
    show_scores = get_score_function(run)
    lines = [
        *_build_row_lines(run),
        *validation.split_lines,
        f'print(f"{{len(rows):,}} rows are used; RegStudio used {run.rows.used_count:,}.")',
        f"predicted = np.full({'(len(data), len(CLASSES))' if run.is_multiclass else 'len(data)'}, np.nan)",
        "predicted[rows] = fit_and_predict(source, train, rows)",
        f'{show_scores}("training", observed[train], predicted[train], weights[train])',
    ]
    if validation.folds_expression:
        lines += [
            f"folds = list({validation.folds_expression})",
            "held_out = np.concatenate([train[fold] for _, fold in folds])",
            "parts = [fit_and_predict(source, train[rest], train[fold]) for rest, fold in folds]",
            f'{show_scores}("cross-validated", observed[held_out], np.concatenate(parts), weights[held_out])',
        ]
    if len(run.rows.test):
        lines.append(f'{show_scores}("test", observed[test], predicted[test], weights[test])')
    return [*lines, *_build_result_lines(run)]


def _build_result_lines(run: Run) -> list[str]:
    actual = '"time": observed[:, 0], "event": observed[:, 1]' if run.request.event else '"actual": observed'
    return [
        "table = build_class_table(data.index + 1, observed, predicted, CLASSES)"
        if run.is_multiclass
        else f'table = pd.DataFrame({{"row": data.index + 1, {actual}, "prediction": predicted}})',
        *_build_class_lines(run),
        "return table.iloc[np.unique(rows)]",
    ]


def _build_frequency_lines(run: Run) -> list[str]:
    if not run.request.frequency:
        return []
    return [
        f"frequencies = to_floats({format_column_access(run.request.frequency)})",
        "rows = np.repeat(rows, frequencies[rows].astype(int))  # One index per case.",
    ]


def _build_class_lines(run: Run) -> list[str]:
    if run.target_type != "binary":
        return []
    negative, positive = map(format_literal, run.classes)
    return [
        f'table["predicted_class"] = np.where(predicted >= {run.request.threshold!r}, {positive}, {negative})'
    ]


def _build_docstring(run: Run, template: ScriptTemplate, validation: ValidationCode) -> str:
    """Return the script's module docstring. It must contain no user text, which is not escaped here."""
    differences = [template.caveat, validation.difference_note]
    if is_pooled(run):
        differences.append(
            "The script reproduces the predictions, not the coefficients pooled over imputations."
        )
    has_auto_params = any(
        value != run.spec.complete_params(run.refit_params).get(name)
        for name, value in run.fitted.params.items()
    )
    if run.rows.folds:
        fixed = {
            "the settings that the search chose": run.search is not None,
            "the automatic settings": has_auto_params,
            "the terms that selection kept": run.request.selection != "none",
        }
        if fixed_items := [description for description, applies in fixed.items() if applies]:
            differences.append(
                f"It keeps {' and '.join(fixed_items)} as they were for the final model. RegStudio's "
                "cross-validated scores allow for choosing them, so these can differ."
            )
    if run.pipeline.retransformation and needs_inner_folds(run.spec, run.training_data) and has_auto_params:
        differences.append("The inner fits that estimate the mean keep the final model's automatic settings.")
    originals = list_original_tables(run.dataset)
    if any(table.notes for table in originals):
        differences.append("The file is untidy, and odd cells may be read otherwise. Compare the row counts.")
    bullets = [
        textwrap.fill(text, LINE_LENGTH, initial_indent="- ", subsequent_indent="  ")
        for text in differences
        if text
    ]
    paragraphs = [
        f"{run.spec.name}, as fitted in RegStudio {VERSION}.",
        "    python THIS_FILE [DATA_FILE] [--output predictions.csv]",
        *["DATA_FILE is the first file. Keep the others beside it."]
        * (len({t.source.path for t in originals}) > 1),
        *["The table did not come from a file: save it as CSV first."]
        * any(not t.source.path for t in originals),
        "\n".join(["Where it can differ from RegStudio:", *bullets])
        if bullets
        else "Its predictions are RegStudio's, up to rounding.",
    ]
    return '"""' + "\n\n".join(paragraphs) + '\n"""'
