"""The elastic net."""

from regstudio.core.params import Param
from regstudio.models.common.logistic_penalties import build_penalized_spec

SPEC = build_penalized_spec(
    "ElasticNet",
    Param(
        "l1_ratio",
        "float",
        "auto",
        "Lasso share",
        "0 is ridge and 1 is lasso; auto is an even mix, which allows for the target's units while the "
        "penalty is auto too.",
        choices=("auto",),
        min_value=0,
        max_value=1,
        slider_range=(0, 1),
        simpler_end="high",
    ),
    id="elastic_net",
    name="Elastic net",
    description="Drops predictors as the lasso does, but keeps correlated ones together as ridge does. With "
    "few predictors it adds little to either.",
    objective="Half the weighted mean squared error, plus alpha × (l1_ratio × the sum of the absolute scaled "
    "coefficients + (1 − l1_ratio) / 2 × the sum of their squares). "
    "For a yes/no target it is a logistic regression: the weighted mean "
    "log loss replaces the first term, and alpha is glmnet's lambda.",
    complexity=18,
)
