"""The choices in a column's menu that nest a subject or give a predictor a random slope."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from regstudio.data.dataset import Dataset
from regstudio.data.formula.random_terms import (
    RandomTerms,
    get_slope_terms,
    with_nesting,
    with_slope,
    without_slopes,
)
from regstudio.data.formula.terms import get_term_columns, parse_smooth_term
from regstudio.engine.default_predictors import get_terms
from regstudio.engine.request import Request
from regstudio.gui.prepare.dialogs import RequestEdit


@dataclass(frozen=True)
class RandomEffectChoice:
    title: str
    edit: RequestEdit
    is_checked: bool


def iter_random_effect_choices(draft: Request, table: Dataset, name: str) -> Iterator[RandomEffectChoice]:
    """Yield the choices for the column `name`. There are none until a column has the subject role."""
    terms = draft.random_terms
    groupings = dict.fromkeys(term.columns for term in terms)
    others = [columns for columns in groupings if name not in columns]

    def make_choice(title: str, edited: RandomTerms, is_checked: bool) -> RandomEffectChoice:
        return RandomEffectChoice(title, partial(replace, random_terms=edited), is_checked)

    if others and any(columns[0] == name for columns in groupings):
        yield make_choice(
            "Crossed with the other subjects", with_nesting(terms, name, ()), (name,) in groupings
        )
        for outer in others:
            yield make_choice(
                f"Nested in {outer[0]}", with_nesting(terms, name, outer), (name, *outer) in groupings
            )
    candidates = dict.fromkeys([*get_terms(draft, table), *get_slope_terms(terms)] if others else ())
    slopes = [
        term for term in candidates if get_term_columns([term]) == [name] and not parse_smooth_term(term)
    ]
    for columns in others:
        for slope in slopes:
            is_checked = any(slope in term.slopes for term in terms if term.columns == columns)
            edited = (
                without_slopes(terms, [slope], ":".join(columns))
                if is_checked
                else with_slope(terms, columns, slope)
            )
            subject = f"Slope of {slope.replace('`', '')}" if len(slopes) > 1 else "Slope"
            yield make_choice(f"{subject} varies by {columns[0]}", edited, is_checked)


def describe_subject(draft: Request, name: str) -> str:
    """Return `name` with its nesting and random slopes, for the list of roles."""
    terms = [term for term in draft.random_terms if term.columns[0] == name]
    text = " in ".join(terms[0].columns) if terms else name
    slopes = ", ".join(get_slope_terms(terms)).replace("`", "")
    return f"{text}, slope: {slopes}" if slopes else text
