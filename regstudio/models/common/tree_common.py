"""Parameters, tree construction and prediction shared by the tree-based models."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.smoothing import make_smoothing_param, resolve_smoothing
from regstudio.models.outputs import Importance
from regstudio.models.spec import (
    POSITIVE_CLASS,
    BatchPredictor,
    DataSummary,
    FittedModel,
    ModelInput,
    ScriptTemplate,
    TrainingData,
)

if TYPE_CHECKING:
    from regstudio.solvers.tree.builder import TreeBuilder, TreeLimits

_NO_LIMIT = 2**31 - 1
_SMOOTHING_SCRIPT = """\
# Smooth each node toward the target's mean.
smoothing, mean = {smoothing!r}, np.average({mean_of}, axis=0, weights=weights)
for tree in {trees}:
    values, sizes = tree.tree_.value, tree.tree_.n_node_samples[:, None, None]
    values[:] = (sizes * values + smoothing * mean) / (sizes + smoothing)
"""

MAX_DEPTH = Param(
    "max_depth",
    "int",
    None,
    "Depth",
    "The most questions asked on the way to a prediction; deeper trees follow the data, and its noise, "
    "more closely.",
    choices=("none",),
    min_value=1,
    max_value=_NO_LIMIT,
    slider_range=(1, 30),
    simpler_end="low",
)
MIN_SAMPLES_LEAF = Param(
    "min_samples_leaf",
    "int",
    "auto",
    "Rows per leaf",
    "The fewest rows that a prediction may rest on; more rows give smoother predictions.",
    choices=("auto",),
    min_value=1,
    max_value=_NO_LIMIT,
    slider_range=(1, 200),
    log_scale=True,
    simpler_end="high",
)
MAX_FEATURES = Param(
    "max_features",
    "number",
    "all",
    "Columns per split",
    "How many columns, drawn at random, each split may choose from: a count, a fraction such as 0.5, "
    "sqrt, log2 or all.",
    choices=("all", "sqrt", "log2", "none"),
    min_value=0,
    exclusive="low",
)
GROWTH_PARAMS = (
    replace(
        MIN_SAMPLES_LEAF,
        help="The fewest rows that a prediction may rest on; auto is 1, or for a yes/no target enough "
        "rows to estimate a probability.",
    ),
    MAX_FEATURES,
    Param(
        "min_samples_split",
        "int",
        2,
        "Rows to split",
        "A group with fewer rows than this is not divided further.",
        min_value=2,
        max_value=_NO_LIMIT,
        slider_range=(2, 400),
        log_scale=True,
        is_advanced=True,
        simpler_end="high",
    ),
    Param(
        "min_impurity_decrease",
        "float",
        0.0,
        "Least gain per split",
        "A split is made only if it lowers the mean squared error, or the Gini impurity of a yes/no target, "
        "over all rows by at least this much.",
        min_value=0,
        is_advanced=True,
        simpler_end="high",
    ),
    make_smoothing_param("min_samples_leaf"),
)


def resolve_max_features(max_features: object, column_count: int) -> int:
    if isinstance(max_features, int | float):
        feature_count = (
            max_features * column_count
            if isinstance(max_features, float) and max_features <= 1
            else max_features
        )
    else:
        feature_count = {"sqrt": math.sqrt(column_count), "log2": math.log2(column_count)}.get(
            str(max_features), column_count
        )
    return max(1, min(column_count, int(feature_count)))


def resolve_max_depth(row_count: int, params: Params) -> int | None:
    depth: int | None = params["max_depth"]
    return max(1, round(0.62 * math.log2(max(row_count, 1)))) if params["max_depth"] == "auto" else depth


def resolve_growth_params(problem: TrainingData, params: Params) -> dict[str, Any]:
    """Return `params` with "auto" resolved for `max_depth`, `min_samples_leaf` and `smoothing`."""
    row_count, leaf_size = len(problem.y), params["min_samples_leaf"]
    if leaf_size == "auto":
        # Averaging over trees reduces the variance, so a forest needs fewer rows per leaf than one tree.
        exponent = 1 / 3 if "n_estimators" in params else 1 / 2
        leaf_size = round(row_count**exponent) if problem.target_type == "binary" else 1
    return {
        **params,
        "max_depth": resolve_max_depth(row_count, params),
        "min_samples_leaf": leaf_size,
        "smoothing": resolve_smoothing(problem, params, "min_samples_leaf"),
    }


def build_limits(problem: TrainingData, params: Params) -> TreeLimits:
    from regstudio.solvers.tree.builder import TreeLimits

    params = resolve_growth_params(problem, params)
    return TreeLimits(
        params["max_depth"] or _NO_LIMIT,
        max(params["min_samples_split"], 2 * params["min_samples_leaf"]),
        params["min_samples_leaf"],
        resolve_max_features(params["max_features"], problem.x.shape[1]),
        # The Gini impurity of a 0/1 target is twice its variance.
        params["min_impurity_decrease"] / (2 if problem.target_type == "binary" else 1),
        params["smoothing"],
    )


def make_tree_builder(
    problem: TrainingData, candidates: Sequence[Params], task: Task, has_random_thresholds: bool = False
) -> TreeBuilder:
    from regstudio.solvers.tree.builder import TreeBuilder, merge_limits

    limits = merge_limits([build_limits(problem, params) for params in candidates])
    limits = limits._replace(has_random_thresholds=has_random_thresholds)
    return TreeBuilder(
        problem.x, problem.y, problem.weights, limits, candidates[0].get("bootstrap", False), task
    )


def predict_average(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    from regstudio.solvers.tree.nodes import Trees, add_tree_predictions

    trees = Trees.from_state(fitted.state)
    return add_tree_predictions(trees, inputs.x, np.zeros(len(inputs.x)), task) / len(trees.roots)


def compute_gain_importance(gains: Array) -> Importance:
    return Importance(gains / (gains.sum() or 1.0), "Share of the error removed by splits")


def estimate_tree_cost(shape: DataSummary, params: Params) -> float:
    depth = min(1.2 * math.log2(shape.row_count + 1), resolve_max_depth(shape.row_count, params) or _NO_LIMIT)
    column_count = max(1, shape.column_count)
    pass_count = 2 + min(column_count, 3 * resolve_max_features(params["max_features"], column_count))
    return 3e-5 + 1.6e-9 * shape.row_count * depth * pass_count


def build_sklearn_script(
    module: str, estimator_prefix: str, problem: TrainingData, fitted: FittedModel, caveat: str
) -> ScriptTemplate:
    params = {**fitted.params, "random_state": problem.seed}
    params["max_features"] = resolve_max_features(params["max_features"], problem.x.shape[1])
    # Runs saved in project formats 1 and 2 have no `smoothing`.
    smoothing = params.pop("smoothing", 0)
    params.pop(POSITIVE_CLASS.name, None)
    if is_binary := problem.target_type == "binary":
        # With weights, rounding errors would let scikit-learn split a node that has only one class.
        params["min_impurity_decrease"] = max(params["min_impurity_decrease"], 1e-12)
    estimator = estimator_prefix + ("Classifier" if is_binary else "Regressor")
    prediction = "model.predict_proba(X - center)[:, 1]" if is_binary else "model.predict(X - center)"
    smoothing_lines = _SMOOTHING_SCRIPT.format(
        smoothing=smoothing,
        mean_of="np.column_stack([1 - y, y])" if is_binary else "y",
        trees="model.estimators_" if "n_estimators" in params else "[model]",
    )
    arguments = "".join(f"    {name}={value!r},\n" for name, value in params.items())
    return ScriptTemplate(
        (f"from sklearn.{module} import {estimator}",),
        "# scikit-learn's trees round to 32 bits, which would blur large values such as times.\n"
        "center = np.nan_to_num(np.nanmedian(X, axis=0))\n"
        f"model = {estimator}(\n{arguments}).fit(X - center, y, sample_weight=weights)\n"
        f"{smoothing_lines if smoothing else ''}return lambda X, offset: {prediction}",
        caveat,
        is_randomized=True,
    )


def predict_candidates(
    problem: TrainingData,
    candidates: Sequence[Params],
    x: Floats,
    task: Task,
    has_random_thresholds: bool = False,
) -> Floats:
    from regstudio.solvers.tree.builder import predict_truncated

    settings = [(build_limits(problem, params), params.get("n_estimators", 1)) for params in candidates]
    builder = make_tree_builder(problem, candidates, task, has_random_thresholds)
    return predict_truncated(builder, problem.seed, settings, x, task)


TRUNCATION_PREDICTOR = BatchPredictor(
    # repr distinguishes max_features=1 (one column) from 1.0 (all columns), which compare equal.
    lambda params: (
        params["min_samples_leaf"],
        repr(params["max_features"]),
        params.get("bootstrap"),
        params["smoothing"],
    ),
    predict_candidates,
)
