"""The members of the ensemble: another model each, with the transforms around it."""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.level_merging import LevelMerger, fit_level_merger
from regstudio.models.common.log_scale import LogColumns, LogTarget, fit_log_columns, fit_log_target
from regstudio.models.common.mean_imputation import MeanImputer, fit_mean_imputer
from regstudio.models.registry import get_model
from regstudio.models.spec import DataSummary, FittedModel, ModelInput, TrainingData
from regstudio.models.tags import TargetType

type State = Mapping[str, Array]

_TREND_MODEL_ID = "ridge"
_MAX_CALIBRATION_ROWS = 20_000
TREND_SCRIPT = """\
def fit_after_trend(fit_trend, fit, X, y, weights, subtracts):
    trend = fit_trend(X, y, weights, None)
    def extend(X):
        return np.column_stack([X, trend(X, None)])
    model = fit(extend(X), y - subtracts * trend(X, None), weights, None)
    return lambda X, offset: subtracts * trend(X, None) + model(extend(X), None)
"""


@dataclass(frozen=True, eq=False)
class Member:
    """Saved ensembles refer to a member by `name`, so its model and transforms must not change."""

    name: str
    label: str
    description: str
    model_id: str
    params: Params = field(default_factory=dict)
    # Right-skewed columns and a right-skewed target are replaced by shifted logarithms.
    uses_log_scale: bool = False
    # Ridge's prediction is an extra column, and the model fits the residuals of a continuous target.
    has_trend: bool = False
    # A category's dummies become one column of level means. It cannot be combined with `has_trend`.
    merges_levels: bool = False
    # It is a candidate only for a right-skewed target, unless the user names it.
    needs_skewed_target: bool = False
    max_rows: float = np.inf

    @property
    def is_plain(self) -> bool:
        """Whether it is the model with its defaults, as Compare all fits it."""
        return not (self.params or self.uses_log_scale or self.has_trend or self.merges_levels)

    @property
    def accepts_binary(self) -> bool:
        return "binary" in get_model(self.model_id).tags.target_types

    def estimate_cost(self, shape: DataSummary) -> float:
        spec = get_model(self.model_id)
        return spec.estimate_cost(shape, spec.complete_params(self.params))


def add_prefix(prefix: str, state: State) -> dict[str, Array]:
    return {f"{prefix}.{name}": values for name, values in state.items()}


def remove_prefix(prefix: str, state: State) -> dict[str, Array]:
    return {
        name[len(prefix) + 1 :]: values for name, values in state.items() if name.startswith(f"{prefix}.")
    }


def build_model_params(model_id: str, params: Params, target_type: TargetType) -> Params:
    spec = get_model(model_id)
    return spec.complete_params({**(spec.binary_params if target_type == "binary" else {}), **params})


def impute_for_model(model_id: str, problem: TrainingData) -> tuple[TrainingData, State]:
    """Return `problem` as the model takes it, and the state that imputes new rows likewise."""
    if get_model(model_id).tags.allow_nan:
        return problem, {}
    imputer = fit_mean_imputer(problem.x)
    state = {"fill_values": imputer.fill_values, "incomplete_columns": imputer.incomplete_columns}
    return imputer.impute_problem(problem), state


def _fit_model(
    model_id: str, params: Params, problem: TrainingData, task: Task, fitted: FittedModel | None = None
) -> State:
    problem, imputation = impute_for_model(model_id, problem)
    params = build_model_params(model_id, params, problem.target_type)
    fitted = fitted or get_model(model_id).fit(problem, params, task)
    encoded_params = np.frombuffer(json.dumps(dict(fitted.params)).encode(), np.uint8)
    return {**imputation, "params": encoded_params, **add_prefix("model", fitted.state)}


def _load_model(model_id: str, state: State) -> FittedModel:
    # Parsing the parameters keeps arbitrary text in a project file out of an exported script.
    params = get_model(model_id).complete_params(json.loads(state["params"].tobytes()))
    return FittedModel(remove_prefix("model", state), params)


def _predict_model(model_id: str, state: State, x: Floats, task: Task) -> Floats:
    if "fill_values" in state:
        x = MeanImputer(state["fill_values"], state["incomplete_columns"]).impute_rows(x)
    return get_model(model_id).predict(_load_model(model_id, state), ModelInput(x), task)


def _to_log_scale(problem: TrainingData, state: State) -> TrainingData:
    target = LogTarget.from_state(state)
    x = LogColumns.from_state(state).transform_rows(problem.x)
    return replace(problem, x=x, y=target.transform_values(problem.y) if target else problem.y)


def _append_trend(x: Floats, state: State, task: Task) -> Floats:
    trend = _predict_model(_TREND_MODEL_ID, remove_prefix("trend", state), x, task.without_progress())
    return np.vstack([x.T, trend]).T


def _to_residuals(problem: TrainingData, state: State, task: Task) -> TrainingData:
    x = np.asfortranarray(_append_trend(problem.x, state, task))
    y = problem.y - state["trend_factor"] * x[:, -1]
    return replace(problem, x=x, y=y, names=(*problem.names, "trend"))


def fit_member(member: Member, problem: TrainingData, task: Task, fitted: FittedModel | None = None) -> State:
    """Return the member's state. `fitted` is an existing fit of a plain member's model to `problem`."""
    if problem.target_type == "binary" and not member.accepts_binary:
        raise InputError(f"The member '{member.name}' cannot fit a yes/no target.", code="incompatible_model")
    state: dict[str, Array] = {}
    transformed, target = problem, None
    if member.uses_log_scale:
        target = fit_log_target(problem.y)
        state |= fit_log_columns(problem.x, task).to_state() | (target.to_state() if target else {})
        transformed = _to_log_scale(problem, state)
        # Another seed makes the member differ from the plain model, even if nothing is skewed.
        transformed = replace(transformed, seed=(problem.seed + 1_000) % 2**32)
    if member.merges_levels and (merger := fit_level_merger(transformed)):
        state |= merger.to_state()
        transformed = merger.merge_problem(transformed)
    if member.has_trend:
        state |= add_prefix("trend", _fit_model(_TREND_MODEL_ID, {}, transformed, task.without_progress()))
        state["trend_factor"] = np.array(float(problem.target_type == "continuous"))
        transformed = _to_residuals(transformed, state, task)
    state |= _fit_model(member.model_id, member.params, transformed, task, fitted)
    if target:
        rows = slice(None, None, 1 + len(problem.y) // _MAX_CALIBRATION_ROWS)
        logs = _predict_transformed(member, state, problem.x[rows], task.without_progress())
        state |= target.with_matching_mean(logs, problem.y[rows], problem.row_weights[rows]).to_state()
    return state


def _predict_transformed(member: Member, state: State, x: Floats, task: Task) -> Floats:
    if member.uses_log_scale:
        x = LogColumns.from_state(state).transform_rows(x)
    if merger := LevelMerger.from_state(state):
        x = merger.merge_rows(x)
    if not member.has_trend:
        return _predict_model(member.model_id, state, x, task)
    x = _append_trend(x, state, task)
    predictions: Floats = state["trend_factor"] * x[:, -1] + _predict_model(member.model_id, state, x, task)
    return predictions


def predict_member(member: Member, state: State, x: Floats, task: Task) -> Floats:
    predictions = _predict_transformed(member, state, x, task)
    return target.invert_predictions(predictions) if (target := LogTarget.from_state(state)) else predictions


def _build_model_script(
    model_id: str, state: State, problem: TrainingData, function_name: str
) -> tuple[tuple[str, ...], str]:
    imputed, imputation = impute_for_model(model_id, problem)
    template = get_model(model_id).build_script(imputed, _load_model(model_id, state))
    code = _format_function(function_name, template.body)
    if imputation and np.isnan(problem.x).any():
        code = _wrap_function(function_name, code, f"fit_imputed({function_name}, X, y, weights)")
    return template.imports, code


def _format_function(name: str, body: str) -> str:
    return f"def {name}(X, y, weights, offset):\n{textwrap.indent(body.rstrip(), '    ')}\n"


def _wrap_function(name: str, code: str, call: str) -> str:
    """Return a function `name` that holds the definitions in `code` and returns `call`."""
    return _format_function(name, f"{code}return {call}")


def build_member_script(member: Member, state: State, problem: TrainingData) -> tuple[tuple[str, ...], str]:
    """Return the imports and the definition of `fit_<name>`, which has the signature of `fit_model`."""
    name = f"fit_{member.name}"
    problem = _to_log_scale(problem, state) if member.uses_log_scale else problem
    if member.has_trend:
        trend_state = remove_prefix("trend", state)
        trend_imports, trend_code = _build_model_script(_TREND_MODEL_ID, trend_state, problem, "fit_trend")
        residuals = _to_residuals(problem, state, Task(jobs=1))
        imports, code = _build_model_script(member.model_id, state, residuals, "fit_rest")
        call = f"fit_after_trend(fit_trend, fit_rest, X, y, weights, {bool(state['trend_factor'])})"
        imports, code = (*trend_imports, *imports), _wrap_function(name, trend_code + code, call)
    elif merger := LevelMerger.from_state(state):
        imports, code = _build_model_script(member.model_id, state, merger.merge_problem(problem), name)
        code = _wrap_function(
            name, code, f"fit_with_merged_levels({name}, X, y, weights, {merger.starts.tolist()})"
        )
    else:
        imports, code = _build_model_script(member.model_id, state, problem, name)
    if member.uses_log_scale:
        code = _wrap_function(name, code, f"fit_on_log_scale({name}, X, y, weights)")
    return imports, code
