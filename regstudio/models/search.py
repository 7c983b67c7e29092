"""Finds models by their names, and by the names that textbooks and other programs use for them."""

import re

from regstudio.models.registry import list_models
from regstudio.models.spec import ModelSpec

_KEYWORDS_BY_MODEL = {
    "mean": "average null",
    "ols": "least squares multiple anova ancova t-test panel fixed effects instrumental variables 2sls",
    "polynomial": "quadratic cubic response surface",
    "glm": "generalized logit probit poisson counts negative binomial gamma tweedie",
    "gam": "splines smooth",
    "gradient_descent": "sgd",
    "ordinal": "ordered logit logistic proportional odds likert",
    "multinomial": "logit logistic softmax classification",
    "mixed": "multilevel hierarchical random effects repeated measures anova longitudinal panel lmer glmm",
    "cox": "proportional hazards kaplan-meier time to event censored",
    "nonlinear": "dose-response 4pl ic50 ec50 calibration growth decay michaelis-menten nls",
    "ridge": "l2 tikhonov regularized",
    "lasso": "l1 glmnet regularized",
    "elastic_net": "glmnet regularized",
    "quantile": "median",
    "knn": "neighbors",
    "lwr": "loess lowess",
    "svr": "svm",
    "gaussian_process": "kriging",
    "tree": "cart",
    "boosting": "xgboost lightgbm catboost gbm boosted trees",
    "mlp": "deep learning perceptron",
    "ensemble": "stacking blend automl",
}


def get_binary_name(spec: ModelSpec) -> str:
    return spec.get_display_name("binary", spec.complete_params(spec.binary_params))


def search_models(query: str) -> list[str]:
    """Return the ids of the models that match `query`, best match first.

    Each word of `query` must start a word of the model. Descriptions are searched only if no name matches.
    """
    words, specs = _split_words(query), list_models()

    def has_all_words(text: str) -> bool:
        # "multi-level" and "multilevel" are the same word.
        candidates = _split_words(text)
        prefix_lists = (words, ["".join(words)])
        return any(
            all(any(candidate.startswith(word) for candidate in candidates) for word in prefixes)
            for prefixes in prefix_lists
        )

    names = {spec.id: f"{spec.name} {get_binary_name(spec)} {spec.id}" for spec in specs}
    matches = [
        *(spec.id for spec in specs if _split_words(get_binary_name(spec)) == [*words, "regression"]),
        *(spec.id for spec in specs if has_all_words(names[spec.id])),
        *(
            spec.id
            for spec in specs
            if has_all_words(
                f"{names[spec.id]} {spec.family} {_KEYWORDS_BY_MODEL.get(spec.id, '')} model regression"
            )
        ),
    ]
    return list(dict.fromkeys(matches)) or [
        spec.id for spec in specs if has_all_words(f"{spec.name} regression {spec.description}")
    ]


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
