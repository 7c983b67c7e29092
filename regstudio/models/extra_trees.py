"""Extremely randomized trees: a forest whose thresholds are drawn at random."""

from dataclasses import replace
from functools import partial

from regstudio.models import forest
from regstudio.models.common import tree_common

SPEC = replace(
    forest.SPEC,
    id="extra_trees",
    name="Extra trees",
    description="A forest with random thresholds, which gives smoother predictions and often smaller errors "
    "where there is little noise. It gives no equation, and cannot extend a trend.",
    objective="The average of regression trees. Each split is the best among one uniformly random threshold "
    "per column. For a yes/no target it is the average of their probabilities.",
    complexity=72,
    params=tuple(
        replace(param, default=False) if param.name == "bootstrap" else param for param in forest.SPEC.params
    ),
    fit=partial(forest.fit_forest, has_random_thresholds=True),
    build_script=lambda problem, fitted: tree_common.build_sklearn_script(
        "ensemble",
        "ExtraTrees",
        problem,
        fitted,
        "scikit-learn draws other random thresholds, so the predictions are close but not equal.",
    ),
    batch_predictor=replace(
        tree_common.TRUNCATION_PREDICTOR,
        predict=partial(tree_common.predict_candidates, has_random_thresholds=True),
    ),
)
