"""A random forest: the average of trees grown on resampled rows."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Array
from regstudio.core.limits import require_memory
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import tree_common
from regstudio.models.common.row_losses import compute_row_losses
from regstudio.models.outputs import Curve, LabeledValue, Output
from regstudio.models.spec import FittedModel, Grid, ModelSpec, TrainingData
from regstudio.models.tags import Tags

# Two nodes per leaf at 15 bytes each, held twice while the trees are concatenated.
_PEAK_BYTES_PER_LEAF = 2 * 2 * 15
_BOOTSTRAP_UNIQUE_FRACTION = 0.64


def fit_forest(
    problem: TrainingData, params: Params, task: Task, has_random_thresholds: bool = False
) -> FittedModel:
    from regstudio.solvers.tree.builder import generate_tree_seeds
    from regstudio.solvers.tree.nodes import Trees

    row_count, column_count = problem.x.shape
    limits = tree_common.build_limits(problem, params)
    unique_row_count = row_count * (_BOOTSTRAP_UNIQUE_FRACTION if params["bootstrap"] else 1)
    leaf_count = min(2 * unique_row_count / limits.min_split, 2 ** min(limits.max_depth, 40))
    require_memory(
        params["n_estimators"] * leaf_count * _PEAK_BYTES_PER_LEAF,
        "This forest",
        "Use fewer trees, more rows per leaf, or boosting.",
    )
    builder = tree_common.make_tree_builder(problem, [params], task, has_random_thresholds)

    def build_tree(seed: int, task: Task) -> tuple[Trees, Array]:
        tree, _ = builder.build_tree(seed, task)
        return tree.to_trees(), tree.sum_gain_by_column(column_count)

    trees, gains = zip(
        *task.map(build_tree, generate_tree_seeds(problem.seed, params["n_estimators"])), strict=True
    )
    return FittedModel(
        {**Trees.concatenate_all(trees, task).to_state(), "gains": np.sum(gains, axis=0)},
        tree_common.resolve_growth_params(problem, params),
    )


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    column_count = problem.x.shape[1]
    fraction_by_count = {
        tree_common.resolve_max_features(fraction, column_count): fraction
        for fraction in (0.2, 0.35, 0.6, "all")
    }
    # A node with fewer than two leaves' rows is never split, so smaller sizes would repeat a candidate.
    min_split = tree_common.build_limits(problem, {**params, "min_samples_split": 2}).min_split
    split_sizes = [min_split, *(round(min_split * factor) for factor in (2.5, 5, 10, 20, 40))]
    return {
        "max_features": list(fraction_by_count.values()),
        "min_samples_split": [
            size for size in split_sizes if size == min_split or 4 * size <= len(problem.y)
        ],
    }


def _compute_oob_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    from regstudio.solvers.tree.builder import find_oob_rows, generate_tree_seeds
    from regstudio.solvers.tree.nodes import Trees, add_tree_predictions

    trees, y = Trees.from_state(fitted.state), problem.y
    weights = np.ones(len(y)) if problem.weights is None else problem.weights
    is_binary = problem.target_type == "binary"
    totals, tree_counts, row_losses = np.zeros((3, len(y)))
    errors = np.full(len(trees.roots), np.nan)
    for index, seed in enumerate(generate_tree_seeds(problem.seed, len(errors))):
        task.report_progress(index / len(errors))
        oob_indices = find_oob_rows(seed, weights)
        totals[oob_indices] = add_tree_predictions(
            trees.slice_trees(index, index + 1),
            problem.x[oob_indices],
            totals[oob_indices],
            task.without_progress(),
        )
        tree_counts[oob_indices] += 1
        row_losses[oob_indices] = compute_row_losses(
            y[oob_indices], totals[oob_indices] / tree_counts[oob_indices], problem.target_type
        )
        if oob_weight := weights @ (tree_counts > 0):
            errors[index] = weights @ row_losses / oob_weight
    finite_indices = np.flatnonzero(np.isfinite(errors))
    if not len(finite_indices):
        return ()
    curve = Curve(
        "Error against trees",
        "Trees",
        "Out-of-bag log loss" if is_binary else "Out-of-bag RMSE",
        (finite_indices + 1).astype(float),
        {"Out-of-bag": errors[finite_indices] if is_binary else np.sqrt(errors[finite_indices])},
        "Each row is predicted by the trees that never saw it. Where it is flat, more trees add nothing.",
    )
    if is_binary:
        help_text = "Log loss with each row predicted only by the trees that never saw it."
        return curve, LabeledValue("Out-of-bag log loss", float(errors[-1]), help_text)
    weights = weights * (tree_counts > 0)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    if not variance:
        return (curve,)
    help_text = "R² with each row predicted only by the trees that never saw it."
    return curve, LabeledValue("Out-of-bag R²", float(1 - errors[-1] / variance), help_text)


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    oob_outputs = _compute_oob_outputs(problem, fitted, task) if fitted.params["bootstrap"] else ()
    return tree_common.compute_gain_importance(fitted.state["gains"]), *oob_outputs


SPEC = ModelSpec(
    id="forest",
    name="Random forest",
    family="Trees",
    description="Finds curves and interactions by itself and is accurate without tuning. It gives no "
    "equation, and cannot predict beyond the range of the target that it has seen.",
    objective="The average of regression trees, each grown on a bootstrap sample of the rows. For a yes/no "
    "target it is the average of their probabilities.",
    complexity=70,
    params=(
        Param(
            "n_estimators",
            "int",
            100,
            "Trees",
            "More trees give steadier predictions and take longer; they never overfit.",
            min_value=1,
            max_value=100_000,
            slider_range=(10, 1000),
            log_scale=True,
            simpler_end="low",
        ),
        tree_common.MAX_DEPTH,
        *tree_common.GROWTH_PARAMS,
        Param(
            "bootstrap",
            "bool",
            True,
            "Resample rows",
            "Give each tree its own random sample of the rows, which the out-of-bag score needs.",
            is_advanced=True,
        ),
    ),
    fit=fit_forest,
    predict=tree_common.predict_average,
    estimate_cost=lambda shape, params: (
        params["n_estimators"] * tree_common.estimate_tree_cost(shape, params)
    ),
    build_script=lambda problem, fitted: tree_common.build_sklearn_script(
        "ensemble",
        "RandomForest",
        problem,
        fitted,
        "scikit-learn draws other random samples, so the predictions are close but not equal.",
    ),
    tags=Tags(
        target_types=("continuous", "binary"),
        allow_nan=True,
        supports_weights=True,
        is_ensemble=True,
        is_forest=True,
    ),
    get_search_space=_get_search_space,
    batch_predictor=tree_common.TRUNCATION_PREDICTOR,
    compute_outputs=_compute_outputs,
)
