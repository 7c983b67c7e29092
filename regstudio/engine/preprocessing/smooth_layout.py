"""The columns of an `s()` term in the design matrix. They hold its raw variables, which the model expands."""

from collections.abc import Mapping

from regstudio.data.formula.smooths import SmoothCall
from regstudio.models.term import SmoothTerm, Term


def build_smooth_layout(
    smooth: SmoothCall, factor_columns: Mapping[str, list[str]], has_levels: bool, start: int
) -> tuple[list[str], Term]:
    """Return the column names and the term of `smooth`, whose first column has the index `start`.

    `factor_columns` maps each factor's name to its column names: a number's value and then any indicator of
    missing values, or one dummy per level. `has_levels` is whether the last factor is categorical.
    """
    factors, variable_count = tuple(factor_columns), len(smooth.variables)
    curve_name = f"s({', '.join(factors[:variable_count])})"
    names: list[str] = []
    columns = []
    for factor in factors[:variable_count]:
        columns.append(start + len(names))
        names += factor_columns[factor]
    by_names = factor_columns[factors[-1]] if smooth.by else []
    curve_count = len(by_names) if has_levels else len(by_names[:1])
    by_columns = tuple(range(start + len(names), start + len(names) + curve_count))
    names += [f"{curve_name}:{name}" for name in by_names[:curve_count]] + by_names[curve_count:]
    name = f"{curve_name}:{factors[-1]}" if smooth.by else curve_name
    has_numeric_by = bool(smooth.by) and not has_levels
    arguments = SmoothTerm(
        name, tuple(columns), by_columns, has_numeric_by, smooth.basis_size, smooth.is_cyclic, smooth.period
    )
    return names, Term(name, tuple(range(start, start + len(names))), factors, smooth=arguments)
