"""Converts the arguments of a `Table`'s methods to the JSON values that table operations take."""

from collections.abc import Iterable, Mapping
from numbers import Real

from regstudio.core.errors import InputError
from regstudio.data.conversion import format_exact_number

type Names = str | int | Iterable[str | int]


def parse_names(names: Names) -> list[str]:
    """Accept one name or several. A DataFrame's integer labels, such as years, are names too."""
    return list(map(str, names if isinstance(names, Iterable) and not isinstance(names, str) else [names]))


def parse_optional_names(names: Names | None) -> list[str] | None:
    return None if names is None else parse_names(names)


def parse_summaries(values: Mapping[str, Names] | None) -> dict[str, list[str]]:
    if not isinstance(values, Mapping | None):
        raise InputError("'values' maps columns to functions, as in {'sales': 'sum'}.", code="invalid_option")
    return {str(name): parse_names(functions) for name, functions in (values or {}).items()}


def parse_value_mapping(mapping: Mapping[object, object]) -> dict[str, str]:
    if not isinstance(mapping, Mapping):
        raise InputError("'mapping' maps old values to new, as in {'N': 'North'}.", code="invalid_option")
    return {_format_value(old): _format_value(new) for old, new in mapping.items()}


def parse_edges(edges: Iterable[float | str]) -> list[float]:
    try:
        return list(map(float, parse_names(edges)))  # type: ignore[arg-type]
    except ValueError:
        raise InputError(f"The edges must be numbers, not {edges!r}.", code="invalid_option") from None


def _format_value(value: object) -> str:
    if value is None or value != value:
        return ""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return format_exact_number(float(str(value))) if is_number else str(value)
