"""Ridge, lasso and elastic net for a binary target: penalized logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, override

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.limits import require_memory
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import shrinkage
from regstudio.models.common.inner_cv import make_inner_folds
from regstudio.models.common.linear import build_linear_state
from regstudio.models.common.logistic_variant import (
    CONVERGENCE_WARNING,
    FIT_TOLERANCE,
    PATH_TOLERANCE,
    SEARCH_TOLERANCE,
    add_logistic_variant,
)
from regstudio.models.common.penalties import PenalizedModel, PenaltyKind
from regstudio.models.spec import DataSummary, FittedModel, ModelSpec, ScriptTemplate, TrainingData
from regstudio.solvers.linalg.blocked import compute_gram, compute_squared_norms
from regstudio.solvers.linear.penalized_logistic import (
    DualLogisticSolver,
    LogisticSolution,
    LogisticSolver,
    PrimalLogisticSolver,
    compute_log_losses,
)
from regstudio.solvers.linear.spectral_shrinkage import compute_spectrum
from regstudio.solvers.linear.standardized_problem import StandardizedProblem
from regstudio.solvers.tie_breaking import find_first_minimum

# With fewer rows of the rarer class per column, "auto" uses cross-validation instead of AIC.
_AIC_MIN_EVENTS_PER_COLUMN = 10
# The selection of alpha stops after this many consecutive increases of the AIC.
_MAX_AIC_INCREASES = 6
# Below this `l2`, relative to the kernel's diagonal, the dual form loses too many digits.
_MIN_DUAL_PENALTY = 1e-12


class _PathSolver:
    """Solves one problem for successive penalties, each warm-started from the previous solution."""

    def __init__(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, task: Task
    ) -> None:
        require_memory(2 * problem.x.nbytes, "This fit", "Use fewer columns or levels.")
        self._problem, self._reduced, self._task = problem, reduced, task
        self._has_intercept = params["fit_intercept"]
        self._x = problem.x - reduced.center
        self._x *= reduced.x.any(axis=0) / reduced.scale
        is_wide = len(self._x) < self._x.shape[1]
        self._min_dual_penalty = (
            _MIN_DUAL_PENALTY * compute_squared_norms(self._x).max() if is_wide else np.inf
        )
        self._solvers: dict[bool, LogisticSolver] = {}

    def solve_penalty(self, l1: float, l2: float, tolerance: float) -> LogisticSolution:
        """Return the solution for the scaled columns."""
        x, problem = self._x, self._problem
        is_dual = bool(not l1 and l2 > self._min_dual_penalty)
        if is_dual not in self._solvers:
            arguments = problem.y, problem.row_weights, self._has_intercept, self._task
            self._solvers[is_dual] = (
                DualLogisticSolver(compute_gram(x.T, self._task), *arguments)
                if is_dual
                else PrimalLogisticSolver(x, *arguments)
            )
        solution = self._solvers[is_dual].solve_penalty(l1, l2, tolerance)
        if is_dual:
            return replace(solution, coef=np.append(solution.coef[0], solution.coef[1:] @ x))
        return solution

    def solve_path(self, l1: Floats, l2: Floats, tolerance: float) -> Floats:
        """Return one row of scaled coefficients, with the intercept first, per pair of `l1` and `l2`."""
        path = np.empty((len(l1), 1 + self._x.shape[1]))
        l1_ratios = np.round(l1 / np.maximum(l1 + l2, 1e-300), 6)
        for position, index in enumerate(np.lexsort((-(l1 + l2), -l1_ratios))):
            self._task.report_progress(position / len(l1))
            path[index] = self.solve_penalty(l1[index], l2[index], tolerance).coef
        return path

    def unscale_coefficients(self, scaled: Floats) -> tuple[Floats, Floats]:
        slopes = scaled[..., 1:] / self._reduced.scale
        return scaled[..., 0] - slopes @ self._reduced.center, slopes

    def predict_log_odds(self, path: Floats, x: Floats) -> Floats:
        intercepts, slopes = self.unscale_coefficients(path)
        log_odds: Floats = slopes @ x.T + intercepts[:, None]
        return log_odds


@dataclass(frozen=True)
class PenalizedLogisticModel(PenalizedModel):
    """Lasso and elastic net take glmnet's lambda as `alpha`, and ridge takes LogisticRegression's."""

    response_name: ClassVar[str] = "log odds"
    error_name: ClassVar[shrinkage.ErrorName] = "Log loss"

    @override
    def _rescale_l1_ratio(self, reduced: StandardizedProblem, standardized_ratio: float) -> float:
        return standardized_ratio

    def _split_penalty(
        self, reduced: StandardizedProblem, alphas: Any, l1_ratios: Floats | float
    ) -> tuple[Any, Any]:
        """Return the solver's `l1` and `l2` for a float or an array of `alphas`."""
        alphas = alphas / (reduced.total_weight if self.kind == "Ridge" else 1.0)
        return alphas * l1_ratios, alphas * (1 - l1_ratios)

    @override
    def _compute_plotted_path(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, alphas: Floats, task: Task
    ) -> Floats:
        penalties = self._split_penalty(reduced, alphas, self._resolve_l1_ratio(reduced, params))
        return _PathSolver(problem, reduced, params, task).solve_path(*penalties, PATH_TOLERANCE)[:, 1:]

    @override
    def _compute_cv_errors(
        self, problem: TrainingData, params: Params, alphas: Floats, l1_ratio: float, task: Task
    ) -> Floats | None:
        """Return the cross-validated log loss of each of `alphas`, or None if there are too few rows."""

        def compute_fold_losses(fold: tuple[Ints, Ints], task: Task) -> Floats:
            train, holdout = problem.take_rows(fold[0]), problem.take_rows(fold[1])
            reduced = shrinkage.reduce_problem(train, params, task)
            solver = _PathSolver(train, reduced, params, task)
            path = solver.solve_path(*self._split_penalty(reduced, alphas, l1_ratio), PATH_TOLERANCE)
            return (
                compute_log_losses(holdout.y, solver.predict_log_odds(path, holdout.x)) @ holdout.row_weights
            )

        if not (folds := make_inner_folds(problem)):
            return None
        total_weight = sum(problem.row_weights[holdout].sum() for _, holdout in folds)
        losses: Floats = np.sum(task.map(compute_fold_losses, folds), axis=0) / total_weight
        return losses

    @override
    def _resolve_alpha(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, task: Task
    ) -> float:
        if params["alpha"] != "auto":
            return float(params["alpha"])
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        alphas = self._build_alpha_grid(reduced, l1_ratio)
        class_counts = np.bincount(problem.y[problem.row_weights > 0].astype(int), minlength=2)
        if class_counts.min() >= _AIC_MIN_EVENTS_PER_COLUMN * problem.x.shape[1]:
            errors: Floats | None = self._compute_aic_scores(problem, reduced, params, alphas, task)
        else:
            errors = self._compute_cv_errors(problem, params, alphas, l1_ratio, task)
        return float(alphas[0 if errors is None else find_first_minimum(errors)])

    def _compute_aic_scores(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, alphas: Floats, task: Task
    ) -> Floats:
        """Return AIC / (2 × rows), an estimate of the held-out log loss, for a prefix of `alphas`."""
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        variances = (
            compute_squared_norms(reduced.x.T) if l1_ratio else compute_spectrum(reduced, task).variances
        )
        solver, scores, increase_count = _PathSolver(problem, reduced, params, task), [np.inf], 0
        for index, alpha in enumerate(alphas):
            task.report_progress(index / len(alphas))
            l1, l2 = self._split_penalty(reduced, alpha, l1_ratio)
            solution = solver.solve_penalty(l1, l2, PATH_TOLERANCE)
            curvatures = solution.mean_variance * (variances[solution.coef[1:] != 0] if l1 else variances)
            scores.append(solution.log_loss + np.sum(curvatures / (curvatures + l2)) / reduced.df)
            increase_count = increase_count + 1 if scores[-1] > scores[-2] else 0
            if increase_count == _MAX_AIC_INCREASES:
                break
        return np.array(scores[1:])

    @override
    def _fit_penalized(self, problem: TrainingData, params: Params, task: Task) -> FittedModel:
        reduced = shrinkage.reduce_problem(problem, params, task)
        alpha = self._resolve_alpha(problem, reduced, params, task.create_subtask(0, 0.8))
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        solver = _PathSolver(problem, reduced, params, task.create_subtask(0.8, 1))
        solution = solver.solve_penalty(*self._split_penalty(reduced, alpha, l1_ratio), FIT_TOLERANCE)
        intercept, slopes = solver.unscale_coefficients(solution.coef)
        return FittedModel(
            build_linear_state(float(intercept), slopes),
            {**params, "alpha": alpha, **({"l1_ratio": l1_ratio} if "l1_ratio" in params else {})},
            () if solution.converged else (CONVERGENCE_WARNING,),
            solution.converged,
        )

    @override
    def _predict_candidates(
        self, problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task
    ) -> Floats:
        reduced = shrinkage.reduce_problem(problem, candidates[0], task)
        penalties = self._split_penalty(
            reduced, *self._resolve_candidates(problem, reduced, candidates, task)
        )
        solver = _PathSolver(problem, reduced, candidates[0], task)
        return solver.predict_log_odds(solver.solve_path(*penalties, SEARCH_TOLERANCE), x)

    @override
    def _estimate_cost(self, shape: DataSummary, params: Params) -> float:
        has_few_rows = shape.row_count < 4 * _AIC_MIN_EVENTS_PER_COLUMN * shape.column_count
        solve_count = 1 if params["alpha"] != "auto" else 40 if has_few_rows else 8
        return 4 * solve_count * shrinkage.estimate_reduction_cost(shape)

    @override
    def _build_script(self, problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
        params = fitted.params
        imports, scaling = shrinkage.build_reduction_script(problem, params)
        l1_ratio = params.get("l1_ratio", float(self.kind == "Lasso")) if params["alpha"] else 0.0
        penalty = repr(params["alpha"])
        if self.kind != "Ridge":
            penalty = f"{penalty} * (len(y) if weights is None else weights.sum())"
        solver = "auto" if l1_ratio else "newton-cg"
        return ScriptTemplate(
            (*imports, "from sklearn.linear_model import LogisticRegression"),
            f"{scaling}alpha = {penalty}\n"
            f"model = LogisticRegression(alpha=alpha, l1_ratio={l1_ratio!r}, solver={solver!r}, "
            f"fit_intercept={params['fit_intercept']}, tol=1e-10, max_iter=1_000)\n"
            "model.fit(scale(X), y, sample_weight=weights)\n"
            "return lambda X, offset: model.predict_proba(scale(X))[:, 1]",
        )


def build_penalized_spec(kind: PenaltyKind, *extra_params: Param, **spec_fields: Any) -> ModelSpec:
    """Return the spec of ridge, lasso or elastic net, for continuous and binary targets."""
    return add_logistic_variant(
        PenalizedModel(kind).build_spec(*extra_params, **spec_fields),
        PenalizedLogisticModel(kind).build_spec(*extra_params, **spec_fields),
        f"Logistic {spec_fields['name'].lower()}",
    )
