"""Generalized variance inflation factors (VIF) of a run's terms."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.inference.linearization import linearize_run
from regstudio.engine.run import Run, cache_per_run
from regstudio.solvers.linalg.blocked import compute_r_factor, invert_upper
from regstudio.solvers.linear.least_squares import compute_qr_factor

HIGH_VIF = 10


@dataclass(frozen=True)
class VarianceInflation:
    """Fox and Monette's generalised VIF, which for a term of one column is the usual one."""

    term: str
    gvif: float
    df: int
    # Whether the term shares a predictor with another term, as powers and interactions do. Such terms
    # overlap by construction, and their VIF changes with the predictor's origin.
    is_structural: bool = False

    @property
    def adjusted(self) -> float:
        """The factor by which intervals widen, comparable between terms of different sizes."""
        return float(self.gvif ** (1 / (2 * self.df)))

    @property
    def is_collinear(self) -> bool:
        """Whether other predictors nearly determine the term."""
        return not self.is_structural and self.adjusted**2 >= HIGH_VIF


@cache_per_run
def compute_vif(run: Run, task: Task) -> tuple[VarianceInflation, ...] | None:
    """Return each term's VIF without aliased columns, or None if there are fewer than two terms."""
    data = run.training_data
    if linearized := linearize_run(run, task):
        factor, terms = linearized.estimate.factor, linearized.terms
    elif run.spec.tags.is_linear and not run.spec.linearize and len(data.y) > len(data.names) + 1:
        factor, terms = (
            compute_qr_factor(data.x, data.y, data.weights, task).solve_coefficients(task).factor,
            data.terms,
        )
    else:
        return None
    slope_mask = factor.retained[1:]
    inverse = factor.root[1:][slope_mask][:, int(factor.retained[0]) :]
    upper, positions = invert_upper(inverse, task), np.cumsum(slope_mask) - 1
    structural_terms = _find_structural_terms(run)
    vifs = []
    for term in terms:
        task.check_cancelled()
        if indices := [positions[column] for column in term.columns if slope_mask[column]]:
            log_gvif = _compute_log_gram_determinant(inverse[indices].T, task)
            log_gvif += _compute_log_gram_determinant(upper[:, indices], task)
            gvif = float(np.exp(min(log_gvif, 700)))
            vifs.append(VarianceInflation(term.name, gvif, len(indices), term.name in structural_terms))
    return tuple(vifs) if len(vifs) > 1 else None


def _find_structural_terms(run: Run) -> set[str]:
    """Return the names of the terms that share a predictor with another term."""
    pairs = zip(run.pipeline.design.terms, run.pipeline.terms, strict=True)
    columns_by_term = {term.name: get_term_columns([text]) for term, text in pairs if not term.is_absorbed}
    use_counts = Counter(name for names in columns_by_term.values() for name in names)
    return {term for term, names in columns_by_term.items() if any(use_counts[name] > 1 for name in names)}


def _compute_log_gram_determinant(columns: Floats, task: Task) -> float:
    """Return log det(columns.T @ columns)."""
    return 2 * float(np.log(np.abs(compute_r_factor(columns, task).diagonal())).sum())
