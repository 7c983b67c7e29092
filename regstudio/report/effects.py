"""The Effects section: an overview of all predictors, or the effects of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from regstudio.core.task import Task
from regstudio.engine import effects
from regstudio.engine.effects import Adjustment, Conditions, EffectTable, Predictor, Scale
from regstudio.engine.effects.findings import build_conditions, get_typical_values
from regstudio.engine.prediction.feature_summary import get_feature_sample
from regstudio.engine.run import Run
from regstudio.plots.effects import plot_effect, plot_effects_overview
from regstudio.plots.figure import Figure
from regstudio.report.document import Block, Heading, Paragraph, Table
from regstudio.report.effect_tables import (
    build_average_effects_table,
    build_contrasts_table,
    build_means_table,
    build_slopes_table,
    iter_method_notes,
)
from regstudio.report.findings import build_finding_blocks, get_stated_finding, list_findings
from regstudio.report.redaction import find_identifying_columns

_MAX_PREDICTORS, _MAX_SENTENCES, _MAX_PANELS, _MAX_DETAILS = 30, 8, 6, 3
# The overview omits predictors with more levels, and details only those with at most the smaller count.
_MAX_OVERVIEW_LEVELS, _MAX_DETAILED_LEVELS = 30, 8


@dataclass(frozen=True)
class EffectChoices:
    """Selects the effects of one predictor. The fields are the options of `effects.compute_contrasts`."""

    term: str
    by: tuple[str, ...] = ()
    at: Conditions = field(default_factory=dict)
    control: str | None = None
    adjust: Adjustment = "tukey"
    scale: Scale = "response"
    level: float | None = None


@dataclass(frozen=True, eq=False)
class TermEffects:
    means: EffectTable
    letters: list[str] | None
    contrasts: EffectTable | None
    slopes: EffectTable | None


def compute_term_effects(run: Run, choices: EffectChoices, task: Task) -> TermEffects:
    """Return means, with contrasts for a category or for chosen values, and slopes for a number."""
    term, adjust, control = choices.term, choices.adjust, choices.control
    options = {"by": choices.by, "at": choices.at, "scale": choices.scale, "level": choices.level}
    means = effects.compute_marginal_means(run, term, task, **options)  # type: ignore[arg-type]
    focal, task, predictors = means.predictor, task.without_progress(), effects.get_predictors(run, task)
    letters = contrasts = slopes = None
    has_chosen_values = any(predictors[name] is focal for name in choices.at)
    if not focal.is_categorical:
        slopes = effects.compute_slopes(run, term, task, **options)  # type: ignore[arg-type]
    if control is None and means.group_size > 1 and not effects.can_assign_letters(means):
        control = means.labels[0]
    if control is not None or (means.group_size > 1 and (focal.is_categorical or has_chosen_values)):
        contrasts = effects.compute_contrasts(run, term, task, control=control, adjust=adjust, **options)  # type: ignore[arg-type]
        letters = effects.compute_letters(means, contrasts) if control is None else None
    return TermEffects(means, letters, contrasts, slopes)


def build_term_tables(result: TermEffects) -> list[Table]:
    return [
        *([build_slopes_table(result.slopes)] if result.slopes else []),
        *([build_contrasts_table(result.contrasts)] if result.contrasts else []),
        build_means_table(result.means, result.letters),
    ]


def build_term_blocks(run: Run, choices: EffectChoices, task: Task) -> list[Block]:
    result = compute_term_effects(run, choices, task)
    first, *others = tables = build_term_tables(result)
    figure = _plot_term(run, choices, task.without_progress())
    focal, findings = result.means.predictor, []
    # A finding selects its own groups and values, which could contradict the chosen ones.
    has_defaults = choices == EffectChoices(choices.term, choices.by)
    if has_defaults and focal.min_value < focal.max_value and not focal.is_computed:
        stated = get_stated_finding(run, focal, task.without_progress())
        moderator = stated.finding.moderator
        if not choices.by or (moderator and moderator.is_categorical and choices.by == (moderator.name,)):
            findings = [Paragraph(stated.text)]
    return [*findings, first, figure, *others, *iter_method_notes(run, result.means.model, tables, task)]


def build_effect_blocks(run: Run, task: Task) -> list[Block]:
    """Return the overview: effect plots, average effects, and the main comparisons and interactions."""
    shown, omitted_count = select_predictors(run, task)
    if not shown:
        return [Paragraph("This model has no predictor whose effect can be summarised here.", "muted")]
    names = [predictor.name for predictor in shown]
    average = effects.compute_average_effects(run, task.create_subtask(0, 0.8), terms=names)
    ranked, task = sorted(shown, key=lambda predictor: -average.sizes[predictor]), task.without_progress()
    # The plots hold the other predictors where the sentences above them do, so that their numbers agree.
    at = build_conditions(get_typical_values(run, task))
    curves = [effects.compute_effect_curve(run, key.name, task, at=at) for key in ranked[:_MAX_PANELS]]
    panels = [(curve.means, effects.compute_partial_residuals(run, curve, task)) for curve in curves]
    sentences = build_finding_blocks(run, list_findings(run, task, _MAX_SENTENCES), task)
    blocks: list[Block] = [
        *sentences,
        plot_effects_overview(run, panels),
        build_average_effects_table(run, average),
    ]
    if omitted_count:
        text = (
            f"{omitted_count:,} of {len(shown) + omitted_count:,} predictors are not listed, being "
            "identifiers, categories with many levels, or the least related to the prediction."
        )
        blocks.append(Paragraph(text, "muted"))
    details = list(_iter_details(run, ranked, task))
    tables = [block for block in (*blocks, *details) if isinstance(block, Table)]
    return [*blocks, *iter_method_notes(run, average.model, tables, task), *details]


def select_predictors(run: Run, task: Task) -> tuple[list[Predictor], int]:
    """Return the predictors of the overview, and the number that it omits."""
    predictors, identifying_names = effects.get_predictors(run, task).main, find_identifying_columns(run)
    shown = [
        predictor
        for predictor in predictors
        if predictor.name not in identifying_names and len(predictor.default_values) <= _MAX_OVERVIEW_LEVELS
    ]
    if len(shown) > _MAX_PREDICTORS:
        sample = get_feature_sample(run, task)
        ranks = {sample.predictors[index].name: rank for rank, index in enumerate(sample.ranked_indices)}
        shown = sorted(shown, key=lambda predictor: ranks[predictor.name])[:_MAX_PREDICTORS]
    return shown, len(predictors) - len(shown)


def _iter_details(run: Run, ranked: Sequence[Predictor], task: Task) -> Iterator[Block]:
    """Yield the leading interactions, and then the comparisons of the leading categories."""
    predictors = effects.get_predictors(run, task)
    ranked = [predictor for predictor in ranked if len(predictor.default_values) <= _MAX_DETAILED_LEVELS]
    pairs = [
        (first, second)
        for index, first in enumerate(ranked)
        for second in ranked[index + 1 :]
        if second in predictors.find_interacting(first.name)
    ]
    for pair in pairs[:_MAX_DETAILS]:
        # A number goes on the x axis, with one line per level.
        focal, group = sorted(pair, key=lambda predictor: predictor.is_categorical)
        choices = EffectChoices(focal.name, (group.name,))
        yield Heading(f"{focal.name} and {group.name} together")
        yield _plot_term(run, choices, task)
        yield build_term_tables(compute_term_effects(run, choices, task))[0]
        if group.is_categorical and not focal.is_categorical:
            yield build_contrasts_table(effects.compute_contrasts(run, group.name, task, by=focal.name))
    categories = [
        predictor for predictor in ranked if predictor.is_categorical and len(predictor.default_values) > 2
    ]
    for predictor in categories[:_MAX_DETAILS]:
        yield Heading(f"Which levels of {predictor.name} differ")
        yield from build_term_tables(compute_term_effects(run, EffectChoices(predictor.name), task))[::-1]


def _plot_term(run: Run, choices: EffectChoices, task: Task) -> Figure:
    curve = effects.compute_effect_curve(run, choices.term, task, by=choices.by, at=choices.at)
    # Rows belong to no line of a numeric group, and would dwarf the intervals of a category's levels.
    groups = curve.means.grid.by
    has_residuals = not curve.means.predictor.is_categorical and all(key.is_categorical for key in groups)
    return plot_effect(
        run, curve.means, effects.compute_partial_residuals(run, curve, task) if has_residuals else None
    )
