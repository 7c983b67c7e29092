"""Chooses the smooths of an additive model, builds their bases, and stores them as plain arrays."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.models.spec import TrainingData
from regstudio.models.term import SmoothTerm, Term
from regstudio.solvers.additive.design import AdditiveDesign, Smooth
from regstudio.solvers.additive.splines import SplineBasis, build_cyclic_basis, build_thin_plate_basis

MIN_DISTINCT_VALUES = 10
MAX_AUTOMATIC_SMOOTHS = 60
# A table with few rows gets fewer automatic smooths, but the limit is never below `_MIN_SMOOTH_LIMIT`.
_ROWS_PER_SMOOTH, _MIN_SMOOTH_LIMIT = 15, 15
# Automatic smooths get smaller bases, down to `_MIN_AUTOMATIC_SIZE`, to stay within this many columns.
_AUTOMATIC_COLUMN_BUDGET = 240
_MIN_AUTOMATIC_SIZE = 5
_MAX_SMOOTH_COLUMNS = 2_000
# Knots and centering use a sample of this size.
_MAX_SAMPLE_ROWS = 10_000
_SCREENING_BIN_COUNT = 8


def can_smooth_automatically(values: Floats) -> bool:
    parts = (values[: 10 * MIN_DISTINCT_VALUES], values)
    return any(len(np.unique(part[~np.isnan(part)])) >= MIN_DISTINCT_VALUES for part in parts)


def get_default_basis_size(row_count: int, smooth_count: int = 1) -> int:
    """Return mgcv's 10 for up to 1,000 rows, rising to 20, since more rows resolve finer detail."""
    size = min(max(round(10 * (row_count / 1_000) ** 0.25), 10), 20)
    budget = min(_AUTOMATIC_COLUMN_BUDGET, row_count) // max(smooth_count, 1) + 1
    return max(min(size, budget), _MIN_AUTOMATIC_SIZE)


def build_additive_design(
    problem: TrainingData, basis_size: int | None, task: Task
) -> tuple[AdditiveDesign, int, tuple[str, ...]]:
    """Return the design, the resolved `basis_size` (for smooths without `k`), and warnings."""
    x = problem.x
    warnings: tuple[str, ...] = ()
    used = np.arange(len(x)) if problem.weights is None else np.flatnonzero(problem.weights)
    sample = used
    if len(used) > _MAX_SAMPLE_ROWS:
        sample = np.sort(np.random.default_rng(0).choice(used, _MAX_SAMPLE_ROWS, replace=False))
    specs = [term.smooth for term in problem.terms if term.smooth]
    default_size = get_default_basis_size(max(len(used), 10))
    if not specs:
        terms = [term for term in problem.terms if _is_plain_number(term, problem)]
        terms = [term for term in terms if can_smooth_automatically(x[sample, term.columns[0]])]
        max_count = min(MAX_AUTOMATIC_SMOOTHS, max(_MIN_SMOOTH_LIMIT, len(used) // _ROWS_PER_SMOOTH))
        if len(terms) > max_count:
            warnings = (
                f"Of {len(terms):,} numeric predictors, the {max_count} with the most curvature "
                "are smoothed and the others are linear. The smooths' p-values ignore that selection.",
            )
            terms = _select_curved_terms(problem.take_rows(sample), terms, max_count, task)
        specs = [SmoothTerm(f"s({term.name})", term.columns[:1]) for term in terms]
        default_size = get_default_basis_size(len(used), len(specs))
    smooths = []
    for spec in specs:
        task.check_cancelled()
        values = [x[used, column] for column in spec.columns]
        # The extremes make the knots span every row.
        rows = np.append(sample, used[[find(part) for part in values for find in (np.argmin, np.argmax)]])
        variables = [x[rows, column] for column in spec.columns]
        bases = _build_bases(spec, variables, basis_size or default_size)
        smooths.append(
            _build_smooth(spec, bases, [part[: len(sample)] for part in variables], specs, problem)
        )
    smoothed = {column for spec in specs for column in (*spec.columns, *spec.by_columns)}
    # A variable that is in several terms repeats its indicator of missing values.
    indicators: dict[str, int] = {}
    for term in problem.terms:
        for column in term.columns if term.smooth else ():
            if column not in smoothed and indicators.setdefault(problem.names[column], column) != column:
                smoothed.add(column)
    linear_columns = np.array([column for column in range(x.shape[1]) if column not in smoothed], int)
    linear_sample = x[np.ix_(sample, linear_columns)]
    centers, scales = np.median(linear_sample, axis=0), np.ptp(linear_sample, axis=0)
    design = AdditiveDesign(linear_columns, centers, np.where(scales > 0, scales, 1.0), tuple(smooths))
    hint = "Use a lower k, or fewer levels in by."
    limits.require_within_limit(
        design.column_count - design.linear_count, _MAX_SMOOTH_COLUMNS, "coefficients in smooths", hint
    )
    limits.require_memory(80 * design.column_count**2, "This additive model", "Use fewer predictors.")
    return design, basis_size or default_size, warnings


def _is_plain_number(term: Term, problem: TrainingData) -> bool:
    """Whether the first column of `term` is its variable, as opposed to a dummy, a product or a spline."""
    return len(term.factors) == 1 and not term.is_categorical and problem.names[term.columns[0]] == term.name


def _select_curved_terms(sample: TrainingData, terms: list[Term], count: int, task: Task) -> list[Term]:
    """Return the `count` terms in which a step function adds most to a line, in their original order."""
    scores, y = [], sample.y - sample.y.mean()
    bins = np.arange(len(y)) * _SCREENING_BIN_COUNT // len(y)
    for term in terms:
        task.check_cancelled()
        values = sample.x[:, term.columns[0]] - sample.x[:, term.columns[0]].mean()
        residuals = y - values * (values @ y / (values @ values))
        scores.append(np.square(np.bincount(bins, residuals[np.argsort(values, kind="stable")])).sum())
    return [terms[index] for index in np.sort(np.argsort(scores, kind="stable")[-count:])]


def _build_bases(spec: SmoothTerm, variables: list[Floats], default_size: int) -> tuple[SplineBasis, ...]:
    size = spec.basis_size or default_size
    if len(variables) == 2:
        size = max(3, math.ceil(math.sqrt(spec.basis_size or 3.5 * default_size)))
    bases = []
    for index, values in enumerate(variables):
        is_cyclic = spec.is_cyclic and index == 0
        phases = (
            np.round((values - values.min()) / spec.period, 4) % 1 if is_cyclic and spec.period else values
        )
        if (count := len(np.unique(phases))) < (required_count := 4 if is_cyclic else 3):
            raise InputError(
                f"{spec.name} needs at least {required_count} distinct values"
                f"{' within its period' * is_cyclic}, but has {count}. Use the column without s().",
                code="constant_column",
            )
        bases.append(
            build_cyclic_basis(values, max(size, 4), spec.period)
            if is_cyclic
            else build_thin_plate_basis(values, size)
        )
    return tuple(bases)


def _build_smooth(
    spec: SmoothTerm,
    bases: tuple[SplineBasis, ...],
    variables: list[Floats],
    all_specs: list[SmoothTerm],
    problem: TrainingData,
) -> Smooth:
    # Per basis, the index of its function in each product. Index 0 is the constant.
    indices = np.indices([len(basis.penalties) for basis in bases]).reshape(len(bases), -1)
    penalties = np.array([basis.penalties[index] for basis, index in zip(bases, indices, strict=True)])
    smooth = Smooth(spec.columns, bases, np.eye(indices.shape[1]), penalties, spec.by_columns)
    is_kept = indices.any(axis=0) | spec.has_numeric_by
    if len(bases) == 2:
        # A variable that has its own smooth contributes only its interaction here.
        own_smooths = {
            problem.names[other.columns[0]]
            for other in all_specs
            if len(other.columns) == 1 and not other.by_columns
        }
        for column, other_index in zip(spec.columns, indices[::-1], strict=True):
            if problem.names[column] in own_smooths and not spec.by_columns:
                is_kept &= other_index > 0
    transform = smooth.transform[:, is_kept]
    if not spec.has_numeric_by:
        transform[0] -= smooth.evaluate_curve(variables)[:, is_kept].mean(axis=0)
    penalties = penalties[:, is_kept]
    return replace(smooth, transform=transform, penalties=penalties[penalties.any(axis=1)])


def serialize_design(design: AdditiveDesign) -> dict[str, Array]:
    state: dict[str, Array] = {
        "linear_columns": design.linear_columns,
        "centers": design.centers,
        "scales": design.scales,
        "smooth_count": np.array(len(design.smooths)),
    }
    for index, smooth in enumerate(design.smooths):
        arrays: dict[str, Array] = {
            "columns": np.array(smooth.columns),
            "by_columns": np.array(smooth.by_columns, int),
            "transform": smooth.transform,
            "penalties": smooth.penalties,
        }
        for axis, basis in enumerate(smooth.bases):
            arrays |= {
                f"domain{axis}": np.array([basis.origin, basis.span, basis.is_cyclic]),
                f"knots{axis}": basis.knots,
                f"polynomials{axis}": basis.polynomials,
                f"penalties{axis}": basis.penalties,
            }
        state |= {f"smooth{index}_{name}": values for name, values in arrays.items()}
    return state


def deserialize_design(state: Mapping[str, Array]) -> AdditiveDesign:
    def read_basis(prefix: str, axis: int) -> SplineBasis:
        origin, span, is_cyclic = state[f"{prefix}domain{axis}"].tolist()
        arrays = (state[f"{prefix}{name}{axis}"] for name in ("knots", "polynomials", "penalties"))
        return SplineBasis(origin, span, bool(is_cyclic), *arrays)

    def read_smooth(prefix: str) -> Smooth:
        columns, by_columns = (tuple(state[prefix + name].tolist()) for name in ("columns", "by_columns"))
        bases = tuple(read_basis(prefix, axis) for axis in range(len(columns)))
        return Smooth(columns, bases, state[f"{prefix}transform"], state[f"{prefix}penalties"], by_columns)

    smooths = tuple(read_smooth(f"smooth{index}_") for index in range(int(state["smooth_count"])))
    return AdditiveDesign(state["linear_columns"], state["centers"], state["scales"], smooths)
