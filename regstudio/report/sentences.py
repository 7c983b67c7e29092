"""A finding as sentences, in the data's units and without causal claims."""

import math

from regstudio.core import formatting
from regstudio.engine.effects.findings import Change, Finding
from regstudio.engine.effects.increments import Increment, choose_increment, select_common_values
from regstudio.report.outcome import Outcome, format_rounded

# Relative to the larger group's effect: the most that "hardly" allows for an estimate and for its interval.
_MAX_NEGLIGIBLE_FRACTION, _MAX_NEGLIGIBLE_BOUND = 0.2, 0.4
# Relative to the means. A smaller difference is rounding error.
_TOLERANCE = 1e-9
_CHANCE = "could be chance"


def describe_finding(finding: Finding, outcome: Outcome) -> str:
    name, changes = finding.predictor.label, finding.all_changes
    if not changes:
        return f"The effect of {name} cannot be estimated: the rows do not separate it from other predictors."
    if not has_effect(finding):
        return f"{_format_opening(finding, changes[0])}, {outcome.clause} the same."
    opening = f"{_format_opening(finding, changes[0])}, {outcome.clause}"
    if not finding.changes:
        return f"{_describe_moderator(finding)} {opening} {_describe_groups(finding, outcome)}."
    first, *others = finding.changes
    sentences = [
        f"{opening} {_format_size(finding, first, outcome)}{_format_details(finding, first, outcome)}."
    ]
    for change in others:
        start, end = map(finding.predictor.format_value, (change.start, change.end))
        size = _format_size(finding, change, outcome) + _format_chance(change)
        sentences.append(f"Then the trend reverses: from {start} to {end}, it is {size}.")
    if finding.predictor.is_categorical and (level_count := len(finding.predictor.default_values)) > 2:
        compared_count = len(select_common_values(finding.predictor))
        scope = f"{compared_count} commonest" if compared_count < level_count else str(level_count)
        sentences.append(f"That is the widest gap among its {scope} values.")
    if finding.moderator and finding.group_changes:
        groups = _describe_groups(finding, outcome)
        sentences.append(f"This {_format_dependence(finding)} on {finding.moderator.label}: {groups}.")
    return " ".join(sentences)


def has_effect(finding: Finding) -> bool:
    return not all(map(_is_zero, finding.all_changes))


def format_change_label(finding: Finding, change: Change) -> str:
    """Return a table label such as "yes rather than no" or "10 more, where smoker is yes"."""
    start, end = map(finding.predictor.format_value, (change.start, change.end))
    label = (
        f"{_format_increment(finding.increment)} more" if finding.increment else f"{end} rather than {start}"
    )
    if finding.moderator is None or change.group is None:
        return label
    return f"{label}, where {finding.moderator.label} is {finding.moderator.format_value(change.group)}"


def _is_zero(change: Change) -> bool:
    return abs(change.difference) <= _TOLERANCE * abs(change.start_mean)


def _format_increment(increment: Increment) -> str:
    if increment.unit == "relative":
        return formatting.format_percent(increment.size)
    return f"1 {increment.unit}" if increment.unit else format_rounded(increment.size)


def _format_opening(finding: Finding, change: Change) -> str:
    predictor, increment = finding.predictor, finding.increment
    if increment is None:
        start, end = map(predictor.format_value, (change.start, change.end))
        return f"Where {predictor.label} is {end} rather than {start}"
    if predictor.column.kind == "datetime":
        return f"For each {increment.unit} later in {predictor.label}"
    if predictor.series_label and (unit := predictor.series_label.trend_unit) and not increment.unit:
        size = _format_increment(increment)
        return f"For each {unit} that passes" if increment.size == 1 else f"For each {size} {unit}s that pass"
    return f"For each increase of {_format_increment(increment)} in {predictor.label}"


def _format_size(finding: Finding, change: Change, outcome: Outcome) -> str:
    if _is_zero(change):
        return "the same"
    size = finding.get_size(change)
    if finding.is_ratio and not -0.99 < size < 1:
        return f"{format_rounded(1 + size)} times as high"
    amount = f"{format_rounded(100 * abs(size))} %" if finding.is_ratio else outcome.format_amount(abs(size))
    return f"{amount} {'higher' if size > 0 else 'lower'}"


def _format_chance(change: Change) -> str:
    return f" (which {_CHANCE})" if change.could_be_zero and not _is_zero(change) else ""


def _format_details(finding: Finding, change: Change, outcome: Outcome) -> str:
    """Return the two means of a comparison, or a date's average trend, and the caveat on chance."""
    if outcome.is_hazard and not _is_zero(change):
        ratio, low, high = (
            format_rounded(1 + difference / change.start_mean)
            for difference in (change.difference, change.ci_low, change.ci_high)
        )
        details = f"hazard ratio {ratio}, likely range {low} to {high}"
        return f" ({details}){f', which {_CHANCE}' * change.could_be_zero}"
    if finding.increment or _is_zero(change):
        return _format_chance(change)
    details = " against ".join(outcome.format_values(change.end_mean, change.start_mean))
    if finding.predictor.column.kind == "datetime":
        increment = choose_increment(finding.predictor)
        trend = abs(change.difference * increment.size / (change.end - change.start))
        details = f"{outcome.format_amount(trend)} per {increment.unit} on average"
    return f" ({details}){f', which {_CHANCE}' * change.could_be_zero}"


def _format_dependence(finding: Finding) -> str:
    """Return "may depend" if the groups' changes differ by less than their combined margin of error."""
    sizes = [finding.get_size(change) for change in finding.group_changes]
    margins = [
        finding.to_stated_scale(change, change.ci_high - change.difference)
        for change in finding.group_changes
    ]
    return "may depend" if max(sizes) - min(sizes) < math.hypot(*margins) else "depends"


def _sort_groups(finding: Finding) -> list[Change]:
    """Return the changes by a numeric moderator's value, or else with the largest first."""
    if finding.changes:
        return list(finding.group_changes)
    return sorted(finding.group_changes, key=lambda change: -abs(finding.get_size(change)))


def _describe_groups(finding: Finding, outcome: Outcome) -> str:
    moderator = finding.moderator
    assert moderator is not None
    return ", and ".join(
        f"{_format_size(finding, change, outcome)} where {'it' if index else moderator.label} is "
        f"{moderator.format_value(change.group or 0.0)}{_format_chance(change)}"
        for index, change in enumerate(_sort_groups(finding))
    )


def _describe_moderator(finding: Finding) -> str:
    name, moderator, changes = finding.predictor.label, finding.moderator, _sort_groups(finding)
    assert moderator is not None
    large, small = changes[0], changes[-1]
    large_size, small_size = abs(finding.get_size(large)), abs(finding.get_size(small))
    bound = finding.to_stated_scale(small, max(-small.ci_low, small.ci_high))
    is_uncertain = large.could_be_zero or bound > _MAX_NEGLIGIBLE_BOUND * large_size
    if is_uncertain or small_size > _MAX_NEGLIGIBLE_FRACTION * large_size:
        return f"The effect of {name} {_format_dependence(finding)} on {moderator.label}."
    large_level, small_level = (moderator.format_value(change.group or 0.0) for change in (large, small))
    name = name[0].upper() + name[1:] if finding.predictor.series_label else name
    return f"{name} matters where {moderator.label} is {large_level}, and hardly where it is {small_level}."
