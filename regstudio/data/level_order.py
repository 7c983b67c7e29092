"""Recognizes the order of a category's levels: well-known scales, and labels that begin with a number."""

import re
from collections.abc import Sequence

from regstudio.data.dataset import Column

_NEUTRAL = "neutral/neither/undecided/neither {0} nor {1}/neither {1} nor {0}"


def _build_bipolar_scale(negative: str, positive: str) -> str:
    strong, weak = ("strongly", "very", "completely", "extremely"), ("somewhat", "slightly", "fairly")
    return ", ".join(
        (
            "/".join(f"{adverb} {negative}" for adverb in strong),
            negative,
            "/".join(f"{adverb} {negative}" for adverb in weak),
            _NEUTRAL.format(positive, negative),
            "/".join(f"{adverb} {positive}" for adverb in weak),
            positive,
            "/".join(f"{adverb} {positive}" for adverb in strong),
        )
    )


# Ascending ranks are separated by commas, and the synonyms of one rank by slashes.
_SCALES = (
    "none, very low, low, medium/moderate/middle/mid/med/average/normal/intermediate, high, very high, "
    "critical/extreme",
    "none/absent/normal, minimal, mild/slight/minor, moderate, severe/major/marked, very severe, critical",
    "very poor/very bad/terrible, poor/bad, fair/average/ok/okay/neutral, good, very good, excellent",
    "never, rarely/seldom, occasionally, sometimes, often/frequently, very often/usually, always",
    "not at all, a little/slightly, somewhat/moderately, quite a bit/very/a lot, extremely/very much",
    "very small/extra small/xs, small/s, medium/m, large/big/l, very large/extra large/xl, xxl",
    "much worse, worse, same/unchanged/no change/about the same, better/improved, much better",
    "none, some, marked/many/a lot",
    "beginner/novice, intermediate, advanced, expert",
    "very easy, easy, medium/moderate/neutral, hard/difficult, very hard/very difficult",
    "lower, middle, upper",
    "bronze, silver, gold, platinum",
    *(
        _build_bipolar_scale(*poles)
        for poles in (
            ("disagree", "agree"),
            ("dissatisfied", "satisfied"),
            ("unsatisfied", "satisfied"),
            ("unlikely", "likely"),
            ("unhappy", "happy"),
            ("unimportant", "important"),
            ("negative", "positive"),
        )
    ),
)
_RANKS_BY_SCALE = [
    {label: rank for rank, labels in enumerate(scale.split(", ")) for label in labels.split("/")}
    for scale in _SCALES
]
_LEADING_NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)(?![\d,])")


def _sort_by_rank(levels: Sequence[str], ranks: Sequence[float | None]) -> tuple[str, ...] | None:
    known_ranks = [rank for rank in ranks if rank is not None]
    if len(set(known_ranks)) < len(levels):
        return None
    return tuple(level for _, level in sorted(zip(known_ranks, levels, strict=True)))


def find_level_order(column: Column, levels: Sequence[str]) -> tuple[str, ...] | None:
    """Return `levels` in ascending order if `column` is ordered or they form a known scale, else None."""
    if column.cell_format.is_ordered:
        return tuple(levels)
    labels = [" ".join(re.split(r"[\s_.-]+", level.casefold().strip())) for level in levels]
    orders = (_sort_by_rank(levels, list(map(ranks.get, labels))) for ranks in _RANKS_BY_SCALE)
    return next(filter(None, orders), None)


def sort_numbered_levels(levels: Sequence[str]) -> tuple[str, ...] | None:
    """Return `levels` by their leading numbers, as in "2 - fair", or None unless each has its own."""
    matches = map(_LEADING_NUMBER.match, levels)
    return _sort_by_rank(levels, [float(match[1]) if match else None for match in matches])
