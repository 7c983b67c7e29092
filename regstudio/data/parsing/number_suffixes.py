"""Splits magnitudes (173.02K, $1.2bn) and flags (53 b, 12.5*) from the digit patterns of numbers."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

_EXPONENTS = {"k": 3, "m": 6, "mn": 6, "mln": 6, "b": 9, "bn": 9, "t": 12, "tn": 12}
_MAGNITUDE = re.compile(r"(?<=9)\s?(?:[KkMmBbT]|[MmBbTt]n|[Mm]ln)(?=\s?[€£$]?\)?$)")
# The letters are the observation status codes of statistical offices: break, estimated, provisional, etc.
FLAG_LETTERS = "bcdefnprsuz"
_FLAG = re.compile(
    rf"(?<=[9%])(?:\s[{FLAG_LETTERS}]{{1,3}}|\s[EPR]|\s?(?:\*{{1,3}}|[†‡#]|\([A-Za-z]\)|\[\w{{1,2}}\]))$"
)
_CURRENCY_SYMBOL = re.compile("[$€£¥₹]")


@dataclass(frozen=True)
class SplitPattern:
    # The pattern without its suffix. The indices of its digits are unchanged.
    stem: str
    suffix: str = ""
    # The power of 10 that the suffix represents.
    exponent: int = 0


@lru_cache(maxsize=4096)
def split_suffix(pattern: str, suffix_type: str) -> SplitPattern:
    """Split a suffix of `suffix_type` ("magnitude", "flag" or "" for none) from `pattern`."""
    regex = {"magnitude": _MAGNITUDE, "flag": _FLAG}.get(suffix_type)
    if not regex or not (match := regex.search(pattern)):
        return SplitPattern(pattern)
    exponent = _EXPONENTS[match[0].strip().lower()] if regex is _MAGNITUDE else 0
    return SplitPattern(pattern[: match.start()] + pattern[match.end() :], match[0], exponent)


def infer_suffix_type(patterns: Collection[str]) -> str:
    """Return the type of the suffixes in a column's number `patterns`, or "" if they may be units."""
    splits = [split for pattern in patterns if (split := split_suffix(pattern, "magnitude")).suffix]
    if len({split.exponent for split in splits}) > 1 or any(map(_is_certain_magnitude, splits)):
        return "magnitude"
    flags = {split_suffix(pattern, "flag").suffix.strip() for pattern in patterns}
    # Letters on every number are more probably units.
    has_flags = any(flags) and ("" in flags or not any(map(str.isalpha, flags)))
    return "flag" if has_flags else ""


def _is_certain_magnitude(split: SplitPattern) -> bool:
    """Return False for a suffix with another common meaning, as in 300 K, 1.8m, 12M and 34B."""
    suffix = split.suffix
    if _CURRENCY_SYMBOL.search(split.stem) or len(suffix.strip()) > 1:
        return True
    return suffix in ("K", "k") or (suffix in ("M", "B") and bool(re.search("[.,]", split.stem)))
