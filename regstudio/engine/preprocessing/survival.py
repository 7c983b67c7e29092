"""Reads and validates a survival target: its times, event indicator and strata."""

import re
from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.terms import get_term_columns, has_smooth_terms
from regstudio.engine.preprocessing.classes import match_levels
from regstudio.engine.request import Request, get_role_columns
from regstudio.models.spec import ModelSpec
from regstudio.solvers.survival.risk_sets import CensoredTimes

MAX_EVENT_LEVELS = 12
_EVENT_LABEL = re.compile(
    r"1|true|t|yes|y|event|dead|died|death|deceased|fail(ed|ure)?|relapsed?|recurr(ed|ence)|progress(ed|ion)"
    r"|churn(ed)?|default(ed)?|left|quit|cancell?ed|observed|uncensored"
)
_CENSORED_LABEL = re.compile(
    r"0|false|f|no|n|none|(no|not) .+|(right )?censor(ed)?|alive|living|survived|active|ongoing|running"
    r"|working|suspended|retained|stayed|current|event free"
)
_TIME_WORDS = re.compile(
    r"\b(\w*time|duration|tenure|surv\w*|follow ?up|(day|week|month|hour)s|week|os|pfs)\b"
)
_EVENT_WORDS = re.compile(
    r"\b(\w*status|\w*stat|events?|cens\w*|dead|death|died|deceased|fail\w*|relapsed?|recurrence|churn(ed)?|arrest)\b"
)


@dataclass(frozen=True)
class SurvivalColumns:
    time: str
    event: str


def list_event_levels(column: Column) -> tuple[str, ...]:
    """Return the distinct values of `column` as labels, or () if there are too many for an event column."""
    head = column.values[:1000][~column.missing[:1000]]
    if column.kind == "datetime" or len(np.unique(head)) > MAX_EVENT_LEVELS:
        return ()
    levels = to_categorical(column).levels
    return levels if len(levels) <= MAX_EVENT_LEVELS else ()


def infer_event_levels(levels: tuple[str, ...]) -> tuple[str, ...] | None:
    """Return the `levels` that mark an event, which may be none, or None if the labels do not tell."""
    if set(levels) in ({"1", "2"}, {"2"}):
        return ("2",)
    labels = {level: re.sub(r"[\W_]+", " ", level.casefold()).strip() for level in levels}
    if not 0 < len(levels) <= 2 or any(level.startswith("-") for level in levels):
        return None
    events = tuple(level for level in levels if _EVENT_LABEL.fullmatch(labels[level]))
    others = tuple(level for level in levels if not _CENSORED_LABEL.fullmatch(labels[level]))
    if len(events) == 1:
        return events
    is_numeric = any(label[:1].isdigit() and level in others for level, label in labels.items())
    return others if len(others) < len(levels) and not is_numeric else None


def resolve_event_levels(column: Column, event_value: str | None) -> tuple[str, ...]:
    """Return the labels of `column` that mark an event. It reads all rows, regardless of filters."""
    if not (levels := list_event_levels(column)):
        raise InputError(
            f"The event column '{column.name}' must say whether each row had the event, as 0/1, true/false, "
            f"1/2 or labels, but it has {'no' if column.missing.all() else 'too many distinct'} values.",
            code="wrong_column_type",
        )
    if event_value is None:
        if (event_levels := infer_event_levels(levels)) is None:
            level_list = formatting.format_list((f"'{level}'" for level in levels), MAX_EVENT_LEVELS)
            raise InputError(
                f"The event column '{column.name}' has the values {level_list}. Choose the event value: the "
                "one that marks the event. The others count as censored.",
                code="missing_selection",
            )
        return event_levels
    matching = match_levels(levels, event_value)
    if len(matching) != 1:
        raise InputError(
            f"The event column '{column.name}' has no value '{event_value}'. "
            f"{suggest_name(event_value, levels)}",
            code="unknown_name",
        )
    return tuple(matching)


def validate_survival_request(request: Request, spec: ModelSpec, table: Dataset) -> None:
    """Raise InputError unless the resolved `request` and `spec` agree on whether the target is censored."""
    if not request.event:
        if request.target_type == "survival" or spec.tags.target_types == ("survival",):
            raise InputError(
                "A time to an event needs an event column, which says whether each row had the event or was "
                "censored. Choose one (event).",
                code="missing_selection",
            )
        if request.strata or request.event_value is not None:
            option = "Strata need" if request.strata else "An event value needs"
            raise InputError(f"{option} an event column and the Cox model.", code="invalid_option")
        return
    if request.event in (request.target, *request.strata, *get_term_columns(request.terms or ())):
        raise InputError(
            f"'{request.event}' is the event column, so it cannot also be the target, a predictor or strata.",
            code="target_as_predictor",
        )
    if request.target in request.strata:
        raise InputError(
            f"'{request.target}' is the target, so it cannot define strata too.", code="target_as_predictor"
        )
    if (target := table[request.target]).kind != "numeric":
        contents = "dates. Compute the end date minus the start date" if target.kind == "datetime" else "text"
        raise InputError(
            f"The time to the event must be a number, such as days since entry, but '{target.name}' holds "
            f"{contents}.",
            code="wrong_column_type",
        )
    if reason := get_survival_incompatibility(request, spec):
        raise InputError(reason, code="incompatible_model")


def get_survival_incompatibility(request: Request, spec: ModelSpec) -> str | None:
    """Return the reason that `spec` or an option would treat a censored time as an amount, or None."""
    if not request.event:
        return None
    suffix = f"would treat the censored times in '{request.target}' as event times"
    if "survival" not in spec.tags.target_types:
        return f"{spec.name} {suffix}. Choose the Cox model (cox), or remove the event column."
    if request.target_type not in ("auto", "survival"):
        return (
            f"The target type '{request.target_type}' {suffix}. Use 'survival', or remove the event column."
        )
    if request.selection != "none":
        return f"Automatic selection of predictors {suffix}. Turn it off, and choose the predictors yourself."
    if request.na_action == "multiple":
        return f"Multiple imputation {suffix}. Drop or keep the incomplete rows instead."
    if has_smooth_terms(request.terms) and spec.family != "Baseline":
        return "The Cox model cannot fit s() terms. For a curve, use spline(x, 4)."
    if request.random_terms:
        return "The Cox model has no random effects. Use the grouping as strata, or cluster by it."
    if request.target_transform:
        return f"The Cox model uses only the order of the times. Remove {request.target_transform}()."
    return None


def get_risk_strata(request: Request) -> tuple[str, ...]:
    """Return the columns within which risks are comparable, which includes `request.by`."""
    return tuple(dict.fromkeys([*request.strata, *filter(None, [request.by])]))


def read_censored_times(table: Dataset, request: Request, rows: Ints) -> CensoredTimes:
    """Return the outcome of every row of the prepared `table`, validated on the used `rows`."""
    assert request.event
    target, event_column = table[request.target], table[request.event]
    if len(negative_rows := np.unique(rows[target.values[rows] < 0])):
        raise InputError(
            f"A time to an event cannot be negative, but '{target.name}' is negative in "
            f"{formatting.format_count(len(negative_rows), 'row')}, first in row {negative_rows[0] + 1}. "
            "Correct or exclude those rows.",
            code="invalid_value",
        )
    event_levels = resolve_event_levels(event_column, request.event_value)
    events = to_categorical(event_column).get_codes_in(event_levels) >= 0
    if not events[rows].any():
        coding = f"never '{event_levels[0]}'" if event_levels else "censored in every row"
        raise InputError(
            f"There are no events in the rows used: '{event_column.name}' is {coding}, so no hazard can be "
            "estimated. Check the event column and any filter.",
            code="constant_column",
        )
    weights = table[request.weights].values if request.weights else None
    return CensoredTimes(
        target.values, events, _encode_strata(table, get_risk_strata(request), rows), weights
    )


def _encode_strata(table: Dataset, names: tuple[str, ...], rows: Ints) -> Ints | None:
    """Return one code per combination of the columns `names`, in sorted order."""
    if not names:
        return None
    codes = np.zeros(table.row_count, np.intp)
    for name in names:
        column_codes = np.unique(table[name].values, return_inverse=True)[1]
        codes = np.unique(codes * (column_codes.max() + 1) + column_codes, return_inverse=True)[1]
    if np.bincount(codes[rows]).max() < 2:
        raise InputError(
            f"Every row is a stratum of its own by {formatting.format_list(names)}, so no two rows can be "
            "compared. Stratify by a column with few values.",
            code="invalid_option",
        )
    return codes


def suggest_event_column(table: Dataset, request: Request, require_coding: bool = False) -> str | None:
    """Return the two-valued column that most likely is the event indicator of `request.target`, or None."""
    used_names = {request.target, *get_role_columns(request)}
    candidates = (column for column in table.columns if column.name not in used_names)
    for column in candidates:
        levels = list_event_levels(column) if _EVENT_WORDS.search(_split_words(column.name)) else ()
        if 0 < len(levels) <= 2 and (not require_coding or infer_event_levels(levels)):
            return column.name
    return None


def suggest_survival_columns(table: Dataset, request: Request) -> SurvivalColumns | None:
    """Return a time and an event column whose names and values suggest censored times, or None."""
    if request.event or not (event := suggest_event_column(table, Request(), require_coding=True)):
        return None
    times = [
        column.name
        for column in table.columns
        if column.kind == "numeric"
        and _TIME_WORDS.search(_split_words(column.name))
        and not list_event_levels(column)
        and not (column.values < 0).any()
    ]
    if not times:
        return None
    # A table with several outcomes has each time beside its indicator, usually before it.
    nearest = min(times, key=lambda name: abs(table.names.index(name) + 0.5 - table.names.index(event)))
    return SurvivalColumns(request.target if request.target in times else nearest, event)


def _split_words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).casefold()
