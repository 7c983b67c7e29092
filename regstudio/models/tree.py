"""One regression tree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common import tree_common
from regstudio.models.outputs import LabeledValue, Output, TreeNodes
from regstudio.models.spec import FittedModel, Grid, ModelSpec, TrainingData
from regstudio.models.tags import Tags


def _fit_tree(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    from regstudio.solvers.tree.builder import generate_tree_seeds

    tree, _ = tree_common.make_tree_builder(problem, [params], task).build_tree(
        generate_tree_seeds(problem.seed, 1)[0], task
    )
    state = {
        **tree.to_trees().to_state(),
        "value": tree.value.copy(),
        "sizes": tree.sizes.copy(),
        "gains": tree.sum_gain_by_column(problem.x.shape[1]),
    }
    return FittedModel(state, tree_common.resolve_growth_params(problem, params))


def _get_search_space(problem: TrainingData, params: Params) -> Grid:
    row_count, is_binary = len(problem.y), problem.target_type == "binary"
    leaf_sizes = (1, 5, 10, 20, 50, 100, 200) if is_binary else (1, 2, 5, 10, 20, 50, 100)
    return {
        "max_depth": [
            depth for depth in (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24) if depth <= row_count**0.5 + 1
        ],
        "min_samples_leaf": [size for size in leaf_sizes if size == 1 or 10 * size <= row_count],
        **({"smoothing": [1.0]} if is_binary else {}),
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    from regstudio.solvers.tree.nodes import Trees

    state = fitted.state
    is_leaf = state["skip"] == 0
    left = np.arange(len(is_leaf)) + state["skip"]
    nodes = TreeNodes(
        np.where(is_leaf, -1, left),
        np.where(is_leaf, -1, left + 1),
        np.where(is_leaf, -1, state["feature"].astype(int)),
        np.where(is_leaf, 0.0, state["cut"]),
        state["value"],
        state["sizes"].astype(float),
        Trees.from_state(state).missing_right,
    )
    leaf_count_output = LabeledValue(
        "Leaves", int(is_leaf.sum()), "The number of groups, each with a prediction of its own."
    )
    return nodes, tree_common.compute_gain_importance(state["gains"]), leaf_count_output


SPEC = ModelSpec(
    id="tree",
    name="Decision tree",
    family="Trees",
    description="Yes-or-no rules that anyone can follow, good at thresholds and interactions. It predicts in "
    "steps, cannot extend a trend, and is usually less accurate than a forest.",
    objective="Each split is the one that lowers the weighted squared error most; a leaf predicts the "
    "mean of its rows. For a yes/no target these are the Gini split and the share of the positive class.",
    complexity=35,
    params=(
        replace(
            tree_common.MAX_DEPTH,
            default="auto",
            choices=("auto", "none"),
            help="The most questions asked on the way to a prediction; auto allows more as the rows "
            "increase.",
        ),
        *tree_common.GROWTH_PARAMS,
    ),
    fit=_fit_tree,
    predict=tree_common.predict_average,
    estimate_cost=lambda shape, params: 2 * tree_common.estimate_tree_cost(shape, params),
    build_script=lambda problem, fitted: tree_common.build_sklearn_script(
        "tree",
        "DecisionTree",
        problem,
        fitted,
        "scikit-learn draws other columns, and chooses differently among equally good splits.",
    ),
    tags=Tags(target_types=("continuous", "binary"), allow_nan=True, supports_weights=True),
    get_search_space=_get_search_space,
    batch_predictor=tree_common.TRUNCATION_PREDICTOR,
    compute_outputs=_compute_outputs,
)
