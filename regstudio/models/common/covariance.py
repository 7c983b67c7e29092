"""Classical and sandwich covariance estimators for models that reduce to weighted least squares."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate, apply_weights, count_used_rows
from regstudio.models.spec import TrainingData
from regstudio.solvers.linalg.row_blocks import Matrix
from regstudio.solvers.linear import sandwich

# At this leverage a row's residual is zero regardless of its target.
FULL_LEVERAGE = 1 - 1e-10
_MIN_RELIABLE_CLUSTERS = 20

COVARIANCE_PARAMS = (
    Param(
        "covariance",
        "choice",
        "classical",
        "Standard errors",
        "Use hc3 or hc1 if errors differ in size, hac if they follow each other in time, and cluster if rows "
        "of one group are alike; the estimates stay the same.",
        choices=("classical", "hc1", "hc3", "hac", "cluster"),
    ),
    Param(
        "lags",
        "int",
        "auto",
        "Lags",
        "How many rows apart in time errors may still be related.",
        choices=("auto",),
        min_value=0,
        slider_range=(0, 50),
        is_advanced=True,
        depends_on={"covariance": ("hac",)},
    ),
)


@dataclass(frozen=True, eq=False)
class AbsorbedParameters:
    """The fixed effects that were removed from a regression's columns."""

    # How many count toward the small-sample correction.
    count: int
    # Their leverage in each row, which only HC3 reads.
    leverage: Floats | float = 0.0


def resolve_covariance_params(problem: TrainingData, params: Params) -> Params:
    """Return `params` with `lags` and the cluster role resolved. Raise InputError if clusters are missing."""
    if problem.clusters is not None:
        return {**params, "covariance": "cluster"}
    if params["covariance"] == "cluster" and problem.groups is None:
        raise InputError(
            "Clustered standard errors need a cluster or group column. Choose one, or another covariance.",
            code="invalid_option",
        )
    if params["covariance"] != "hac":
        return params
    row_count = len(problem.y)
    lags = int(4 * (row_count / 100) ** (2 / 9)) if params["lags"] == "auto" else params["lags"]
    return {**params, "lags": min(lags, row_count - 1)}


def with_covariance(
    classical: Estimate,
    x: Matrix,
    residuals: Floats,
    weights: Floats | None,
    problem: TrainingData,
    params: Params,
    task: Task,
    absorbed: AbsorbedParameters | None = None,
) -> Estimate:
    """Return `classical` with the covariance that `params` selects.

    For a GLM, `residuals` and `weights` are the working residuals and weights.
    """
    covariance_type, factor, df = params["covariance"], classical.factor, classical.df
    if covariance_type == "classical" or not classical.has_covariance:
        return classical
    row_count = count_used_rows(problem.y, problem.weights)
    absorbed = absorbed or AbsorbedParameters(0)
    if (residual_df := row_count - factor.rank - absorbed.count) <= 0:
        return replace(classical, cov_factor=np.array(math.nan))
    scores = apply_weights(residuals, weights)
    if covariance_type == "hc1":
        meat = sandwich.compute_hc_meat(x, factor, scores, task) * row_count / residual_df
    elif covariance_type == "hc3":
        leverage = factor.compute_leverage(x, weights, task) + absorbed.leverage
        # HC3 is 0 / 0 at leverage 1, so those rows use the classical residual standard deviation.
        fallback_scores = classical.cov_factor * (1.0 if weights is None else np.sqrt(weights))
        scores = np.where(
            leverage < FULL_LEVERAGE, scores / np.maximum(1 - leverage, 1e-300), fallback_scores
        )
        meat = sandwich.compute_hc_meat(x, factor, scores, task)
    elif covariance_type == "hac":
        order = slice(None) if problem.times is None else np.argsort(problem.times, kind="stable")
        meat = sandwich.compute_hac_meat(x, factor, scores, order, params["lags"], task)
    else:
        cluster_count = min(_count_clusters(codes, problem) for codes in problem.cluster_codes)
        if cluster_count < 2:
            return replace(classical, cov_factor=np.array(math.nan))
        meat = sandwich.compute_cluster_meat(x, factor, scores, problem.cluster_codes, task)
        meat *= cluster_count / (cluster_count - 1) * (row_count - 1) / residual_df
        df = cluster_count - 1
    return replace(classical, cov_factor=sandwich.compute_matrix_root(meat, task), df=df)


def _count_clusters(codes: Ints, problem: TrainingData) -> int:
    return int(np.count_nonzero(np.bincount(codes, problem.weights)))


def get_covariance_warnings(estimate: Estimate, params: Params, problem: TrainingData) -> tuple[str, ...]:
    if params["covariance"] != "cluster":
        return ()
    if not estimate.has_covariance:
        return ("Clustered standard errors need at least two groups, and more rows than coefficients.",)
    warnings = [
        f"With only {count} groups{name and f" in '{name}'"}, clustered standard errors tend to be too small."
        for name, codes in zip(problem.cluster_names or ("",), problem.cluster_codes, strict=True)
        if (count := _count_clusters(codes, problem)) < _MIN_RELIABLE_CLUSTERS
    ]
    if len(problem.cluster_names) > 1 and not estimate.cov_factor.any(axis=0).all():
        warnings.append(
            "The two-way clustered covariance was not positive definite, so its negative part was set to 0. "
            "Some standard errors can be far too small. Cluster by one column."
        )
    return tuple(warnings)
