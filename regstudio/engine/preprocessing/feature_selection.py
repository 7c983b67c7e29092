"""Term selection by F test or by stepwise AIC or BIC, based on least squares."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.request import Selection
from regstudio.models.inference import Inference
from regstudio.models.spec import ModelSpec, TrainingData

_ALIASING_TOLERANCE = 1e-9
_BLOCK_CELLS = 50_000


def as_least_squares(
    data: TrainingData, spec: ModelSpec, params: Params, method: Selection, task: Task
) -> TrainingData:
    """Return `data` with the working response and weights if the model has a link or an offset.

    Stepwise selection takes them from the full model if it converges without separation. Otherwise they
    come from the intercept-only model.
    """
    has_offset = data.offset is not None and spec.tags.supports_offset
    if spec.linearize is None or not (has_offset or spec.tags.is_generalized):
        return data
    row_count, column_count = data.x.shape
    null_data = replace(data, x=np.zeros((row_count, 1)), names=data.names[:1], terms=())
    for basis in (data, null_data) if method != "best_k" and column_count <= row_count / 2 else (null_data,):
        with suppress(InputError):
            fitted = spec.fit(basis, {**params, "fit_intercept": True}, task)
            linearized = spec.linearize(basis, fitted, task)
            if linearized and fitted.converged and not Inference(fitted).is_separated:
                working_target = basis.x @ Inference(fitted).slopes + linearized.residuals
                return replace(data, y=working_target, weights=linearized.weights, offset=None)
    return data


def select_terms(data: TrainingData, method: Selection, best_k: int, task: Task) -> list[int]:
    """Return the ascending indices into `data.terms` of the selected terms, at least one if it has any."""
    if method == "best_k" and best_k < 1:
        raise InputError(
            f"The number of predictors to keep must be at least 1, not {best_k}.", code="invalid_option"
        )
    if not data.terms:
        return []
    limits.require_memory(8 * data.x.size, "Selecting predictors", "Use fewer predictors.")
    x, y = _normalize_columns(data.x, data), _normalize_columns(data.y[:, None], data)[:, 0]
    if method != "best_k" and (
        selected := _select_stepwise(data, x, y, 2.0 if method == "aic" else math.log(len(y)), task)
    ):
        return selected
    ranked = np.argsort(_compute_log_p_values(data, x, y), kind="stable")
    return sorted(ranked[: best_k if method == "best_k" else 1].tolist())


def _normalize_columns(values: Floats, data: TrainingData) -> Floats:
    centered: Floats = values - np.average(values, axis=0, weights=data.weights)
    centered[:, np.ptp(values, axis=0) == 0] = 0
    if data.weights is not None:
        centered *= np.sqrt(data.weights)[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", centered, centered))
    centered /= np.where(norms > 0, norms, 1)
    return centered


def _compute_explained_squares(gram: Floats, moment: Floats) -> tuple[float, int]:
    """Return the reduction in the residual sum of squares from a block of columns, and the block's rank."""
    if len(moment) == 1:
        return (float(moment[0] ** 2 / gram[0, 0]), 1) if gram[0, 0] > _ALIASING_TOLERANCE else (0.0, 0)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > _ALIASING_TOLERANCE
    explained = np.sum((moment @ eigenvectors[:, is_nonzero]) ** 2 / eigenvalues[is_nonzero])
    return float(explained), int(is_nonzero.sum())


def _compute_log_p_values(data: TrainingData, x: Floats, y: Floats) -> Floats:
    """Return the log p-value of each term's marginal F test, which accounts for its degrees of freedom."""
    from scipy import special

    blocks = (x[:, term.columns[0] : term.columns[-1] + 1] for term in data.terms)
    explained, ranks = np.array(
        [_compute_explained_squares(block.T @ block, block.T @ y) for block in blocks]
    ).T
    unexplained, df = np.clip(1 - explained, 1e-300, 1), np.maximum(len(y) - 1 - ranks, 1)
    p_values = np.where(ranks > 0, special.betainc(df / 2, np.maximum(ranks, 1) / 2, unexplained), 1)
    # Where the p-value underflows, its leading term keeps the order.
    underflowed = math.log(1e-300) + df / 2 * np.log(unexplained)
    log_p_values: Floats = np.where(p_values > 1e-300, np.log(np.maximum(p_values, 1e-300)), underflowed)
    return log_p_values


def _select_stepwise(data: TrainingData, x: Floats, y: Floats, penalty: float, task: Task) -> list[int]:
    """Add or drop one term at a time while the criterion falls, as R's step() does.

    Start from the full model, or from the empty model if there are more columns than half the rows.
    """
    row_count, column_count = x.shape
    limits.require_memory(24 * column_count**2, "Stepwise selection", "Keep the best k by F score instead.")
    moment = x.T @ y
    swept = np.block([[x.T @ x, moment[:, None]], [moment, np.ones(1)]])
    factors = [frozenset(term.factors) for term in data.terms]
    interactions = [index for index, term_factors in enumerate(factors) if len(term_factors) > 1]
    subterms = {
        outer: {inner for inner, term_factors in enumerate(factors) if term_factors < factors[outer]}
        for outer in interactions
    }
    active: dict[int, list[int]] = {}

    def sweep_column(column: int) -> None:
        pivot, row = swept[column, column], swept[column].copy()
        scaled, step = row / pivot, 1 + _BLOCK_CELLS // len(row)
        for start in range(0, len(row), step):
            swept[start : start + step] -= np.outer(row[start : start + step], scaled)
        swept[column] = swept[:, column] = row / abs(pivot)
        swept[column, column] = -1 / pivot

    def toggle_term(index: int) -> None:
        # The number of remaining steps is unknown, so this only signals activity and checks cancellation.
        task.report_progress(0.0)
        if index in active:
            for column in active.pop(index):
                sweep_column(column)
            return
        active[index] = []
        for column in data.terms[index].columns:
            if swept[column, column] > _ALIASING_TOLERANCE:
                sweep_column(column)
                active[index].append(column)

    def compute_criterion_change(index: int) -> float:
        residual, is_dropping = max(float(swept[-1, -1]), 1e-14), index in active
        columns = active[index] if is_dropping else list(data.terms[index].columns)
        if not columns:
            return -math.inf
        sign = -1 if is_dropping else 1
        block = slice(columns[0], columns[0] + 1) if len(columns) == 1 else columns
        gain, rank = _compute_explained_squares(sign * swept[block][:, block], swept[-1, block])
        return float(
            row_count * math.log(max(residual - sign * gain, 1e-14) / residual) + sign * penalty * rank
        )

    for index in range(len(factors) if column_count <= row_count / 2 else 0):
        toggle_term(index)
    while True:
        required = set().union(*(subterms[outer] for outer in interactions if outer in active))
        can_add = sum(map(len, active.values())) < row_count / 2
        moves = [
            index
            for index in range(len(factors))
            if (
                index not in required
                if index in active
                else can_add and subterms.get(index, set()) <= active.keys()
            )
        ]
        best, index = min(((compute_criterion_change(index), index) for index in moves), default=(0.0, 0))
        if best > -1e-7:
            return sorted(active)
        toggle_term(index)
