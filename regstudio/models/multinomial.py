"""Multinomial logistic regression: one equation per class, against a reference class."""

import math
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common import class_likelihood
from regstudio.models.common.class_likelihood import Whitening
from regstudio.models.common.estimate import build_wald_table
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.models.spec import (
    DataSummary,
    FittedModel,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.row_blocks import map_blocks


def _fit_multinomial(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    from regstudio.solvers.classes.multinomial import fit_multinomial

    present = class_likelihood.find_present_classes(problem)
    present = present[np.argsort(present != problem.reference_class, kind="stable")]
    class_likelihood.validate_parameter_count((len(present) - 1) * (problem.x.shape[1] + 1))
    whitening = class_likelihood.fit_whitening(problem, task)
    x, codes = (
        whitening.transform_rows(problem.x, task),
        class_likelihood.encode_present_classes(problem, present),
    )
    return class_likelihood.build_fitted_model(
        problem,
        params,
        whitening,
        present,
        fit_multinomial(x, codes, task),
        lambda values: values.reshape(len(present) - 1, -1)[:, 1:].T,
    )


def _compute_probabilities(fitted: FittedModel, whitened: Floats) -> Floats:
    from regstudio.solvers.classes.multinomial import compute_probabilities

    coefficients = fitted.state["parameters"].reshape(-1, whitened.shape[1] + 1)
    return compute_probabilities((coefficients[:, 1:] @ whitened.T + coefficients[:, :1]).T)


def _predict_multinomial(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    def predict_block(rows: slice) -> Floats:
        whitened = Whitening.from_state(fitted.state).transform_rows(inputs.x[rows], task)
        return class_likelihood.expand_classes(fitted, _compute_probabilities(fitted, whitened))

    return map_blocks(predict_block, inputs.x.shape, task, int(fitted.state["class_count"]))


def _predict_class(fitted: FittedModel, inputs: ModelInput, class_index: int) -> LinkPrediction:
    whitened = Whitening.from_state(fitted.state).transform_rows(inputs.x, Task(jobs=1))
    probabilities = _compute_probabilities(fitted, whitened).T
    position = class_likelihood.find_class_position(fitted, class_index)
    is_own_class = np.arange(1, len(probabilities))[:, None] == position
    by_log_odds = probabilities[position] * (is_own_class - probabilities[1:])
    design = np.vstack([np.ones(len(whitened)), whitened.T])
    jacobian = (by_log_odds[:, None] * design).reshape(len(fitted.state["parameters"]), -1).T
    return LinkPrediction(probabilities[position], jacobian, fitted.state["covariance_root"], math.inf)


def _compute_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    whitening = Whitening.from_state(fitted.state)
    reference, *outcomes = (problem.classes[index] for index in fitted.state["present_classes"])
    # The first column holds the estimates, and the others the root of their covariance.
    whitened = np.column_stack([fitted.state["parameters"], fitted.state["covariance_root"]])
    # The row of zeros is the single intercept that `build_wald_table` expects.
    rows = [np.zeros(whitened.shape[1])]
    for equation in np.split(whitened, len(outcomes)):
        slopes = whitening.basis @ equation[1:]
        rows += [equation[0] - whitening.center @ slopes, slopes]
    values, names = np.vstack(rows), (INTERCEPT, *problem.names)
    se = np.linalg.norm(values[:, 1:], axis=1)
    return replace(
        build_wald_table(names * len(outcomes), values[:, 0], se, se > 0, math.inf, level, "logit"),
        outcomes=tuple(outcome for outcome in outcomes for _ in names),
        reference_outcome=reference,
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    return ScriptTemplate(
        ("from sklearn.linear_model import LogisticRegression",),
        class_likelihood.STANDARDIZING_SCRIPT
        + "model = LogisticRegression(alpha=0, tol=1e-10, max_iter=1000).fit(standardize(X), y)\n"
        f"columns = np.eye({len(problem.classes)})[model.classes_.astype(int)]\n"
        "return lambda X, offset: model.predict_proba(standardize(X)) @ columns",
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    row_cost = 1e-7 + shape.column_count * (1e-8 + 5e-10 * shape.column_count)
    return 5e-3 + shape.row_count * max(shape.target_max, 2) ** 2 * row_cost


SPEC = ModelSpec(
    id="multinomial",
    name="Multinomial regression",
    family="Linear",
    description="For three or more classes in no particular order, such as brands or diagnoses. It gives "
    "the odds ratios of each class against the first.",
    objective="The multinomial likelihood, with the log odds of each class against the first linear in the "
    "terms.",
    complexity=20,
    params=(),
    fit=_fit_multinomial,
    predict=_predict_multinomial,
    predict_class=_predict_class,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(target_types=("ordered", "category"), is_linear=True),
    compute_coefficients=_compute_coefficients,
    compute_statistics=class_likelihood.compute_likelihood_statistics,
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=class_likelihood.find_class_aliasing,
)
