"""A weighted average of other models, with weights selected on their out-of-fold predictions."""

from collections.abc import Mapping, Sequence

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.blend_weights import (
    average_predictions,
    compute_error_products,
    select_blend_weights,
)
from regstudio.models.common.ensemble_members import (
    TREND_SCRIPT,
    Member,
    add_prefix,
    build_member_script,
    fit_member,
    predict_member,
    remove_prefix,
)
from regstudio.models.common.ensemble_portfolio import (
    FITS_PER_MEMBER,
    MEMBERS,
    PORTFOLIO,
    TIME_LIMIT,
    parse_weights,
    select_members,
    with_weights,
)
from regstudio.models.common.inner_cv import group_dependent_rows, make_inner_folds
from regstudio.models.common.level_merging import LEVEL_MERGING_SCRIPT
from regstudio.models.common.log_scale import LOG_ORIGIN_SCRIPT, LOG_SCALE_SCRIPT
from regstudio.models.common.mean_imputation import IMPUTATION_SCRIPT
from regstudio.models.outputs import MemberWeight, Output
from regstudio.models.spec import (
    DataSummary,
    FittedModel,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import Tags

# No further inner fold is fitted once this many rows have a held-out prediction.
_SUFFICIENT_HELD_OUT_ROWS = 10_000
_SCRIPT_HELPERS = {
    "fit_imputed": IMPUTATION_SCRIPT,
    "fit_on_log_scale": LOG_ORIGIN_SCRIPT + LOG_SCALE_SCRIPT,
    "fit_with_merged_levels": LEVEL_MERGING_SCRIPT,
    "fit_after_trend": TREND_SCRIPT,
}


def _select_weights(problem: TrainingData, params: Params, task: Task) -> dict[str, float]:
    """Select the weights on inner folds. The engine uses its own folds instead, if it has any."""
    shape = problem.summary
    members = select_members(shape, params, problem.y)
    folds = make_inner_folds(group_dependent_rows(problem) or problem)
    if len(members) == 1 or not folds:
        return {members[0].name: 1.0}
    folds = folds[: 1 + _SUFFICIENT_HELD_OUT_ROWS // len(folds[0][1])]

    def predict_fold(job: tuple[Member, int], subtask: Task) -> Floats:
        member, (train, test) = job[0], folds[job[1]]
        try:
            state = fit_member(member, problem.take_rows(train), subtask)
        except InputError:
            return np.full(len(test), np.nan)
        return predict_member(member, state, problem.x[test], subtask.without_progress())

    jobs = [(member, fold) for member in members for fold in range(len(folds))]
    predictions = np.concatenate(task.map(predict_fold, jobs)).reshape(len(members), -1)
    if not len(usable := np.flatnonzero(np.isfinite(predictions).all(axis=1))):
        return {members[0].name: 1.0}
    rows = np.concatenate([test for _, test in folds])
    products = compute_error_products(predictions[usable], problem.y[rows], problem.row_weights[rows])
    return dict(zip((members[index].name for index in usable), select_blend_weights(products), strict=True))


def fit_ensemble(
    problem: TrainingData, params: Params, task: Task, member_fits: Mapping[str, FittedModel] | None = None
) -> FittedModel:
    """`member_fits` holds existing fits of plain members to `problem`, by name."""
    if (weights := parse_weights(params)) is None:
        selection_fraction = 1 - 1 / FITS_PER_MEMBER
        weights = _select_weights(problem, params, task.create_subtask(0, selection_fraction))
        task = task.create_subtask(selection_fraction, 1)
    params = with_weights(params, weights)

    def fit_named_member(name: str, subtask: Task) -> dict[str, Array]:
        return add_prefix(name, fit_member(PORTFOLIO[name], problem, subtask, (member_fits or {}).get(name)))

    states = task.map(fit_named_member, parse_weights(params) or ())
    return FittedModel({name: values for state in states for name, values in state.items()}, params)


def _get_weights(fitted: FittedModel) -> dict[str, float]:
    if not (weights := parse_weights(fitted.params)):
        raise InputError("The saved ensemble has no weights. Fit the model again.", code="damaged_file")
    return weights


def _predict_ensemble(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    weights, predictions = _get_weights(fitted), []
    for index, name in enumerate(weights):
        subtask = task.create_subtask(index / len(weights), (index + 1) / len(weights))
        predictions.append(
            predict_member(PORTFOLIO[name], remove_prefix(name, fitted.state), inputs.x, subtask)
        )
    return average_predictions(np.array(predictions), np.array(list(weights.values())))


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    return [
        MemberWeight(PORTFOLIO[name].label, weight, PORTFOLIO[name].description, name)
        for name, weight in _get_weights(fitted).items()
    ]


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    weights = _get_weights(fitted)
    scripts = [
        build_member_script(PORTFOLIO[name], remove_prefix(name, fitted.state), problem) for name in weights
    ]
    definitions = "".join(code for _, code in scripts)
    helpers = "".join(code for name, code in _SCRIPT_HELPERS.items() if f"{name}(" in definitions)
    entries = "".join(
        f"    ({weight:.6g}, fit_{name}(X, y, weights, None)),\n" for name, weight in weights.items()
    )
    return ScriptTemplate(
        tuple(dict.fromkeys(line for imports, _ in scripts for line in imports)),
        f"{helpers}{definitions}members = [\n{entries}]\n"
        "return lambda X, offset: sum(weight * model(X, None) for weight, model in members)",
        "The members draw other random numbers, so the predictions are close but not equal.",
        is_randomized=True,
    )


def _estimate_cost(shape: DataSummary, params: Params) -> float:
    # The window estimates the cost of an invalid draft too, whose fit fails at once.
    if _get_incompatibility(shape, params):
        return 0.0
    fit_count = 1 if parse_weights(params) else FITS_PER_MEMBER
    return fit_count * sum(member.estimate_cost(shape) for member in select_members(shape, params))


def _get_incompatibility(shape: DataSummary, params: Params) -> str | None:
    try:
        parse_weights(params)
    except InputError as error:
        return str(error)
    return None


SPEC = ModelSpec(
    id="ensemble",
    name="Ensemble",
    family="Ensembles",
    description="A weighted blend of linear, tree and neural models, and usually the most accurate choice. "
    "It takes the longest to fit and gives no equation.",
    objective="A weighted average of the members' predictions. The weights are nonnegative, sum to 1 and are "
    "chosen greedily to minimise the squared error of out-of-fold predictions.",
    complexity=100,
    params=(TIME_LIMIT, MEMBERS),
    fit=fit_ensemble,
    predict=_predict_ensemble,
    estimate_cost=_estimate_cost,
    build_script=_build_script,
    tags=Tags(
        target_types=("continuous", "binary"),
        allow_nan=True,
        supports_weights=True,
        is_ensemble=True,
        is_blend=True,
    ),
    get_incompatibility=_get_incompatibility,
    compute_outputs=_compute_outputs,
)
