"""Classifies columns by name. A name only selects candidates, which the values must then confirm."""

import re
from functools import lru_cache
from typing import Literal

# "subject": a unit that is measured repeatedly. "identifier": any other name with an ID suffix.
# "location": a category, unless it is the unit of a panel. "category": never a subject.
NameClass = Literal["time", "subject", "identifier", "location", "category", "unknown"]

_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDENTIFIER_SUFFIXES = frozenset({"id", "uid", "uuid", "code", "key", "no", "nr", "num", "number", "name"})
_QUANTITY_WORDS = frozenset({"n", "num", "number", "count", "total", "per"})
_WORDS_BY_CLASS: dict[NameClass, str] = {
    "time": "t time timestamp timestep date datetime year yr quarter month week day hour minute period step",
    "subject": (
        "subject subj participant patient person individual respondent volunteer user customer client member "
        "student pupil child employee worker player athlete speaker rater donor household family animal "
        "mouse rat chick cow litter herd firm company school hospital clinic store device machine specimen "
        "account"
    ),
    "location": "country state province county city town",
    "category": (
        "region area zone district neighborhood neighbourhood zip zipcode postcode postal sex gender race "
        "ethnicity age education occupation job title industry sector department category type kind class "
        "status level grade treatment condition dose brand make manufacturer model product color colour "
        "size species variety language currency channel season weekday"
    ),
}
_CLASS_BY_WORD = {word: name_class for name_class, words in _WORDS_BY_CLASS.items() for word in words.split()}
# Categories without an order. Words such as "class" and "level" often count or rank, so they are absent.
_NOMINAL_TEXT = (
    "diet treatment arm group condition region district zone site centre center branch batch block type "
    "category segment race ethnicity religion occupation industry sector department brand product species "
    "variety channel color colour origin method operator"
)
_NOMINAL_WORDS = frozenset(_NOMINAL_TEXT.split())


def split_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def is_nominal_name(name: str) -> bool:
    """Return whether `name` denotes an unordered category: `region_code` does, `sales_per_region` not."""
    words = [word for word in split_words(name) if word not in ("id", "code")]
    return bool(words) and words[-1] in _NOMINAL_WORDS and _QUANTITY_WORDS.isdisjoint(words)


@lru_cache(maxsize=2**15)
def classify_name(name: str) -> NameClass:
    """Classify by the last word before any ID suffix: `patient_id` is a subject, `patient_age` is not."""
    words = split_words(name)
    if not words:
        return "unknown"
    if len(words) > 1 and not _QUANTITY_WORDS.isdisjoint(words[:-1]):
        return "category"
    if words[-1] in _IDENTIFIER_SUFFIXES:
        fallback: NameClass = "identifier" if words[-1] in ("id", "uid", "uuid") else "unknown"
        return _CLASS_BY_WORD.get(words[-2], fallback) if len(words) > 1 else fallback
    if words[-1].endswith("id") and _CLASS_BY_WORD.get(words[-1][:-2]) == "subject":
        return "subject"
    name_class = _CLASS_BY_WORD.get(words[-1], "unknown")
    # A phrase such as `years_at_company` describes a subject rather than identifying one.
    return "unknown" if name_class == "subject" and len(words) > 2 else name_class
