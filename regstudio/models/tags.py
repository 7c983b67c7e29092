"""What a model supports, and what the engine may assume of it."""

from dataclasses import dataclass
from typing import Literal

# A binary target reaches the model as 0 and 1. A proportion is continuous.
# An ordered or category target has three or more classes, and reaches it as their indices.
# A survival target is a time, with `TrainingData.events`. The model predicts a relative risk.
type TargetType = Literal["continuous", "binary", "ordered", "category", "survival"]
MULTICLASS_TYPES: tuple[TargetType, ...] = ("ordered", "category")


@dataclass(frozen=True, kw_only=True)
class Tags:
    target_types: tuple[TargetType, ...] = ("continuous",)
    supports_weights: bool = False
    supports_offset: bool = False
    # Accepts NaN in numeric columns, in fitting and in prediction.
    allow_nan: bool = False
    # Linear in its terms, on the scale of the link if it has one.
    is_linear: bool = False
    # A sum of smooth functions on the scale of the link. Only such a model accepts `s()` terms.
    is_additive: bool = False
    is_least_squares: bool = False
    # Resistant to outliers in the target.
    is_robust: bool = False
    # Predicts a conditional quantile instead of the mean.
    is_quantile: bool = False
    # Has a distribution family and a link.
    is_generalized: bool = False
    # Cuts one linear predictor into ordered classes.
    has_thresholds: bool = False
    # Fits an equation, whose parameters are its coefficients and belong to no column.
    has_equation: bool = False
    # Fits the random terms of a request. Other models ignore them.
    has_random_effects: bool = False
    # Needs more than a target and predictors, such as an equation, so Compare all leaves it out by default.
    requires_setup: bool = False
    # Combines many estimators, so a close fit to the training rows is expected.
    is_ensemble: bool = False
    # Averages `n_estimators` independent trees.
    is_forest: bool = False
    # Averages other models, with weights that the engine selects on the run's folds.
    is_blend: bool = False
