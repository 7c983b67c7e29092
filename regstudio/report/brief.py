"""The brief: a two-page report of the findings, one chart, the accuracy and the cautions, in plain words."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.comparison.baseline import is_better_than_mean
from regstudio.engine.effects import EffectTable, Estimates, Predictor, compute_marginal_means, get_predictors
from regstudio.engine.effects.findings import Finding, build_conditions, get_typical_values
from regstudio.engine.effects.increments import select_common_values
from regstudio.engine.groups.group_runs import get_subset_run, list_fitted_groups
from regstudio.engine.metrics import Scores
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.engine.run import Run
from regstudio.plots.effects import plot_effects_overview
from regstudio.plots.figure import Axis, Figure
from regstudio.report.brief_cautions import list_cautions
from regstudio.report.class_effects import plot_predictor_probabilities
from regstudio.report.class_results import describe_class_accuracy
from regstudio.report.document import Block, Bullets, Field, Heading, Paragraph, Section, Table
from regstudio.report.evaluation import summarize_evaluation
from regstudio.report.findings import StatedFinding, describe_basis, list_findings
from regstudio.report.groups import build_group_finding_blocks
from regstudio.report.outcome import describe_outcome, format_probability, format_rounded
from regstudio.report.preparation import format_case_count
from regstudio.report.scores import INSTRUMENTED_ACCURACY_NOTE, describe_row_structure
from regstudio.report.sentences import format_change_label
from regstudio.report.summary import (
    compute_target_mean,
    describe_negligible_skill,
    format_share,
    is_negligible,
)
from regstudio.report.survival import describe_concordance, describe_events

# The chart has a panel for each, in two rows of two.
_FINDING_COUNT = 4
_MAX_LISTED_PREDICTORS, _MAX_LINES = 8, 5
_CURVE_SIZE = 31
# The fraction of the errors that the stated bound covers.
_ERROR_COVERAGE = 0.9
# The fraction of the rows at each end of the predicted probabilities whose outcomes are stated.
_TAIL_FRACTION, _MIN_TAIL_ROWS = 0.2, 10


def build_brief_sections(
    run: Run, notes: list[Block], task: Task, inputs: PredictionInputs | None = None
) -> tuple[Section, ...]:
    stated = [] if run.groups else list_findings(run, task.create_subtask(0, 0.7), _FINDING_COUNT)
    findings, quiet_task = [item.finding for item in stated], task.without_progress()
    # All groups have the same predictors.
    sample_run = get_subset_run(run, list_fitted_groups(run)[0], quiet_task) if run.groups else run
    first_page: list[Block] = [Paragraph(_describe_scope(run, sample_run, len(stated), quiet_task))]
    if run.groups:
        first_page += build_group_finding_blocks(run, task.create_subtask(0, 0.7))
    elif stated:
        first_page += [
            _build_bullets(item.text for item in stated),
            _plot_findings(run, findings, quiet_task),
        ]
    else:
        first_page.append(Paragraph("No predictor has an effect to state."))
    scope = f"{describe_basis(sample_run, quiet_task)} They hold only for cases like those in the data."
    accuracy = _list_accuracy_statements(run, quiet_task)
    if inputs and inputs.evaluation_table:
        accuracy.append(summarize_evaluation(run, inputs.evaluation_table, inputs.level, quiet_task))
    second_page = (
        Heading("Accuracy"),
        _build_bullets(accuracy),
        *filter(None, [_build_size_table(run, stated)]),
        Heading("Cautions"),
        Bullets((*list_cautions(run, task.create_subtask(0.7, 1)), scope)),
        *([Heading("Notes"), *notes] if notes else []),
    )
    return (
        Section("findings", "Findings", tuple(first_page)),
        Section("reliability", "How far to trust them", second_page, starts_page=bool(stated or run.groups)),
    )


def _build_bullets(texts: Iterable[str]) -> Bullets:
    return Bullets(tuple(text.replace(" %", "\N{NO-BREAK SPACE}%") for text in texts))


def _describe_scope(run: Run, sample_run: Run, finding_count: int, task: Task) -> str:
    rows, names = run.rows, [predictor.name for predictor in get_predictors(sample_run, task).main]
    predictors = (
        formatting.format_list(names, _MAX_LISTED_PREDICTORS)
        if 0 < len(names) <= _MAX_LISTED_PREDICTORS
        else formatting.format_count(len(names), "other column")
    )
    request, format_list = run.request, formatting.format_list
    details = (
        f" It allows for each {format_list(request.absorb)} having its own level." * bool(request.absorb),
        f" The effect of {format_list(request.endogenous)} is estimated from its link with "
        f"{format_list(request.instruments)}." * run.is_instrumented,
        f" Each {request.by} has its own model." * bool(run.groups),
        " The largest effects come first." * (finding_count > 1),
    )
    used = "" if rows.used_row_count == rows.total_count else f"{rows.used_row_count:,} of the "
    return (
        f"This brief relates {describe_outcome(run).noun} to {predictors}, using {used}{rows.total_count:,} "
        f"rows{format_case_count(run)}.{''.join(details)}"
    )


def _plot_findings(run: Run, findings: list[Finding], task: Task) -> Figure:
    if run.is_multiclass:
        return plot_predictor_probabilities(
            run, [item.predictor.name for item in findings], task, at_typical=True
        )
    # The panels share a legend, so only one predictor can split them into lines.
    moderators = (item.moderator for item in findings if item.moderator and item.moderator.is_categorical)
    moderator = next(moderators, None)
    tables = [
        _compute_curve(run, item, moderator if item.moderator is moderator else None, task)
        for item in findings
    ]
    outcome = describe_outcome(run)
    if outcome.is_probability:
        tables = [replace(table, estimates=_to_percent(table.estimates)) for table in tables]
    caption = f"How {outcome.noun} would differ with each predictor, all else being typical."
    if tables[0].model.method != "none":
        caption += " Bands and bars show the likely range."
    estimates = [table.estimates for table in tables]
    values = np.concatenate(
        [array for item in estimates for array in (item.estimate, item.ci_low, item.ci_high)]
    )
    values, limits = values[np.isfinite(values)], None
    if len(values) and (margin := 0.05 * np.ptp(values)):
        limits = float(values.min() - margin), float(values.max() + margin)
    figure, column_count = (
        plot_effects_overview(run, [(table, None) for table in tables]),
        min(len(tables), 2),
    )
    panels = tuple(
        replace(panel, y=Axis("" if index % column_count else outcome.axis_title, limits=limits))
        for index, panel in enumerate(figure.panels)
    )
    return replace(
        figure, title="The effects at a glance", panels=panels, caption=caption, columns=column_count
    )


def _to_percent(means: Estimates) -> Estimates:
    return replace(
        means, estimate=100 * means.estimate, ci_low=100 * means.ci_low, ci_high=100 * means.ci_high
    )


def _compute_curve(run: Run, finding: Finding, moderator: Predictor | None, task: Task) -> EffectTable:
    focal, values = finding.predictor, select_common_values(finding.predictor)
    if not focal.is_categorical:
        # Outliers would compress the range in which the rows lie.
        ends = np.append(values, focal.compute_quantiles([0.02, 0.98]))
        values = np.linspace(ends.min(), ends.max(), _CURVE_SIZE)
    conditions = {**get_typical_values(run, task), focal: values}
    if moderator:
        groups = select_common_values(moderator)
        stated_groups = np.array([change.group for change in finding.group_changes])
        conditions[moderator] = (
            groups if len(groups) <= _MAX_LINES or not len(stated_groups) else stated_groups
        )
    return compute_marginal_means(run, focal.name, task, at=build_conditions(conditions))


def _build_size_table(run: Run, stated: list[StatedFinding]) -> Table | None:
    """Return the interval of each stated change, or None if the model has no intervals."""
    outcome, rows = describe_outcome(run), []
    for finding, class_name in ((item.finding, item.outcome) for item in stated):
        for change in finding.all_changes:
            if np.isnan(change.ci_low):
                return None
            # A ratio's interval is that of the difference, relative to the mean at the start.
            scale = finding.to_stated_scale(change, 100 if finding.is_ratio or outcome.is_probability else 1)
            unit = " %" if finding.is_ratio else " points" if outcome.is_probability else ""
            size, low, high = (
                "+" * (value > 0) + format_rounded(scale * value)
                for value in (change.difference, change.ci_low, change.ci_high)
            )
            label = format_change_label(finding, change)
            label += f" ({run.request.target} = {class_name})" if class_name else ""
            rows.append((finding.predictor.label, label, size + unit, f"{low} to {high}{unit}"))
    range_title = f"Likely range ({100 * run.request.level:g} %)"
    fields = Field("Predictor", "text"), Field("Change", "text"), Field("Effect"), Field(range_title)
    caption = "An effect whose range includes 0 could be chance."
    return Table("finding_sizes", "How precise the findings are", fields, rows, caption) if rows else None


def _list_accuracy_statements(run: Run, task: Task) -> list[str]:
    if run.is_instrumented:
        return [INSTRUMENTED_ACCURACY_NOTE]
    metrics, train, target = run.metrics, run.rows.train, run.request.target
    if run.is_multiclass:
        holdout_scores = metrics.cv or metrics.test
        opening = (
            "Tested on rows that it had not seen" if holdout_scores else "On the rows that it was fitted to"
        )
        accuracy = describe_class_accuracy(run, holdout_scores or metrics.train)
        return [f"{opening}, the model {accuracy}.", *describe_row_structure(run)]
    if run.cv_predicted is not None and metrics.cv:
        scores, rows, predicted = metrics.cv, train, run.cv_predicted[0]
    else:
        rows = run.rows.test if metrics.test else train
        scores, predicted = metrics.test or metrics.train, run.predicted[rows]
    weights = run.context.get_weights(rows)
    is_scored = np.isfinite(predicted) & (True if weights is None else weights > 0)
    rows, predicted = rows[is_scored], predicted[is_scored]
    observed, weights = run.observed[rows], run.context.get_weights(rows)
    mean = compute_target_mean(run)
    is_validated = scores is not metrics.train
    opening = "Tested on rows that it had not seen" if is_validated else "On the rows that it was fitted to"
    statements = [f"{opening}, the model {_describe_skill(run, scores)}."]
    if not is_validated:
        statements.append("It was not tested on other rows, so expect it to do worse on new ones.")
    elif not is_negligible(run, scores) and not is_better_than_mean(run, task):
        statements[0] += " A gain this small could be chance."
    if run.target_type == "survival":
        statements += [
            describe_events(run, task),
            "The hazard is the rate of events among cases without one yet. "
            "A censored case had no event while it was observed.",
        ]
    elif run.classes:
        if (count := int(_TAIL_FRACTION * len(rows))) >= _MIN_TAIL_ROWS:
            order = np.argsort(predicted, kind="stable")
            low, high = (
                format_probability(
                    float(np.average(observed[tail], weights=None if weights is None else weights[tail]))
                )
                for tail in (order[:count], order[-count:])
            )
            statements.append(
                f"Overall, {target} is {run.classes[1]} in {format_probability(mean)} of cases. The share is "
                f"{high} in the fifth of cases that the model rates highest, and {low} in the lowest fifth."
            )
    elif (quantile := run.inference.quantile) and run.spec.tags.is_quantile:
        coverage = formatting.format_percent(float(np.average(observed <= predicted, weights=weights)))
        statements.append(
            f"{coverage} of the rows lie at or below its prediction, against an aim of {100 * quantile:g} %."
        )
    else:
        bound = np.quantile(
            np.abs(observed - predicted), _ERROR_COVERAGE, weights=weights, method="inverted_cdf"
        )
        statements.append(
            f"A single prediction is off by {format_rounded(scores.mae)} on average, and by at most "
            f"{format_rounded(float(bound))} in 9 cases of 10. For scale, the average of {target} is "
            f"{format_rounded(mean)}."
        )
    if subjects := run.subject_scores:
        statements.append(f"For a new {subjects.column}, the model {_describe_skill(run, subjects.scores)}.")
    return [*statements, *describe_row_structure(run, include_subjects=False)]


def _describe_skill(run: Run, scores: Scores) -> str:
    target = run.request.target
    if run.target_type == "survival":
        return f"{describe_concordance(scores)}. Guessing would score 50 %"
    if is_negligible(run, scores):
        return f"does {describe_negligible_skill(scores)} than the average would"
    if run.classes:
        return (
            f"tells a case where {target} is {run.classes[1]} from one where it is {run.classes[0]} "
            f"in {format_share(scores.auc or 0)} of such pairs. Guessing would score 50 %"
        )
    return f"accounts for {format_share(scores.r2)} of the variation in {target}"
