"""The sections of a run with one model per group."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.metric_labels import METRIC_LABELS
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.checks.groups import MAX_CHECKED_GROUPS
from regstudio.engine.groups.coefficients import GroupCoefficients, compute_group_coefficients
from regstudio.engine.groups.differences import compute_group_test, compute_term_differences
from regstudio.engine.groups.group_runs import (
    format_group_name,
    get_group_run,
    get_subset_run,
    list_fitted_groups,
    list_largest_groups,
)
from regstudio.engine.inference.random_effects import list_variance_components
from regstudio.engine.run import GroupFit, Run
from regstudio.models.outputs import INTERCEPT
from regstudio.plots.figure import Figure
from regstudio.plots.groups import plot_forest
from regstudio.report.class_effects import build_class_effect_blocks
from regstudio.report.document import Block, Bullets, Cell, Field, Heading, Paragraph, Table
from regstudio.report.effects import build_effect_blocks
from regstudio.report.findings import list_findings
from regstudio.report.scores import METRIC_FIELDS, build_scores_table, get_table_metrics

# With more groups, the table of coefficients has a row per group instead of a column.
_MAX_GROUP_COLUMNS = 6
_MAX_TERM_COLUMNS = 30
_MAX_DETAILED_GROUPS = 8
_MAX_NAMED_TERMS = 3
_SIGNIFICANCE = 0.05
_DIFFERENCE_FIELD = Field(
    "p, groups differ",
    "p",
    "The Wald test that this coefficient is the same in every group, each with its own variance.",
)


def describe_group_test(run: Run, task: Task, include_test: bool = True) -> str:
    """Return whether the groups differ, with the test statistic if `include_test`."""
    subject = f"The relationship with {run.request.target}"
    if (result := compute_group_test(run, task)) is None:
        if len(list_fitted_groups(run)) < 2:
            return "Only one group was fitted, so there is nothing to compare."
        reason = (
            "it cannot be cross-validated on all groups together"
            if run.metrics.cv
            else "it needs cross-validation"
        )
        return f"There is no overall test of whether the groups differ: for this model, {reason}."
    test, by = result.test, run.request.by
    is_significant, p_text = test.p_value < _SIGNIFICANCE, formatting.format_p_relation(test.p_value)
    verdict = f"{subject} differs by {by}" if is_significant else f"{subject} does not clearly differ by {by}"
    if result.method == "nested":
        if not include_test:
            return f"{verdict}{' overall' * (not is_significant)}."
        df_text = ", ".join(f"{df:.0f}" for df in test.df)
        statistic = f"{test.name}({df_text}) = {formatting.format_number(test.statistic, 3)}"
        assumption = " The test assumes equal noise in all groups." * (test.name == "F")
        return f"{verdict}: against one model for all groups, {statistic}, {p_text}.{assumption}"
    change = test.effect or 0.0
    if not is_significant:
        # This test has too little power to contradict the test of a coefficient.
        verdict = f"One model per {by} does not clearly predict better"
    if not include_test:
        return f"{verdict}."
    return (
        f"{verdict}: on held-out rows, the groups' own models have a "
        f"{formatting.format_percent(abs(change), 1)} {'lower' if change > 0 else 'higher'} loss than one "
        f"model for all groups (one-sided {p_text})."
    )


def describe_term_differences(run: Run, task: Task) -> list[str]:
    """Return a sentence for each of the terms that differ most clearly, after Bonferroni's adjustment."""
    coefficients, tests = compute_group_coefficients(run, task), compute_term_differences(run, task)
    if coefficients is None:
        return []
    sentences = []
    columns = [
        column for column in _rank_terms(run, coefficients, task) if coefficients.terms[column] in tests
    ]
    for column in columns[:_MAX_NAMED_TERMS]:
        term = coefficients.terms[column]
        if tests[term].p_value * len(columns) < _SIGNIFICANCE:
            values = np.where(coefficients.is_comparable, coefficients.values["estimate"], np.nan)[:, column]
            lowest, highest = (
                f"{formatting.format_number(values[row], 3)} for {coefficients.levels[row]}"
                for row in (np.nanargmin(values), np.nanargmax(values))
            )
            sentences.append(
                f"The coefficient of {term} differs: it ranges from {lowest} to {highest} "
                f"({formatting.format_p_relation(tests[term].p_value)})."
            )
    return sentences


def _rank_terms(run: Run, coefficients: GroupCoefficients, task: Task) -> list[int]:
    """Return the indices of the terms other than the intercept, the most clearly different first."""
    p_values = {term: test.p_value for term, test in compute_term_differences(run, task).items()}
    columns = [column for column, term in enumerate(coefficients.terms) if term != INTERCEPT]
    return sorted(columns, key=lambda column: p_values.get(coefficients.terms[column], 1.0))


def build_group_scores_table(run: Run) -> Table:
    metric_names, split = get_table_metrics(run), "cv" if run.metrics.cv else "train"
    columns = [(split, metric) for metric in metric_names] + [("test", metric_names[0])] * bool(
        run.metrics.test
    )
    fields = [
        Field(str(run.request.by), "text"),
        Field("Rows", "count"),
        *(METRIC_FIELDS[metric] for metric in metric_names),
        *[Field(f"Test {METRIC_LABELS[metric_names[0]]}", "score")] * bool(run.metrics.test),
        Field("Note", "text"),
    ]
    rows: list[list[Cell]] = [
        [
            group.level,
            group.row_count,
            *(getattr(getattr(group.metrics, name, None), metric, None) for name, metric in columns),
            _describe_group(group),
        ]
        for group in run.groups
    ]
    kind = "Cross-validated" if run.metrics.cv else "Training"
    table = Table(
        "group_scores", "Scores by group", tuple(fields), rows, f"{kind} scores, each within its group."
    )
    return table if any(row[-1] for row in rows) else table.with_columns(range(len(fields) - 1))


def _describe_group(group: GroupFit) -> str:
    if group.run is None:
        return f"Not fitted. {group.reason}" if group.reason else ""
    best = group.run.search.best.params if group.run.search else {}
    settings = ", ".join(f"{name} = {formatting.format_param_value(value)}" for name, value in best.items())
    return " ".join([*[f"Tuned to {settings}."] * bool(settings), *group.run.warnings])


def build_group_coefficient_table(run: Run, task: Task) -> Table | None:
    if (coefficients := compute_group_coefficients(run, task)) is None:
        return None
    tests, terms, levels = compute_term_differences(run, task), coefficients.terms, coefficients.levels
    cells = [
        [None if math.isnan(value) else value for value in row]
        for row in coefficients.values["estimate"].tolist()
    ]
    caption = f"On the {coefficients.link} scale. " * (coefficients.link != "identity")
    if len(
        incomparable := np.flatnonzero(~coefficients.is_comparable.all(axis=1) & ~coefficients.is_separated)
    ):
        caption += (
            f"Some terms of {formatting.format_list(levels[row] for row in incomparable)} have another "
            "reference level or basis than in the other groups, and are left out of the plot and the tests. "
        )
    if len(separated := np.flatnonzero(coefficients.is_separated)):
        names = formatting.format_list(format_group_name(run, levels[row]) for row in separated)
        caption += f"The plot and the tests omit {names}, where coefficients are infinite (separation). "
    rows: list[list[Cell]]
    if len(levels) <= _MAX_GROUP_COLUMNS:
        fields = [Field("Term", "text"), *map(Field, levels), *[_DIFFERENCE_FIELD] * bool(tests)]
        rows = [
            [
                term,
                *(row[column] for row in cells),
                *[tests[term].p_value if term in tests else None] * bool(tests),
            ]
            for column, term in enumerate(terms)
        ]
    else:
        fields = [Field(str(run.request.by), "text"), *map(Field, terms[:_MAX_TERM_COLUMNS])]
        rows = [[level, *row[:_MAX_TERM_COLUMNS]] for level, row in zip(levels, cells, strict=True)]
        caption += f"The first {_MAX_TERM_COLUMNS} of {len(terms):,} terms." * (
            len(terms) > _MAX_TERM_COLUMNS
        )
    return Table("group_coefficients", "Coefficients side by side", tuple(fields), rows, caption.strip())


def _build_term_test_table(run: Run, task: Task) -> Table | None:
    """Return the tests per term, unless `build_group_coefficient_table` includes them."""
    tests = compute_term_differences(run, task)
    if not tests or len(list_fitted_groups(run)) <= _MAX_GROUP_COLUMNS:
        return None
    fields = (Field("Term", "text"), Field("χ²"), Field("df", "count"), _DIFFERENCE_FIELD)
    rows = [(term, test.statistic, test.df[0], test.p_value) for term, test in tests.items()]
    return Table("group_term_tests", "Which coefficients differ", fields, rows)


def _build_variance_table(run: Run, task: Task) -> Table | None:
    """Return the standard deviations and correlations of each group's mixed model."""
    if not run.spec.tags.has_random_effects:
        return None
    rows = [
        (
            group.level,
            component.group,
            f"Correlation of {component.term} with {component.term2}"
            if component.term2
            else f"SD of {component.term or 'the errors'}",
            component.sd_or_correlation,
        )
        for group in list_fitted_groups(run)
        for component in list_variance_components(get_subset_run(run, group, task), task.without_progress())
    ]
    fields = (
        *(Field(title, "text") for title in (str(run.request.by), "Group", "Component")),
        Field("Value"),
    )
    return Table("group_variances", "Variance components by group", fields, rows)


def _describe_differences(run: Run, task: Task, include_test: bool = True) -> Paragraph:
    sentences = describe_term_differences(run, task.create_subtask(0, 0.3))
    return Paragraph(
        " ".join([describe_group_test(run, task.create_subtask(0.3, 1), include_test), *sentences])
    )


def build_group_overview_blocks(run: Run, task: Task) -> list[Block]:
    warnings = (Paragraph(warning, "warning") for warning in run.warnings)
    return [
        _describe_differences(run, task),
        *warnings,
        build_group_scores_table(run),
        build_scores_table(run),
    ]


def build_group_coefficient_blocks(run: Run, task: Task) -> list[Block]:
    if (coefficients := compute_group_coefficients(run, task)) is None:
        return [Paragraph("With these settings the model has no coefficients.", "muted")]
    figure = plot_forest(coefficients, _rank_terms(run, coefficients, task) or [0], run.request.level)
    table, tests = build_group_coefficient_table(run, task), _build_term_test_table(run, task)
    is_long = len(coefficients.levels) > _MAX_GROUP_COLUMNS
    blocks: list[Block] = [
        block for block in ((figure, tests, table) if is_long else (table, figure)) if block
    ]
    blocks += filter(None, [_build_variance_table(run, task)])
    if run.request.selection != "none" or run.request.tuning:
        text = (
            "Predictors or settings were chosen on these same rows, so intervals and p-values are optimistic."
        )
        blocks += [Paragraph(text, "warning")] * bool(compute_term_differences(run, task))
    return blocks


def _iter_scope_note(run: Run, groups: list[GroupFit]) -> Iterator[Paragraph]:
    if len(groups) < (count := len(list_fitted_groups(run))):
        yield Paragraph(
            f"These are the {len(groups)} largest of {count:,} groups. In the window, choose any "
            f"{run.request.by} above the result to see its own.",
            "muted",
        )


def build_group_effect_blocks(run: Run, task: Task) -> list[Block]:
    """Return each group's findings, effect plots and average effects."""
    groups = list_largest_groups(run, _MAX_DETAILED_GROUPS)
    blocks: list[Block] = [*_iter_scope_note(run, groups)]
    build_blocks = build_class_effect_blocks if run.is_multiclass else build_effect_blocks
    for index, group in enumerate(groups):
        subtask = task.create_subtask(index / len(groups), (index + 1) / len(groups))
        try:
            group_blocks = list(build_blocks(get_group_run(run, group, subtask), subtask))
        except InputError as error:
            group_blocks = [Paragraph(str(error), "warning")]
        # The comparisons after the first table are left to the group's own page.
        end = next((i for i, block in enumerate(group_blocks) if isinstance(block, Table)), len(group_blocks))
        blocks.append(Heading(f"{run.request.by} = {group.level}"))
        blocks += (
            replace(block, id=f"{block.id}_{index}", title=f"{block.title}: {group.level}")
            if isinstance(block, Table | Figure)
            else block
            for block in group_blocks[: end + 1]
        )
    return blocks


def build_group_finding_blocks(run: Run, task: Task) -> list[Block]:
    """Return whether the groups differ, each group's largest finding, and the forest plot."""
    groups = list_largest_groups(run, _MAX_DETAILED_GROUPS)
    sentences = tuple(
        f"For {format_group_name(run, group.level)}: {stated.text}"
        for group in groups
        for stated in list_findings(
            get_group_run(run, group, task), task.without_progress(), 1, resample=False
        )
    )
    blocks: list[Block] = [
        _describe_differences(run, task, include_test=False),
        *[Bullets(sentences)] * bool(sentences),
    ]
    blocks += _iter_scope_note(run, groups)
    if coefficients := compute_group_coefficients(run, task):
        columns = _rank_terms(run, coefficients, task)[:_MAX_NAMED_TERMS]
        blocks += filter(None, [plot_forest(coefficients, columns, run.request.level)])
    return blocks


def build_group_check_blocks(run: Run, task: Task) -> list[Block]:
    groups, rows = list_largest_groups(run, MAX_CHECKED_GROUPS), []
    for index, group in enumerate(groups):
        subtask = task.create_subtask(index / len(groups), (index + 1) / len(groups))
        checks = run_checks(get_group_run(run, group, subtask), subtask)
        warnings = [(group.level, check.message, check.evidence) for check in checks if check.level == "warn"]
        rows += warnings or [(group.level, f"All {len(checks)} checks passed.", "")]
    fields = tuple(Field(title, "text") for title in (str(run.request.by), "Finding", "Evidence"))
    return [*_iter_scope_note(run, groups), Table("checks", "Checks by group", fields, rows)]


def iter_group_tables(run: Run, task: Task) -> Iterator[Paragraph | Table]:
    """Yield the groups' scores, coefficients and tests, for the terminal."""
    yield build_group_scores_table(run)
    yield from filter(
        None,
        (
            build_group_coefficient_table(run, task),
            _build_term_test_table(run, task),
            _build_variance_table(run, task),
        ),
    )
    yield _describe_differences(run, task)
