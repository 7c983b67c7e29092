"""Finds numbers, such as -999 and 9999, that probably represent missing values."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.data.conversion import format_exact_number
from regstudio.data.dataset import Column

# "strong" suffices by itself, "shared" if another column has the code too, and "weak" never does.
Evidence = Literal["strong", "shared", "weak"]

_CONVENTIONAL_CODE = re.compile(r"-?(?:9+[6-9](?:\.9+)?|7{3,}|8{3,}|3276[78]|214748364[78])|65535|-9\.9+")
_NEGATIVE_CODE = re.compile(r"-(?:[1-9](?:00+)?|([1-8])\1+)")
_NONRESPONSE_LABEL = re.compile(
    r"\W*(?:(?:do ?n.t|do not) know|dk|refus\w+|declined|no (?:answer|response)|not (?:applicable|answered"
    r"|asked|stated)|inapplicable|prefer not to (?:say|answer)|n/a|missing)\b.*",
    re.IGNORECASE,
)
_MAX_CODES_PER_TAIL = 4
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class CodeCandidate:
    code: float
    evidence: Evidence
    is_repeated: bool = True


def is_nonresponse_label(label: str) -> bool:
    return bool(_NONRESPONSE_LABEL.fullmatch(label))


@lru_cache(maxsize=1024)
def _is_plausible_code(value: float) -> bool:
    text = format_exact_number(value)
    return bool(_CONVENTIONAL_CODE.fullmatch(text) or _NEGATIVE_CODE.fullmatch(text))


def has_plausible_code(values: Floats) -> bool:
    """Return whether the minimum or the maximum of `values` has the digits of a missing code."""
    return len(values) > 2 and any(
        _is_plausible_code(float(extreme.reduce(values))) for extreme in (np.fmin, np.fmax)
    )


def find_code_candidates(values: Floats) -> list[CodeCandidate]:
    """Return the extremes of `values` that have the digits of a code and lie far from the other values."""
    if not has_plausible_code(values):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    high_count = _count_tail_codes(distinct[::-1], 1)
    low_count = _count_tail_codes(distinct, -1)
    for size in range(high_count, 0, -1):
        others = distinct[low_count : len(distinct) - size]
        if evidence := _score_high_code(distinct[-size], others):
            break
    else:
        size, evidence = 0, None
    rated = [(index, evidence) for index in range(len(distinct) - size, len(distinct)) if evidence]
    end = len(distinct) - size
    for size in range(low_count, 0, -1):
        if evidence := _score_low_code(distinct[size - 1], distinct[size:end], counts[size:end]):
            rated += [(index, evidence) for index in range(size)]
            break
    return [CodeCandidate(float(distinct[index]), rating, counts[index] > 1) for index, rating in rated]


def _count_tail_codes(distinct: Floats, sign: int) -> int:
    """Return how many leading values of `distinct` are plausible codes with the sign `sign`."""
    is_code = [
        sign * value > 0 and _is_plausible_code(value) for value in distinct[:_MAX_CODES_PER_TAIL].tolist()
    ]
    return [*is_code, False].index(False)


def _score_high_code(code: float, others: Floats) -> Evidence | None:
    """Rate a positive `code` above the sorted distinct values `others`. It may be a price or a top code."""
    if len(others) < 2:
        return None
    gap, extent = code - others[-1], others[-1] - others[0]
    if gap > 3 * max(extent, abs(others[-1])):
        return "shared"
    return "weak" if gap > extent else None


def _score_low_code(code: float, others: Floats, counts: Ints) -> Evidence | None:
    """Rate a negative `code` below the sorted distinct values `others`, which occur `counts` times."""
    if len(others) < 2:
        return None
    gap, extent = others[0] - code, others[-1] - others[0]
    is_conventional = code <= -99 and bool(_CONVENTIONAL_CODE.fullmatch(format_exact_number(code)))
    if others[0] < 0:
        if gap <= extent or code > -99:
            return None
        if gap > 5 * extent and is_conventional and code <= -999:
            return "strong"
        return "shared" if gap > 3 * extent or code <= -200 else "weak"
    if is_conventional:
        return "strong"
    # The gap must exceed the spacing of the lowest values, or the code may be the first step of a scale.
    if gap <= 3 * np.diff(others[:6]).mean():
        return None
    lower, upper = others[np.searchsorted(np.cumsum(counts), counts.sum() * np.array([0.25, 0.75]))]
    return "strong" if gap > (upper - lower) / 2 else "shared" if code <= -9 else "weak"


def classify_codes(columns: Sequence[Column]) -> list[tuple[list[float], list[float]]]:
    """Return each numeric column's codes that are certain enough to be missing, and its doubtful codes."""
    candidates = [
        find_code_candidates(column.values[:: 1 + column.row_count // _SAMPLE_ROWS]) for column in columns
    ]
    column_counts = Counter(
        candidate.code
        for column_candidates in candidates
        for candidate in column_candidates
        if candidate.is_repeated and candidate.evidence != "weak"
    )
    strong_codes = {
        candidate.code
        for column_candidates in candidates
        for candidate in column_candidates
        if candidate.is_repeated and candidate.evidence == "strong"
    }
    accepted_codes = strong_codes | {code for code, count in column_counts.items() if count > 1}
    results = []
    for column, column_candidates in zip(columns, candidates, strict=True):
        certain = {
            candidate.code
            for candidate in column_candidates
            if candidate.code in accepted_codes and candidate.evidence != "weak"
        }
        certain |= {code for code, label in column.cell_format.value_labels if is_nonresponse_label(label)}
        doubtful = set(select_reportable_codes(column_candidates)) - certain
        results.append((sorted(certain), sorted(doubtful)))
    return results


def select_reportable_codes(candidates: Sequence[CodeCandidate]) -> list[float]:
    """Return the codes that merit a warning: the repeated ones, and a single -99 or lower."""
    return [
        candidate.code
        for candidate in candidates
        if candidate.is_repeated or (candidate.code <= -99 and candidate.evidence != "weak")
    ]


def mask_codes(column: Column, codes: Collection[float]) -> Column:
    """Return the numeric `column` with `codes` as missing values."""
    if not codes:
        return column
    return replace(column, values=np.where(np.isin(column.values, list(codes)), np.nan, column.values))
