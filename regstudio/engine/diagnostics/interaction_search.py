"""Searches the residuals of a linear or additive model for strong two-way interactions that it lacks."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.data.formula.syntax import collect_names
from regstudio.data.formula.terms import (
    format_factor_name,
    format_term,
    get_term_columns,
    parse_factors,
    replace_smooth_terms,
)
from regstudio.data.steps import find_source_columns
from regstudio.engine.diagnostics.residuals import compute_residuals, is_generalized
from regstudio.engine.preprocessing.factor_encoder import build_natural_spline_basis
from regstudio.engine.run import Run
from regstudio.solvers.linear.families import LINKS

_SIGNIFICANCE_LEVEL = 0.01
# The least fraction of the residual variance that is explained. A binary target is mostly noise.
_MIN_R2, _MIN_BINARY_R2 = 0.05, 0.02
# A sample of `_MAX_ROWS` detects any interaction that reaches `_MIN_R2`.
_MIN_ROWS, _MAX_ROWS = 20, 4_000
_MAX_COLUMNS, _MAX_CURVED_FACTORS, _MAX_DF = 120, 20, 12
_MIN_ROWS_PER_COLUMN = 3
_MAX_TESTED_PAIRS, _MAX_INTERACTIONS = 8, 3
_RANK_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Interaction:
    # The factors' display names, and the formula term that adds their interaction.
    names: tuple[str, str]
    term: str
    # The fraction of the residual variance that it explains, and its unadjusted p-value.
    r2: float
    p_value: float
    # The number of pairs that were searched.
    pair_count: int


@dataclass(frozen=True, eq=False)
class _Factor:
    text: str
    name: str
    sources: frozenset[str]
    # Its standardized design columns in the sampled rows.
    x: Floats
    is_categorical: bool


def search_interactions(run: Run, task: Task) -> list[Interaction] | None:
    """Return the interactions by forward selection, or None if the run has no pair of factors to test."""
    tags = run.spec.tags
    if not (tags.is_linear or tags.is_additive) or run.inference.degree or run.inference.is_separated:
        return None
    # Two-stage residuals depend on the endogenous predictors, which would mimic an interaction.
    if run.request.instruments:
        return None
    if len(run.pipeline.terms) < 2 or (sample := _sample_working_residuals(run, task)) is None:
        return None
    indices, residuals, scales = sample
    factors, x = _select_factors(run, indices)
    if not (pairs := _list_pairs(run, factors)):
        return None
    curved = [factor for factor in factors if not factor.is_categorical][:_MAX_CURVED_FACTORS]
    has_many_rows = len(x) >= 10 * (x.shape[1] + 3 * len(curved))
    # Between correlated predictors, a product can substitute for a missing curve, so curves are fitted first.
    curves = [column for factor in curved if has_many_rows for column in _build_curve_columns(factor)]
    basis = _orthonormalize(np.column_stack([np.ones(len(x)), x, *curves]) * scales[:, None])
    residuals = residuals - basis @ (basis.T @ residuals)
    min_r2, found = _MIN_BINARY_R2 if run.target_type == "binary" else _MIN_R2, list[Interaction]()
    candidates = _screen_pairs(factors, pairs, residuals * scales)
    while candidates and len(found) < _MAX_INTERACTIONS:
        task.check_cancelled()
        tests = {pair: _test_pair(*pair, basis, residuals, scales, not has_many_rows) for pair in candidates}
        candidates = [
            pair
            for pair, (r2, p_value, _) in tests.items()
            if r2 >= min_r2 and p_value < _SIGNIFICANCE_LEVEL / len(pairs)
        ]
        if candidates:
            candidates.sort(key=lambda pair: tests[pair][0])
            first, second = candidates.pop()
            r2, p_value, added = tests[first, second]
            found.append(
                Interaction((first.name, second.name), f"{first.text}:{second.text}", r2, p_value, len(pairs))
            )
            basis, remainder = np.hstack([basis, added]), residuals - added @ (added.T @ residuals)
            if remainder @ remainder <= _RANK_TOLERANCE * (residuals @ residuals):
                break
            residuals = remainder
    return found


def _sample_working_residuals(run: Run, task: Task) -> tuple[Ints, Floats, Floats] | None:
    """Return indices into the training rows, their Pearson residuals and the roots of their IRLS weights."""
    residuals, row_count = compute_residuals(run, task), len(run.rows.train)
    if residuals.is_negligible:
        return None
    rng = np.random.default_rng(run.request.seed)
    indices = np.sort(rng.choice(row_count, min(row_count, _MAX_ROWS), replace=False))
    values, fitted, link = residuals.values[indices], residuals.fitted[indices], LINKS[run.inference.link]
    with np.errstate(all="ignore"):
        # A Pearson residual is the raw one times sqrt(weight / variance).
        precisions = np.abs(values / (run.training_data.y[indices] - fitted))
        if run.target_type == "binary" and run.inference.link == "logit" and not is_generalized(run):
            values, precisions = np.array([values, precisions]) / np.sqrt(fitted * (1 - fitted))
        scales = precisions * link.derivatives(link.forward(fitted), fitted)[0]
    mask = np.isfinite(values) & np.isfinite(scales) & (scales != 0)
    return (indices[mask], values[mask], scales[mask]) if mask.sum() >= _MIN_ROWS else None


def _select_factors(run: Run, indices: Ints) -> tuple[list[_Factor], Floats]:
    """Return the main effects, strongest first, and the standardized columns of the strongest terms."""
    data = run.training_data
    x = data.x[indices] - (sample_mean := data.x[indices].mean(axis=0))
    sd = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    x /= np.where(sd > _RANK_TOLERANCE * np.abs(sample_mean), sd, np.inf)
    strengths = np.square((data.y[indices] - data.y[indices].mean()) @ x)
    terms = sorted(
        zip(data.terms, run.pipeline.terms, strict=True),
        key=lambda pair: -strengths[list(pair[0].columns)].max(initial=0),
    )
    factors, columns = [], list[int]()
    for term, text in terms:
        if len(columns) + len(term.columns) > _MAX_COLUMNS:
            continue
        columns += term.columns
        nodes = [node for plain in replace_smooth_terms([text]) for node in parse_factors(plain)]
        encoder = run.pipeline.design.encoders.get(text)
        if len(nodes) == 1 and term.columns and not (encoder and encoder.encoded_levels):
            sources = frozenset(find_source_columns(run.request.steps, collect_names(nodes[0])))
            name, values = format_factor_name(nodes[0]), x[:, list(term.columns)]
            factors.append(_Factor(format_term(nodes), name, sources, values, term.is_categorical))
    return factors, x[:, columns]


def _list_pairs(run: Run, factors: list[_Factor]) -> list[tuple[int, int]]:
    """Return the index pairs of the factors that share neither a source column nor a term."""
    term_columns = (get_term_columns([term]) for term in run.pipeline.terms)
    joint_sources = [
        set(find_source_columns(run.request.steps, names)) for names in term_columns if len(names) > 1
    ]
    return [
        (first_index, second_index)
        for second_index, second in enumerate(factors)
        for first_index, first in enumerate(factors[:second_index])
        if first.sources.isdisjoint(second.sources)
        and first.x.shape[1] * second.x.shape[1] <= _MAX_DF
        and not any(first.sources | second.sources <= sources for sources in joint_sources)
    ]


def _screen_pairs(
    factors: list[_Factor], pairs: list[tuple[int, int]], scores: Floats
) -> list[tuple[_Factor, _Factor]]:
    """Return the pairs whose products correlate most with `scores`. Two matrix products cover all."""
    x = np.hstack([factor.x for factor in factors])
    squares = np.square(x)
    statistics = np.square((x.T * scores) @ x) / np.maximum(squares.T @ squares, 1e-300)
    starts = np.cumsum([0, *(factor.x.shape[1] for factor in factors[:-1])])
    totals = np.add.reduceat(np.add.reduceat(statistics, starts, axis=0), starts, axis=1)
    order = np.argsort(-totals[*np.transpose(pairs)], kind="stable")[:_MAX_TESTED_PAIRS]
    # A number comes before a category, as in "the effect of bmi depends on smoker".
    selected = [(factors[pairs[index][0]], factors[pairs[index][1]]) for index in order]
    return [pair[::-1] if pair[0].is_categorical > pair[1].is_categorical else pair for pair in selected]


def _build_curve_columns(factor: _Factor) -> list[Floats]:
    values = factor.x[:, 0]
    if factor.is_categorical or len(knots := np.unique(np.quantile(values, [0.02, 0.35, 0.65, 0.98]))) < 3:
        return []
    return [values**2, *build_natural_spline_basis(values, tuple(knots.tolist()))[1:]]


def _orthonormalize(x: Floats, basis: Floats | None = None) -> Floats:
    """Return an orthonormal basis of the part of the columns of `x` that is outside the span of `basis`."""
    x = x / np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    x = x if basis is None else x - basis @ (basis.T @ x)
    eigenvalues, vectors = np.linalg.eigh(x.T @ x)
    mask = eigenvalues > _RANK_TOLERANCE
    result: Floats = x @ (vectors[:, mask] / np.sqrt(eigenvalues[mask]))
    return result


def _test_pair(
    first: _Factor, second: _Factor, basis: Floats, residuals: Floats, scales: Floats, add_curves: bool
) -> tuple[float, float, Floats]:
    """Return the bias-corrected partial R² of the product, its p-value, and the basis that it adds.

    The p-value is the larger of the F test's and the HC3 Wald test's, so that neither unequal variance nor
    a few rows produce an interaction.
    """
    from scipy import special

    if curves := [
        column for factor in (first, second) if add_curves for column in _build_curve_columns(factor)
    ]:
        curve_basis = _orthonormalize(np.column_stack(curves) * scales[:, None], basis)
        basis, residuals = (
            np.hstack([basis, curve_basis]),
            residuals - curve_basis @ (residuals @ curve_basis),
        )
    products = (first.x[:, :, None] * second.x[:, None, :]).reshape(len(scales), -1)
    added = _orthonormalize(products * scales[:, None], basis)
    df, total = added.shape[1], float(residuals @ residuals)
    if not df or not total or len(scales) < _MIN_ROWS_PER_COLUMN * df + basis.shape[1] + 5:
        return 0.0, 1.0, added
    effects, residual_df = residuals @ added, len(scales) - basis.shape[1] - df
    r2 = min(float(effects @ effects) / total, 1 - 1e-15)
    leverages = np.einsum("ij,ij->i", basis, basis) + np.einsum("ij,ij->i", added, added)
    scores = added * ((residuals - added @ effects) / np.maximum(1 - leverages, 1e-6))[:, None]
    covariance = scores.T @ scores + np.eye(df) * total * 1e-18
    statistic = min(r2 / (1 - r2) * residual_df, float(effects @ np.linalg.solve(covariance, effects)))
    p_value = float(special.fdtrc(df, residual_df, statistic / df))
    return 1 - (1 - r2) * (1 + df / residual_df), 1.0 if math.isnan(p_value) else p_value, added
