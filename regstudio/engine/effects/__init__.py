"""Effects of any model, from its own predictions on a reference grid. docs/effects.md has the definitions."""

from regstudio.engine.effects.average_effects import AverageEffects, compute_average_effects
from regstudio.engine.effects.curves import (
    EffectCurve,
    PartialResiduals,
    compute_effect_curve,
    compute_partial_residuals,
)
from regstudio.engine.effects.grid import Conditions
from regstudio.engine.effects.marginal import (
    MAX_PAIRWISE_LEVELS,
    EffectTable,
    can_assign_letters,
    compute_contrasts,
    compute_letters,
    compute_marginal_means,
    compute_slopes,
)
from regstudio.engine.effects.multiplicity import ADJUSTMENTS, Adjustment
from regstudio.engine.effects.predictors import Predictor, PredictorSet, get_predictors
from regstudio.engine.prediction.replicates import EffectModel, get_effect_model
from regstudio.engine.prediction.uncertainty import Estimates, Scale

__all__ = [
    "ADJUSTMENTS",
    "MAX_PAIRWISE_LEVELS",
    "Adjustment",
    "AverageEffects",
    "Conditions",
    "EffectCurve",
    "EffectModel",
    "EffectTable",
    "Estimates",
    "PartialResiduals",
    "Predictor",
    "PredictorSet",
    "Scale",
    "can_assign_letters",
    "compute_average_effects",
    "compute_contrasts",
    "compute_effect_curve",
    "compute_letters",
    "compute_marginal_means",
    "compute_partial_residuals",
    "compute_slopes",
    "get_effect_model",
    "get_predictors",
]
