"""The shared implementation of ridge, lasso and elastic net, which differ in their L1 and L2 mix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Mask
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import shrinkage
from regstudio.models.common.linear import FIT_INTERCEPT, get_point_estimates, predict_linear
from regstudio.models.outputs import Curve, LabeledValue, Output
from regstudio.models.spec import (
    BatchPredictor,
    DataSummary,
    FittedModel,
    Grid,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linear.spectral_shrinkage import compute_ridge_path, fit_ridge_gcv
from regstudio.solvers.linear.standardized_problem import StandardizedProblem
from regstudio.solvers.tie_breaking import find_first_minimum

type PenaltyKind = Literal["Ridge", "Lasso", "ElasticNet"]

_PATH_STEPS = 40
_MAX_PLOTTED_PATHS = 40
_GCV_MIN_ROWS_PER_COLUMN = 2
# Solver tolerance along a path: loose, but sufficient to rank and plot the alphas.
_PATH_TOLERANCE = 1e-5
_CONVERGENCE_WARNING = (
    "The coefficients had not settled when the solver stopped, probably because some columns are nearly "
    "copies of others. A larger penalty will help."
)

_ALPHA = Param(
    "alpha",
    "float",
    "auto",
    "Penalty (alpha)",
    "How strongly coefficients are pulled towards zero; auto estimates the strength that predicts "
    "unseen rows best.",
    choices=("auto",),
    min_value=0,
    slider_range=(1e-4, 1e4),
    log_scale=True,
    simpler_end="high",
)


@dataclass(frozen=True)
class PenalizedModel:
    kind: PenaltyKind
    response_name: ClassVar[str] = "prediction"
    error_name: ClassVar[shrinkage.ErrorName] = "RMSE"

    def build_spec(self, *extra_params: Param, **spec_fields: Any) -> ModelSpec:
        return ModelSpec(
            family="Regularised",
            params=(_ALPHA, *extra_params, FIT_INTERCEPT),
            fit=self._fit_penalized,
            predict=predict_linear,
            estimate_cost=self._estimate_cost,
            build_script=self._build_script,
            tags=Tags(supports_weights=True, is_linear=True),
            get_search_space=self._get_search_space,
            batch_predictor=BatchPredictor(lambda params: params["fit_intercept"], self._predict_candidates),
            compute_outputs=self._compute_outputs,
            compute_coefficients=get_point_estimates,
            **spec_fields,
        )

    def _rescale_l1_ratio(self, reduced: StandardizedProblem, standardized_ratio: float) -> float:
        """Return the l1_ratio equivalent to `standardized_ratio` on a standardised target.

        Only the L1 term depends on the scale of the target.
        """
        scaled = standardized_ratio * (reduced.variance**0.5 or 1.0)
        return float(scaled / (scaled + 1 - standardized_ratio))

    def _resolve_l1_ratio(self, reduced: StandardizedProblem, params: Params) -> float:
        if self.kind != "ElasticNet":
            return float(self.kind == "Lasso")
        if params["l1_ratio"] != "auto":
            return float(params["l1_ratio"])
        return self._rescale_l1_ratio(reduced, 0.5) if params["alpha"] == "auto" else 0.5

    def _compute_path(
        self,
        reduced: StandardizedProblem,
        alphas: Floats,
        l1_ratios: Floats | float,
        task: Task,
        **solver_options: float,
    ) -> tuple[Floats, Mask]:
        """Return the scaled coefficients and a convergence flag for each of `alphas`.

        As in scikit-learn, the loss is the sum of squared errors for ridge, and half their mean otherwise.
        """
        if self.kind == "Ridge":
            path = compute_ridge_path(reduced, alphas / reduced.total_weight, task)
            return path, np.ones(len(alphas), dtype=bool)
        from regstudio.solvers.linear.coordinate_descent import compute_elastic_net_path

        return compute_elastic_net_path(
            reduced, alphas * l1_ratios, alphas * (1 - l1_ratios), task, **solver_options
        )

    def _build_alpha_grid(self, reduced: StandardizedProblem, l1_ratio: float) -> Floats:
        """Return log-spaced alphas, descending from near-total shrinkage to almost none."""
        squared_norms = compute_squared_norms(reduced.x.T)
        max_alpha = 300 * float(squared_norms.max()) or 1.0
        decades = 4 if reduced.df >= _GCV_MIN_ROWS_PER_COLUMN * len(squared_norms) else 2
        decades += (
            np.log10(squared_norms.max() / squared_norms[squared_norms > 0].min()) / 2
            if squared_norms.any()
            else 0
        )
        if l1_ratio < 1:
            max_alpha /= 1 - l1_ratio
        max_gradient = float(np.abs(reduced.y @ reduced.x).max())
        if max_gradient and (l1_ratio == 1 or max_gradient < max_alpha * l1_ratio):
            return np.logspace(0, -decades, _PATH_STEPS) * max_gradient / l1_ratio
        alpha_scale = reduced.total_weight if self.kind == "Ridge" else 1.0
        return np.logspace(0, -max(8, 2 * decades), _PATH_STEPS) * max_alpha * alpha_scale

    def _compute_cv_errors(
        self, problem: TrainingData, params: Params, alphas: Floats, l1_ratio: float, task: Task
    ) -> Floats | None:
        return shrinkage.compute_path_errors(
            problem,
            params,
            lambda reduced, task: self._compute_path(
                reduced, alphas, l1_ratio, task, tolerance=_PATH_TOLERANCE
            )[0],
            task,
        )

    def _resolve_alpha(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, task: Task
    ) -> float:
        if params["alpha"] != "auto":
            return float(params["alpha"])
        if self.kind == "Ridge":
            return fit_ridge_gcv(reduced, task)[0] * reduced.total_weight
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        alphas = self._build_alpha_grid(reduced, l1_ratio)
        if reduced.df >= _GCV_MIN_ROWS_PER_COLUMN * reduced.x.shape[1]:
            path = self._compute_path(reduced, alphas, l1_ratio, task, tolerance=_PATH_TOLERANCE)[0]
            return float(
                alphas[find_first_minimum(_compute_gcv_scores(reduced, path, alphas * (1 - l1_ratio)))]
            )
        errors = self._compute_cv_errors(problem, params, alphas, l1_ratio, task)
        return float(alphas[0 if errors is None else find_first_minimum(errors)])

    def _fit_penalized(self, problem: TrainingData, params: Params, task: Task) -> FittedModel:
        reduced = shrinkage.reduce_problem(problem, params, task)
        if self.kind == "Ridge" and params["alpha"] == "auto":
            penalty, scaled_coef = fit_ridge_gcv(reduced, task)
            return shrinkage.build_linear_fit(
                reduced, scaled_coef, {**params, "alpha": penalty * reduced.total_weight}
            )
        alpha = self._resolve_alpha(problem, reduced, params, task.create_subtask(0, 0.8))
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        path, converged = self._compute_path(
            reduced, np.array([alpha]), l1_ratio, task.create_subtask(0.8, 1)
        )
        resolved = {**params, "alpha": alpha, **({"l1_ratio": l1_ratio} if "l1_ratio" in params else {})}
        return shrinkage.build_linear_fit(
            reduced, path[0], resolved, "" if converged[0] else _CONVERGENCE_WARNING
        )

    def _resolve_candidates(
        self, problem: TrainingData, reduced: StandardizedProblem, candidates: Sequence[Params], task: Task
    ) -> tuple[Floats, Floats]:
        """Return the alpha and the l1_ratio of each of `candidates`."""
        subtask = task.without_progress()
        alphas = np.array([self._resolve_alpha(problem, reduced, params, subtask) for params in candidates])
        l1_ratios = np.array([self._resolve_l1_ratio(reduced, params) for params in candidates])
        return alphas, l1_ratios

    def _solve_candidates(
        self, problem: TrainingData, reduced: StandardizedProblem, candidates: Sequence[Params], task: Task
    ) -> Floats:
        return self._compute_path(
            reduced, *self._resolve_candidates(problem, reduced, candidates, task), task
        )[0]

    def _predict_candidates(
        self, problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task
    ) -> Floats:
        return shrinkage.make_path_predictor(self._solve_candidates).predict(problem, candidates, x, task)

    def _get_search_space(self, problem: TrainingData, params: Params) -> Grid:
        reduced = shrinkage.reduce_problem(problem, params, Task(jobs=1))
        alphas = self._build_alpha_grid(reduced, self._resolve_l1_ratio(reduced, params))
        grid = {"alpha": [float(f"{alpha:.3g}") for alpha in alphas[::-1]]}
        if self.kind == "ElasticNet":
            grid["l1_ratio"] = [
                self._rescale_l1_ratio(reduced, standardized_ratio) for standardized_ratio in (0.1, 0.5, 0.9)
            ]
        return grid

    def _compute_plotted_path(
        self, problem: TrainingData, reduced: StandardizedProblem, params: Params, alphas: Floats, task: Task
    ) -> Floats:
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        return self._compute_path(reduced, alphas, l1_ratio, task, tolerance=_PATH_TOLERANCE)[0]

    def _compute_outputs(self, problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
        params, fitted_alpha = fitted.params, fitted.params["alpha"]
        reduced = shrinkage.reduce_problem(problem, params, task)
        l1_ratio = self._resolve_l1_ratio(reduced, params)
        alphas = np.union1d(self._build_alpha_grid(reduced, l1_ratio), [fitted_alpha] if fitted_alpha else [])
        path = self._compute_plotted_path(problem, reduced, params, alphas, task.create_subtask(0, 0.2))
        path *= np.sqrt(compute_squared_norms(reduced.x.T))
        top_columns = np.argsort(-np.abs(path).sum(axis=0), kind="stable")[:_MAX_PLOTTED_PATHS]
        caption = (
            f"The change in the {self.response_name} per standard deviation of each term, "
            "as the penalty grows."
        )
        if len(top_columns) < len(problem.names):
            caption += f" The {len(top_columns)} largest of {len(problem.names):,} terms are shown."
        series = {problem.names[column]: path[:, column] for column in top_columns}
        errors = self._compute_cv_errors(problem, params, alphas, l1_ratio, task.create_subtask(0.2, 1))
        outputs: list[Output] = [
            Curve(
                "Coefficient path",
                _ALPHA.label,
                "Standardised coefficient",
                alphas,
                series,
                caption,
                log_x=True,
                selected_x=fitted_alpha or None,
            ),
            *shrinkage.build_error_curve(
                "Error against penalty", _ALPHA.label, alphas, errors, fitted_alpha, True, self.error_name
            ),
        ]
        if l1_ratio:
            dropped = [
                name for name, value in zip(problem.names, fitted.state["coef"], strict=True) if not value
            ]
            help_text = "Terms whose coefficients the penalty set to exactly zero."
            outputs.append(
                LabeledValue("Terms dropped", formatting.format_list(dropped, 12) or "none", help_text)
            )
        return outputs

    def _estimate_cost(self, shape: DataSummary, params: Params) -> float:
        has_few_rows = shape.row_count <= _GCV_MIN_ROWS_PER_COLUMN * shape.column_count
        needs_cv = params["alpha"] == "auto" and self.kind != "Ridge" and has_few_rows
        return shrinkage.estimate_reduction_cost(shape) * (40 if needs_cv else 1)

    def _build_script(self, problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
        params = fitted.params
        imports, scaling = shrinkage.build_reduction_script(problem, params)
        kind, alpha = self.kind, repr(params["alpha"])
        if kind != "Ridge" and not params["alpha"] * params.get("l1_ratio", 1):
            kind, alpha = "Ridge", f"{alpha} * (len(y) if weights is None else weights.sum())"
        arguments = f"alpha={alpha}, fit_intercept={params['fit_intercept']}"
        if kind == "ElasticNet":
            arguments += f", l1_ratio={params['l1_ratio']!r}"
        arguments += ', solver="svd"' if kind == "Ridge" else ", tol=1e-12, max_iter=100_000"
        return ScriptTemplate(
            (*imports, f"from sklearn.linear_model import {kind}"),
            f"{scaling}model = {kind}({arguments})\n"
            "model.fit(scale(X), y, sample_weight=weights)\n"
            "return lambda X, offset: model.predict(scale(X))",
        )


def _compute_gcv_scores(reduced: StandardizedProblem, path: Floats, l2: Floats) -> Floats:
    """Return the generalized cross-validation (GCV) score of each row of `path`.

    Each nonzero coefficient counts as one degree of freedom, reduced by its L2 shrinkage. Unlike k-fold
    cross-validation, GCV needs no refits and is not dominated by one extreme row.
    """
    squared_norms = compute_squared_norms(reduced.x.T)
    effective_df = ((path != 0) * squared_norms / np.maximum(squared_norms + l2[:, None], 1e-300)).sum(axis=1)
    min_error = max(0.0, reduced.variance - float(reduced.y @ reduced.y))
    errors = min_error + compute_squared_norms(reduced.y - path @ reduced.x.T)
    scores: Floats = errors / (reduced.df - effective_df) ** 2
    return scores
