"""Ordinal regression: the cumulative link model, with one slope per term for all thresholds."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common import class_likelihood
from regstudio.models.common.class_likelihood import Whitening
from regstudio.models.common.estimate import build_wald_table
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.row_blocks import map_blocks


def _fit_ordinal(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    from regstudio.solvers.classes.cumulative import fit_cumulative

    present = class_likelihood.find_present_classes(problem)
    class_likelihood.validate_parameter_count(len(present) - 1 + problem.x.shape[1])
    whitening = class_likelihood.fit_whitening(problem, task)
    x, codes = (
        whitening.transform_rows(problem.x, task),
        class_likelihood.encode_present_classes(problem, present),
    )
    maximum = fit_cumulative(x, codes, problem.weights, params["link"], task)
    return class_likelihood.build_fitted_model(
        problem, params, whitening, present, maximum, lambda values: values[len(present) - 1 :, None]
    )


def _compute_bounds(fitted: FittedModel, whitened: Floats) -> Floats:
    """Return (classes + 1) × rows: the ends of each class's interval, relative to the linear predictor."""
    from regstudio.solvers.classes.cumulative import pad_thresholds

    thresholds, slopes = np.split(fitted.state["parameters"], [len(fitted.state["present_classes"]) - 1])
    bounds: Floats = pad_thresholds(thresholds)[:, None] - whitened @ slopes
    return bounds


def _predict_ordinal(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    from regstudio.solvers.classes.cumulative import compute_interval_probability

    def predict_block(rows: slice) -> Floats:
        bounds = _compute_bounds(
            fitted, Whitening.from_state(fitted.state).transform_rows(inputs.x[rows], task)
        )
        probabilities = compute_interval_probability(fitted.params["link"], bounds[:-1], bounds[1:])
        return class_likelihood.expand_classes(fitted, np.abs(probabilities.T))

    return map_blocks(predict_block, inputs.x.shape, task, int(fitted.state["class_count"]))


def _predict_class(fitted: FittedModel, inputs: ModelInput, class_index: int) -> LinkPrediction:
    from regstudio.solvers.classes.cumulative import compute_density, compute_interval_probability

    whitened = Whitening.from_state(fitted.state).transform_rows(inputs.x, Task(jobs=1))
    position, link = class_likelihood.find_class_position(fitted, class_index), fitted.params["link"]
    bounds = _compute_bounds(fitted, whitened)
    lower, upper = bounds[position : position + 2]
    by_bound = np.zeros(bounds.shape)
    by_bound[position], by_bound[position + 1] = -compute_density(link, lower), compute_density(link, upper)
    jacobian = np.vstack([by_bound[1:-1], -by_bound.sum(axis=0) * whitened.T]).T
    probabilities = np.abs(compute_interval_probability(link, lower, upper))
    return LinkPrediction(probabilities, jacobian, fitted.state["covariance_root"], math.inf)


def _compute_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    whitening, threshold_count = Whitening.from_state(fitted.state), len(problem.classes) - 1
    # The first column holds the estimates, and the others the root of their covariance.
    whitened = np.column_stack([fitted.state["parameters"], fitted.state["covariance_root"]])
    slopes = whitening.basis @ whitened[threshold_count:]
    thresholds = whitened[:threshold_count] + whitening.center @ slopes

    def build_table(names: tuple[str, ...], values: Floats) -> Coefficients:
        # The row of zeros is the intercept, which the thresholds replace.
        values = np.pad(values, ((1, 0), (0, 0)))
        se = np.linalg.norm(values[:, 1:], axis=1)
        return build_wald_table(names, values[:, 0], se, se > 0, math.inf, level, fitted.params["link"])

    threshold_names = tuple(map("|".join, pairwise(problem.classes)))
    return replace(build_table(problem.names, slopes), thresholds=build_table(threshold_names, thresholds))


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    weighting = (
        "# OrderedModel takes no weights, so its terms are weighted here.\n"
        "model.loglike = lambda params: weights @ model.loglikeobs(params) / weights.mean()\n"
        if problem.weights is not None
        else ""
    )
    return ScriptTemplate(
        ("from statsmodels.miscmodels.ordinal_model import OrderedModel",),
        class_likelihood.STANDARDIZING_SCRIPT
        + "present, codes = np.unique(y.astype(int), return_inverse=True)\n"
        f"model = OrderedModel(codes, standardize(X), distr={fitted.params['link']!r})\n"
        f"{weighting}"
        'result = model.fit(method="bfgs", gtol=1e-7, maxiter=1000, disp=False, skip_hessian=True)\n'
        f"columns = np.eye({len(problem.classes)})[present]\n"
        "return lambda X, offset: model.predict(result.params, standardize(X)) @ columns",
    )


SPEC = ModelSpec(
    id="ordinal",
    name="Ordinal regression",
    family="Linear",
    description="For ordered classes, such as ratings or low, medium and high. Each predictor gets one odds "
    "ratio, of being in a higher class (proportional odds).",
    objective="The likelihood of the cumulative link model: link(P(class ≤ k)) = threshold k − the terms.",
    complexity=15,
    params=(
        Param(
            "link",
            "choice",
            "logit",
            "Link",
            "Logit gives odds ratios. Probit treats the classes as ranges of a hidden normal amount.",
            choices=("logit", "probit"),
        ),
    ),
    fit=_fit_ordinal,
    predict=_predict_ordinal,
    predict_class=_predict_class,
    estimate_cost=lambda shape, params: (
        3e-3 + shape.row_count * (1e-6 + shape.column_count * (3e-8 + 5e-10 * shape.column_count))
    ),
    build_script=_build_script,
    tags=Tags(target_types=("ordered",), supports_weights=True, is_linear=True, has_thresholds=True),
    compute_coefficients=_compute_coefficients,
    compute_statistics=class_likelihood.compute_likelihood_statistics,
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=class_likelihood.find_class_aliasing,
)
