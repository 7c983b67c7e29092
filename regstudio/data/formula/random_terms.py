"""The random terms of a mixed model, such as `(1 + x | g)`, and edits to a tuple of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from regstudio.data.formula.syntax import quote_name


@dataclass(frozen=True)
class RandomTerm:
    """Effects that vary by group and correlate with each other."""

    # The columns whose combinations are the groups. For nested groups, the innermost comes first.
    columns: tuple[str, ...]
    # Formula terms.
    slopes: tuple[str, ...] = ()
    has_intercept: bool = True

    @property
    def group_name(self) -> str:
        return ":".join(self.columns)

    def __str__(self) -> str:
        effects = " + ".join([str(int(self.has_intercept)), *self.slopes])
        return f"({effects} | {':'.join(map(quote_name, self.columns))})"


type RandomTerms = tuple[RandomTerm, ...]


def get_subject_names(terms: Iterable[RandomTerm]) -> tuple[str, ...]:
    """Return the names of the grouping columns, with outer ones before those nested in them."""
    return tuple(dict.fromkeys(name for term in terms for name in reversed(term.columns)))


def get_slope_terms(terms: Iterable[RandomTerm]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(slope for term in terms for slope in term.slopes))


def with_subjects(terms: RandomTerms, names: Iterable[str]) -> RandomTerms:
    """Return `terms` with exactly the grouping columns `names`. A new one gets a crossed intercept."""
    names = tuple(names)
    kept = tuple(
        replace(term, columns=tuple(name for name in term.columns if name in names))
        for term in terms
        if term.columns[0] in names
    )
    added = (RandomTerm((name,)) for name in names if name not in get_subject_names(kept))
    return tuple(dict.fromkeys([*kept, *added]))


def with_nesting(terms: RandomTerms, name: str, outer_columns: tuple[str, ...]) -> RandomTerms:
    """Nest the groups of `name` in those of `outer_columns`, or cross them if that is empty."""

    def nest_term(term: RandomTerm) -> RandomTerm:
        if name not in term.columns:
            return term
        return replace(term, columns=(*term.columns[: term.columns.index(name) + 1], *outer_columns))

    return tuple(dict.fromkeys(map(nest_term, terms)))


def with_slope(terms: RandomTerms, columns: tuple[str, ...], slope: str) -> RandomTerms:
    """Add `slope` to the first term that is grouped by `columns`."""
    first = next((term for term in terms if term.columns == columns), None)
    return tuple(replace(term, slopes=(*term.slopes, slope)) if term is first else term for term in terms)


def without_slopes(terms: RandomTerms, slopes: Iterable[str], group_name: str | None = None) -> RandomTerms:
    """Remove `slopes` from the terms of `group_name`, or of every grouping if that is None."""
    removed = set(slopes)
    edited = (
        replace(term, slopes=tuple(slope for slope in term.slopes if slope not in removed))
        if group_name in (None, term.group_name)
        else term
        for term in terms
    )
    return tuple(term for term in edited if term.has_intercept or term.slopes)
