"""The lasso."""

from regstudio.models.common.logistic_penalties import build_penalized_spec

SPEC = build_penalized_spec(
    "Lasso",
    id="lasso",
    name="Lasso",
    description="A linear fit that drops the predictors it can do without, good when only a few of many "
    "matter. Among correlated ones it keeps one almost arbitrarily.",
    objective="Half the weighted mean squared error, plus alpha times the sum of the absolute "
    "scaled coefficients. For a yes/no target it is a logistic regression: the weighted mean "
    "log loss replaces the first term, and alpha is glmnet's lambda.",
    complexity=14,
)
