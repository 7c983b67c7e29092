"""The groups' coefficients, aligned by term."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.engine.groups.group_runs import get_subset_run, list_fitted_groups
from regstudio.engine.inference import compute_coefficients
from regstudio.engine.preprocessing.design import Design
from regstudio.engine.run import GroupFit, Run, cache_per_run
from regstudio.models.common.estimate import build_wald_table
from regstudio.models.outputs import INTERCEPT, Coefficients

VALUE_NAMES = ("estimate", "se", "statistic", "p_value", "ci_low", "ci_high")


@dataclass(frozen=True, eq=False)
class GroupCoefficients:
    levels: tuple[str, ...]
    terms: tuple[str, ...]
    # By the names in `VALUE_NAMES`: a row per level and a column per term, NaN where there is no value.
    values: dict[str, Floats]
    # False where the group codes the term otherwise than the others, as with another reference level,
    # and for every term of a separated group.
    is_comparable: Mask
    # Per level: whether some of its coefficients diverge.
    is_separated: Mask
    link: str


@cache_per_run
def compute_group_coefficients(run: Run, task: Task) -> GroupCoefficients | None:
    """Return None if the model has no coefficients."""
    if run.spec.compute_coefficients is None:
        return None
    groups, tables = list_fitted_groups(run), dict[GroupFit, Coefficients]()
    for index, group in enumerate(groups):
        task.report_progress(index / len(groups))
        if table := _compute_table(run, group, task.without_progress()):
            tables[group] = table
    if not tables:
        return None
    widest_first = sorted({table.labels: None for table in tables.values()}, key=lambda names: -len(names))
    terms = tuple(dict.fromkeys(term for names in widest_first for term in names))
    index_by_term = {term: index for index, term in enumerate(terms)}
    values = {name: np.full((len(tables), len(terms)), np.nan) for name in VALUE_NAMES}
    for row, table in enumerate(tables.values()):
        columns = np.array([index_by_term[term] for term in table.labels], int)
        for name in VALUE_NAMES:
            if (table_values := getattr(table, name)) is not None:
                values[name][row, columns] = table_values
    designs = [(group.run or run).pipeline.design for group in tables]
    link = next(iter(tables.values())).link
    levels = tuple(group.level for group in tables)
    is_separated = np.array([bool(group.run and group.run.inference.is_separated) for group in tables])
    is_comparable = _find_comparable(designs, run.pipeline.design, terms) & ~is_separated[:, None]
    return GroupCoefficients(levels, terms, values, is_comparable, is_separated, link)


def _compute_table(run: Run, group: GroupFit, task: Task) -> Coefficients | None:
    if group.run:
        return compute_coefficients(get_subset_run(run, group, task), task)
    estimate, se = np.array(group.estimate), np.array(group.se)
    is_retained, df = np.ones(len(se), bool), group.row_count - len(se)
    return build_wald_table(run.pipeline.design.names, estimate, se, is_retained, df, run.request.level)


def _find_comparable(designs: list[Design], shared_design: Design, terms: tuple[str, ...]) -> Mask:
    """Return where a group codes a term as `shared_design` does, or as most groups do if none does."""
    codings = {design: _describe_codings(design) for design in dict.fromkeys([shared_design, *designs])}
    is_comparable = np.ones((len(designs), len(terms)), bool)
    for column, term in enumerate(terms):
        keys = [codings[design].get(term) for design in designs]
        if counts := Counter(key for key in keys if key is not None):
            shared_key = codings[shared_design].get(term)
            expected = shared_key if shared_key in counts else counts.most_common(1)[0][0]
            is_comparable[:, column] = [key in (None, expected) for key in keys]
    return is_comparable


def _describe_codings(design: Design) -> dict[str, str]:
    """Map each coefficient's name to a key that is equal where the coefficient has the same meaning."""
    by_factor = {
        text: repr((encoder.levels[:1], encoder.knots, encoder.transform))
        for text, encoder in design.encoders.items()
    }
    keys = {INTERCEPT: repr(sorted(by_factor.items()))}
    for encoded, term in zip(design.encoded_terms, design.terms, strict=True):
        # A main effect is measured at the reference levels of the factors that it interacts with.
        related = {
            factor
            for other in design.encoded_terms
            if set(encoded.factors) <= set(other.factors)
            for factor in other.factors
        }
        key = repr([by_factor[factor] for factor in sorted(related)])
        keys |= {design.names[column]: key for column in term.columns}
    return keys
