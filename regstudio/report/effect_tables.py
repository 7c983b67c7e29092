"""Tables of adjusted means, contrasts, slopes and average marginal effects, and the notes on their method."""

from collections.abc import Iterator, Sequence

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.effects import AverageEffects, EffectModel, EffectTable, Estimates, Predictor, Scale
from regstudio.engine.inference import get_caveats
from regstudio.engine.run import Run
from regstudio.plots.predictions import format_target_title
from regstudio.report.document import Cell, Field, Paragraph, Table

NOT_ESTIMABLE = "not estimable"
_ADJUSTMENT_NOTES = {
    "tukey": "Adjusted for multiple comparisons by Tukey's method.",
    "holm": "Adjusted for multiple comparisons by Holm's method, with Bonferroni intervals.",
    "none": "Not adjusted for multiple comparisons.",
}
_VERDICT_FIELD = Field("Verdict", "text", "The direction, if the data can tell this effect from zero.")


def build_means_table(means: EffectTable, letters: Sequence[str] | None) -> Table:
    name, unit = means.predictor.name, _describe_unit(means.model, means.scale, is_change=False)
    title = "Probability, %" if _is_percentage(means.model, means.scale) else "Adjusted mean"
    title = "Relative hazard" if _is_hazard(means.model, means.scale) else title
    help_text = "The prediction at this value, with the other predictors held fixed."
    fields = [*_build_by_fields(means), Field(name, "text"), *_build_fields(means, title, help_text)]
    rows = _build_rows(means, [means.labels])
    caption = _describe_reference(means)
    if letters and any(letters):
        fields.append(Field("Letters", "text", "Levels that share a letter do not differ clearly."))
        rows = [(*row, text) for row, text in zip(rows, letters, strict=True)]
        scope = " within a group" if means.grid.by else ""
        caption = f"Levels that share a letter{scope} do not differ clearly. {caption}"
    title = f"Adjusted {unit} by {name}{_format_by_suffix(means)}"
    return Table(_build_id(means), title, tuple(fields), rows, caption.strip())


def build_contrasts_table(contrasts: EffectTable) -> Table:
    is_ratio = contrasts.estimates.is_ratio
    noun = "Hazard ratio" if is_ratio else "Difference"
    help_text = f"The first {'hazard divided by' if is_ratio else 'adjusted mean minus'} the second."
    fields = (
        *_build_by_fields(contrasts),
        Field(contrasts.predictor.name, "text", help_text),
        *_build_fields(contrasts, noun, help_text),
    )
    unit = _describe_unit(contrasts.model, contrasts.scale, is_change=True)
    caption = help_text if is_ratio else f"The first minus the second, in {unit}."
    if contrasts.group_size > 1 and contrasts.model.method != "none":
        clear_count = int(contrasts.significant_mask.sum())
        verb = "are" if clear_count > 1 else "is"
        summary = f"{clear_count or 'None'} of {len(contrasts.values):,} differences {verb} clear."
        caption = f"{summary} {caption} {_ADJUSTMENT_NOTES[contrasts.adjustment]}"
    title = f"{noun}s by {contrasts.predictor.name}{_format_by_suffix(contrasts)}"
    return Table(_build_id(contrasts), title, fields, _build_rows(contrasts, [contrasts.labels]), caption)


def build_slopes_table(slopes: EffectTable) -> Table:
    focal, unit = slopes.predictor, _describe_unit(slopes.model, slopes.scale, is_change=True)
    noun = "Hazard ratio" if slopes.estimates.is_ratio else "Slope"
    help_text = f"The change per {_get_step_unit(focal)} of {focal.name}."
    fields = (
        *_build_by_fields(slopes),
        Field(
            f"At {focal.name}",
            "text",
            "Where the slope is measured. On a straight line it makes no difference.",
        ),
        *_build_fields(slopes, noun, help_text),
    )
    caption = (
        f"The change in {unit} per {_get_step_unit(focal)} of {focal.name}. {_describe_reference(slopes)}"
    )
    title = f"{noun} of {focal.name}{_format_by_suffix(slopes)}"
    return Table(_build_id(slopes), title, fields, _build_rows(slopes, [slopes.labels]), caption.strip())


def build_average_effects_table(run: Run, effects: AverageEffects) -> Table:
    """Return the table with the predictors in descending order of their effect's size."""
    model, estimates = effects.model, effects.estimates
    unit = _describe_unit(model, "response", is_change=True)
    fields = (
        Field("Predictor", "text"),
        Field("Change", "text", "One unit more, or one level instead of another."),
        *_build_estimate_fields(
            model,
            effects.level,
            "Hazard ratio" if estimates.is_ratio else "Effect",
            f"The average change in {unit}.",
            True,
        ),
    )
    is_significant = estimates.excludes_zero
    rows = [
        (
            predictor.name,
            label if predictor.is_categorical else f"per {_get_step_unit(predictor)}",
            *_build_cells(model, "response", estimates, index, bool(is_significant[index])),
        )
        for index, (predictor, label) in enumerate(zip(effects.predictors, effects.labels, strict=True))
    ]
    order = np.argsort([-effects.sizes[predictor] for predictor in effects.predictors], kind="stable")
    is_sampled = effects.row_count < len(run.rows.train)
    scope = f"a sample of {effects.row_count:,} rows" if is_sampled else "all training rows"
    caption = (
        f"The change in {unit}, averaged over {scope} with their other predictors as they are (average "
        "marginal effects). On a curve, the slope at a given value can differ widely from this average. "
        "Not adjusted for multiple comparisons."
    )
    if estimates.is_ratio:
        caption = (
            "The factor on the hazard, with the other predictors fixed: above 1, the event comes sooner. "
            f"Where it varies, it is the geometric mean over {scope}. Not adjusted for multiple comparisons."
        )
    return Table("average_effects", "Average effects", fields, [rows[index] for index in order], caption)


def iter_method_notes(
    run: Run, model: EffectModel, tables: Sequence[Table], task: Task
) -> Iterator[Paragraph]:
    """Yield the warnings that apply to `tables`, and a note on where their intervals come from."""
    if any(cell == NOT_ESTIMABLE for table in tables for row in table.rows for cell in row):
        yield Paragraph(
            "Some effects are not estimable: a combination of levels has no rows, a predictor is determined "
            "by others, or a term is undefined at these values.",
            "warning",
        )
    if run.inference.is_separated:
        cause = (
            "A hazard ratio is infinite" if model.predicts_hazard else "The predictors separate the classes"
        )
        yield Paragraph(f"{cause}, so these intervals are unreliable.", "warning")
    yield from (Paragraph(text, "warning") for text in get_caveats(run, task))
    yield Paragraph(describe_method(model), "muted")


def describe_method(model: EffectModel) -> str:
    if model.method == "resampling":
        is_half = model.subsample_size >= len(model.run.rows.train) // 2
        rows = "random halves of the rows" if is_half else f"random samples of {model.subsample_size:,} rows"
        is_exact = is_half and not model.has_approximate_refits
        caveat = "" if is_exact or model.run.spec.tags.is_linear else ", and err on the wide side"
        return (
            f"Resampling intervals, from {len(model.fits) - 1} refits to {rows}. They show how stable the "
            f"model's effects are, not its bias{caveat}. This model has no p-values."
        )
    covariance_type = model.run.inference.covariance_type
    errors = (
        "standard errors" if covariance_type == "classical" else f"robust standard errors ({covariance_type})"
    )
    return {
        "covariance": f"Confidence intervals and p-values, from the model's {errors}.",
        "pooled": f"Confidence intervals and p-values, pooled over {len(model.fits)} imputations.",
        "posterior": "Credible intervals, from the posterior distribution. This model has no p-values.",
        "none": "There are no intervals, because the rows do not suffice to estimate the uncertainty.",
    }[model.method]


def _build_id(table: EffectTable) -> str:
    return ":".join([table.kind, table.predictor.name, *(key.name for key in table.grid.by)])


def _format_by_suffix(table: EffectTable) -> str:
    return f", for each {' and '.join(key.name for key in table.grid.by)}" if table.grid.by else ""


def _get_step_unit(predictor: Predictor) -> str:
    return "day" if predictor.column.kind == "datetime" else "unit"


def _is_percentage(model: EffectModel, scale: Scale) -> bool:
    return scale == "response" and model.predicts_probability


def _is_hazard(model: EffectModel, scale: Scale) -> bool:
    return scale == "response" and model.predicts_hazard


def _describe_unit(model: EffectModel, scale: Scale, is_change: bool) -> str:
    if model.predicts_hazard:
        return (
            "log hazard"
            if scale == "link"
            else "the hazard, as a factor,"
            if is_change
            else "relative hazard"
        )
    run = model.run
    target = format_target_title(run)
    if _is_percentage(model, scale):
        return (
            f"percentage points of the probability of {target}" if is_change else f"probability of {target}"
        )
    if scale == "link":
        target = f"{run.request.target_transform}({target})" if run.request.target_transform else target
        return target if model.link == "identity" else f"{model.link}({target})"
    if run.spec.tags.is_quantile:
        return f"{target} (quantile {run.inference.quantile:g})"
    return (
        f"{target} (median)" if run.request.target_transform and not run.pipeline.retransformation else target
    )


def _describe_reference(table: EffectTable) -> str:
    grid, sentences = table.grid, []
    if held := [f"{key.name} = {key.format_value(value)}" for key, value in grid.held.items()]:
        sentences.append(f"At {formatting.format_list(held)}.")
    if names := formatting.format_list(key.name for key in grid.averaged):
        approximation = ", in a balanced sample of their combinations" if grid.is_sampled else ""
        sentences.append(f"Averaged equally over the levels of {names}{approximation}.")
    return " ".join(sentences)


def _build_by_fields(table: EffectTable) -> list[Field]:
    return [Field(key.name, "text") for key in table.grid.by]


def _build_fields(table: EffectTable, title: str, help_text: str) -> list[Field]:
    return _build_estimate_fields(table.model, table.level, title, help_text, table.kind != "means")


def _build_estimate_fields(
    model: EffectModel, level: float, title: str, help_text: str, is_test: bool
) -> list[Field]:
    fields = [Field(title, help=help_text)]
    if model.method == "none":
        return fields
    interval = f"of the {100 * level:g} % {'resampling ' * (model.method == 'resampling')}interval."
    fields += [
        Field(f"{100 * level:g} % low", help=f"The lower end {interval}"),
        Field(f"{100 * level:g} % high", help=f"The upper end {interval}"),
    ]
    if not is_test:
        return [*fields, Field("Std. error", help="The estimate's uncertainty, as a standard deviation.")]
    p_field = Field("p", "p", "The chance of an effect this large if there were none.")
    return [*fields, *[p_field] * model.has_p_values, _VERDICT_FIELD]


def _build_rows(table: EffectTable, label_columns: list[list[str]]) -> list[tuple[Cell, ...]]:
    columns = [[key.format_value(value) for value in values] for key, values in table.by_values.items()]
    flags = [None] * len(table.values) if table.kind == "means" else table.significant_mask.tolist()
    return [
        (*labels, *_build_cells(table.model, table.scale, table.estimates, index, flags[index]))
        for index, labels in enumerate(zip(*columns, *label_columns, strict=True))
    ]


def _build_cells(
    model: EffectModel, scale: Scale, estimates: Estimates, index: int, is_significant: bool | None
) -> list[Cell]:
    """Return the cells under `_build_estimate_fields`. `is_significant` is None for a mean."""
    factor = 100 if _is_percentage(model, scale) else 1
    estimate, lower, upper, se = (
        factor * float(values[index])
        for values in (estimates.estimate, estimates.ci_low, estimates.ci_high, estimates.se)
    )
    cells: list[Cell] = [NOT_ESTIMABLE if np.isnan(estimate) else estimate]
    if model.method == "none":
        return cells
    if is_significant is None:
        return [*cells, lower, upper, se]
    p_values = [] if estimates.p_value is None else [float(estimates.p_value[index])]
    verdict = (
        ("higher" if estimate > estimates.null_value else "lower")
        if is_significant
        else "unclear"
        if se
        else "none"
    )
    return [*cells, lower, upper, *p_values, "" if np.isnan(estimate) else verdict]
