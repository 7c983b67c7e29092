"""The model registry, in display order. Model `x` is the `SPEC` of `regstudio/models/x.py`."""

from functools import cache
from importlib import import_module

from regstudio.core.errors import InputError, suggest_name
from regstudio.models.spec import ModelSpec
from regstudio.models.tags import TargetType

BASELINE_MODEL_ID = "mean"
DEFAULT_MODEL_ID = "ols"
ADDITIVE_MODEL_ID = "gam"
COUNT_MODEL_ID = "glm"
MIXED_MODEL_ID = "mixed"
DEFAULT_MODEL_BY_TARGET_TYPE: dict[TargetType, str] = {
    "continuous": DEFAULT_MODEL_ID,
    "binary": "glm",
    "ordered": "ordinal",
    "category": "multinomial",
    "survival": "cox",
}
# These fit a multiclass target with one binary fit per class.
_ONE_VS_REST_MODEL_IDS = (BASELINE_MODEL_ID, "forest", "boosting")
MODEL_IDS = (
    *("mean", "ols", "polynomial", "glm", "gam", "gradient_descent"),
    *("ordinal", "multinomial"),
    "mixed",
    "cox",
    "nonlinear",
    *("ridge", "lasso", "elastic_net", "bayesian", "pls"),
    *("ransac", "huber", "quantile"),
    *("knn", "lwr", "kernel_ridge", "svr", "gaussian_process"),
    *("tree", "forest", "extra_trees", "boosting", "mlp", "ensemble"),
)


def get_model(model_id: str) -> ModelSpec:
    if model_id not in MODEL_IDS:
        raise InputError(
            f"There is no model '{model_id}'. {suggest_name(model_id, MODEL_IDS)}", code="unknown_name"
        )
    return _load_model(model_id)


@cache
def _load_model(model_id: str) -> ModelSpec:
    spec: ModelSpec = import_module(f"regstudio.models.{model_id}").SPEC
    if model_id not in _ONE_VS_REST_MODEL_IDS:
        return spec
    from regstudio.models.common.one_vs_rest import add_one_vs_rest

    return add_one_vs_rest(spec)


def list_models() -> list[ModelSpec]:
    return [get_model(model_id) for model_id in MODEL_IDS]


def list_general_model_ids() -> list[str]:
    """Return the models that fit any continuous target, given only that and predictors."""
    return [
        spec.id
        for spec in list_models()
        if not spec.tags.requires_setup and "continuous" in spec.tags.target_types
    ]
