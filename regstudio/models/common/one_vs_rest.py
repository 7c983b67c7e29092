"""Extends a probability model to more than two classes, with one binary fit per class."""

import json
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.class_likelihood import find_present_classes
from regstudio.models.outputs import Importance, Output, find_output
from regstudio.models.spec import (
    BatchPredictor,
    FittedModel,
    Grid,
    ModelInput,
    ModelSpec,
    ScriptTemplate,
    TrainingData,
)
from regstudio.models.tags import MULTICLASS_TYPES

# UTF-8 JSON: per class, its fit's resolved parameters, or null if the training rows lack the class.
_PARAMS_KEY = "class_params"


def _to_binary_problem(problem: TrainingData, class_index: int) -> TrainingData:
    return replace(problem, y=(problem.y == class_index).astype(float), target_type="binary", classes=())


def _map_classes[Result](
    problem: TrainingData, function: Callable[[TrainingData, Task], Result], task: Task
) -> list[Result | None]:
    """Return the result for each class's binary problem, or None for an absent class."""
    present = find_present_classes(problem).tolist()
    results = task.map(
        lambda index, subtask: function(_to_binary_problem(problem, index), subtask), present, 1
    )
    return list(map(dict(zip(present, results, strict=True)).get, range(len(problem.classes))))


def _join_members(members: Sequence[FittedModel | None], params: Params) -> FittedModel:
    saved_params = json.dumps(
        [member and dict(member.params) for member in members], default=lambda v: v.item()
    )
    state: dict[str, Array] = {_PARAMS_KEY: np.frombuffer(saved_params.encode(), np.uint8)}
    for index, member in enumerate(members):
        state |= {f"class{index}_{name}": values for name, values in (member.state if member else {}).items()}
    fits = list(filter(None, members))
    return FittedModel(
        state,
        # "auto" remains if it resolves differently per class.
        fits[0].params if all(fit.params == fits[0].params for fit in fits) else params,
        tuple(text for text in fits[0].warnings if all(text in fit.warnings for fit in fits)),
        all(fit.converged for fit in fits),
    )


def _split_members(fitted: FittedModel) -> list[FittedModel | None]:
    members: list[FittedModel | None] = []
    for index, params in enumerate(json.loads(fitted.state[_PARAMS_KEY].tobytes())):
        prefix = f"class{index}_"
        state = {
            key.removeprefix(prefix): array for key, array in fitted.state.items() if key.startswith(prefix)
        }
        members.append(None if params is None else FittedModel(state, params))
    return members


def _normalize_probabilities(columns: Sequence[Floats | None], shape: tuple[int, ...]) -> Floats:
    # The floor keeps the sum positive where every fit predicts 0.
    stacked = np.stack(
        [np.zeros(shape) if values is None else values + 1e-300 for values in columns], axis=-1
    )
    probabilities: Floats = stacked / stacked.sum(axis=-1, keepdims=True)
    return probabilities


def _build_script(spec: ModelSpec, problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    lines, templates = [], []
    for index, member in enumerate(_split_members(fitted)):
        assert member
        # The template interpolates parameters into code, and a project file can hold any text.
        for name, value in member.params.items():
            param = spec.get_param(name)
            if not isinstance(value, int | float | None):
                param.parse(value)
        templates.append(spec.build_script(_to_binary_problem(problem, index), member))
    bodies = list(dict.fromkeys(template.body for template in templates))
    for index, body in enumerate(bodies):
        lines += [f"def fit_class_{index}(X, y, weights, offset):", textwrap.indent(body, "    ")]
    function_names = ", ".join(f"fit_class_{bodies.index(template.body)}" for template in templates)
    lines += [
        "# One yes/no model per class. Their probabilities are scaled to sum to 1.",
        f"fits = {{code: fit for code, fit in enumerate([{function_names}]) if code in y}}",
        "models = [fit(X, 1.0 * (y == code), weights, offset) for code, fit in fits.items()]",
        "def predict(X, offset):",
        "    values = np.column_stack([model(X, offset) for model in models]) + 1e-300",
        f"    return values / values.sum(axis=1, keepdims=True) @ np.eye({len(templates)})[list(fits)]",
        "return predict",
    ]
    return replace(templates[0], body="\n".join(lines))


def add_one_vs_rest(spec: ModelSpec) -> ModelSpec:
    """Return `spec` with multiclass targets. Other targets are delegated to it unchanged."""

    def fit_classes(problem: TrainingData, params: Params, task: Task) -> FittedModel:
        if not problem.classes:
            return spec.fit(problem, params, task)
        members = _map_classes(problem, lambda binary, subtask: spec.fit(binary, params, subtask), task)
        return _join_members(members, params)

    def predict_classes(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
        if _PARAMS_KEY not in fitted.state:
            return spec.predict(fitted, inputs, task)
        columns = task.map(
            lambda member, subtask: spec.predict(member, inputs, subtask) if member else None,
            _split_members(fitted),
            1,
        )
        return _normalize_probabilities(columns, (len(inputs.x),))

    def predict_candidates(
        problem: TrainingData, candidates: Sequence[Params], x: Floats, task: Task
    ) -> Floats:
        assert spec.batch_predictor
        predict = spec.batch_predictor.predict
        if not problem.classes:
            return predict(problem, candidates, x, task)
        columns = _map_classes(problem, lambda binary, subtask: predict(binary, candidates, x, subtask), task)
        return _normalize_probabilities(columns, (len(candidates), len(x)))

    def compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
        if not problem.classes:
            return spec.compute_outputs(problem, fitted, task)
        outputs = (
            spec.compute_outputs(_to_binary_problem(problem, index), member, task.without_progress())
            for index, member in enumerate(_split_members(fitted))
            if member
        )
        importances = list(filter(None, (find_output(values, Importance) for values in outputs)))
        if not importances:
            return ()
        return (replace(importances[0], values=np.mean([item.values for item in importances], axis=0)),)

    def get_search_space(problem: TrainingData, params: Params) -> Grid:
        binary = _to_binary_problem(problem, int(problem.y[0])) if problem.classes else problem
        return spec.get_search_space(binary, params)

    def predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
        assert spec.predict_leave_one_out
        return None if problem.classes else spec.predict_leave_one_out(problem, params, task)

    return replace(
        spec,
        tags=replace(spec.tags, target_types=(*spec.tags.target_types, *MULTICLASS_TYPES)),
        fit=fit_classes,
        predict=predict_classes,
        batch_predictor=spec.batch_predictor
        and BatchPredictor(spec.batch_predictor.get_key, predict_candidates),
        compute_outputs=compute_outputs,
        get_search_space=get_search_space,
        predict_leave_one_out=predict_leave_one_out if spec.predict_leave_one_out else None,
        build_script=lambda problem, fitted: (
            _build_script(spec, problem, fitted) if problem.classes else spec.build_script(problem, fitted)
        ),
    )
