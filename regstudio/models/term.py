"""A formula term and its columns in the design matrix."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class SmoothTerm:
    """The arguments of `s()`. The model builds the spline from the raw `columns`, one per variable."""

    name: str
    columns: tuple[int, ...]
    # One dummy per level of a categorical `by`, or the column of a numeric one.
    by_columns: tuple[int, ...] = ()
    has_numeric_by: bool = False
    basis_size: int | None = None
    # Whether the first variable is cyclic. Without a `period`, its range is one cycle.
    is_cyclic: bool = False
    period: float | None = None


@dataclass(frozen=True, slots=True)
class Term:
    """A formula term and its column indices in `x`. A categorical term may have several columns."""

    name: str
    columns: tuple[int, ...]
    # The variables in the term: one for a main effect, several for an interaction.
    factors: tuple[str, ...]
    is_categorical: bool = False
    # Of a categorical main effect. The first has no column unless there is one column per level.
    levels: tuple[str, ...] = ()
    smooth: SmoothTerm | None = None
    # Of an absorbed factor, whose one column holds indices into these, or -1. Such terms come last.
    absorbed_levels: tuple[str, ...] = ()

    @property
    def is_absorbed(self) -> bool:
        return bool(self.absorbed_levels)
