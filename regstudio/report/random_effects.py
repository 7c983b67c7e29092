"""The variance components of a mixed model, and the figures of its groups."""

import math

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.inference import compute_statistics
from regstudio.engine.inference.random_effects import get_group_effects, list_variance_components
from regstudio.engine.run import Run
from regstudio.plots.random_effects import plot_caterpillar, plot_group_lines
from regstudio.report.document import Block, Cell, Field, Table
from regstudio.report.equation import format_linked_target

_FIELDS = (
    Field("Group", "text", "The column whose groups differ, or the variation left within them."),
    Field("Groups", "count", "How many groups there are."),
    Field("Effect", "text", "What differs between the groups: the intercept, or a predictor's slope."),
    Field("SD", help="The typical distance of a group's effect from the coefficient."),
    Field("Variance", help="The square of the SD."),
)
_CORRELATION_FIELD = Field("Correlation", "text", "How a group's effect goes with its earlier effects.")


def describe_random_effects(run: Run, task: Task) -> str:
    """Return sentences on the shares of variance, or "" unless `run` is a mixed model."""
    if not run.spec.tags.has_random_effects or not (statistics := compute_statistics(run, task)):
        return ""
    icc, marginal, conditional = (statistics[key] or 0.0 for key in ("icc", "marginal_r2", "conditional_r2"))
    names = formatting.format_list(
        f"{grouping.name} ({len(grouping.values):,} groups)" for grouping in get_group_effects(run, task)
    )
    scale = "" if run.inference.link == "identity" else f" on the {run.inference.link} scale"
    text = f"Differences by {names} make up {formatting.format_percent(icc, 0)} of the variation{scale}"
    if not run.pipeline.terms:
        return f"{text} (ICC)."
    return (
        f"{text} that the predictors leave (ICC). The predictors alone explain "
        f"{formatting.format_percent(marginal, 0)} (marginal R²), and with the groups "
        f"{formatting.format_percent(conditional, 0)} (conditional R²)."
    )


def build_variance_table(run: Run, task: Task) -> Table | None:
    if not (components := list_variance_components(run, task)):
        return None
    group_counts = {grouping.name: len(grouping.values) for grouping in get_group_effects(run, task)}
    has_correlations = any(component.term2 for component in components)
    rows: list[tuple[Cell, ...]] = []
    for component in (component for component in components if not component.term2):
        correlations = ", ".join(
            f"{other.sd_or_correlation:.2f} with {other.term}".replace("-", "−", other.sd_or_correlation < 0)
            for other in components
            if (other.group, other.term2) == (component.group, component.term)
            and other.term2
            and not math.isnan(other.sd_or_correlation)
        )
        group_count, sd = (
            group_counts[component.group] if component.term else None,
            component.sd_or_correlation,
        )
        rows.append(
            (
                component.group,
                group_count,
                component.term or "",
                sd,
                sd**2,
                *[correlations] * has_correlations,
            )
        )
    is_linear = run.inference.link == "identity"
    method = (
        "the Laplace approximation"
        if not is_linear
        else "REML"
        if run.inference.is_reml
        else "maximum likelihood"
    )
    caption = (
        f"{describe_random_effects(run, task)} Fitted to {format_linked_target(run, run.inference.link)} by "
        f"{method}, with {' + '.join(map(str, run.request.random_terms))}."
    )
    fields = (*_FIELDS, *[_CORRELATION_FIELD] * has_correlations)
    return Table("variances", "Variance components", fields, rows, caption)


def build_random_effect_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    if not (table := build_variance_table(run, task)):
        return ()
    pairs = zip(run.pipeline.groupings, get_group_effects(run, task), strict=True)
    figures = (plot_group_lines(run, task), *(plot_caterpillar(run, *pair) for pair in pairs))
    return (table, *filter(None, figures))
