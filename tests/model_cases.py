"""Data and checks for the tests of the tree and shrinkage models."""

import textwrap
from itertools import product

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from regstudio.core.task import Task
from regstudio.models.registry import get_model
from regstudio.models.spec import ModelInput
from tests.problems import make_problem


def make_nonlinear_data(row_count=300, column_count=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] * x[:, -1] + x[:, 2 % column_count] + 0.3 * rng.normal(
        size=row_count
    )


def make_linear_data(row_count=120, column_count=7, seed=0):
    """Correlated columns in very different units."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    y = 5 + x[:, :4] @ rng.normal(size=min(4, column_count)) + rng.normal(size=row_count)
    return (x + rng.normal(size=column_count)) * np.geomspace(0.1, 30, column_count), y


def make_weights(y):
    return np.random.default_rng(1).uniform(0.2, 3, len(y))


def load_california_split(shared_data):
    table = pd.read_csv(shared_data / "tables" / "california_housing.csv").to_numpy()
    train, test = train_test_split(table, test_size=0.2, random_state=42)
    return make_problem(train[:, :-1], train[:, -1]), test[:, :-1], test[:, -1]


def get_output(model_id, problem, fitted, output_type, title=None):
    outputs = get_model(model_id).compute_outputs(problem, fitted, Task())
    (match,) = [
        output
        for output in outputs
        if isinstance(output, output_type)
        and title in (None, getattr(output, "title", None), getattr(output, "label", None))
    ]
    return match


def predict_batched_and_separate(model_id, problem, grid, x):
    """Return each candidate's predictions from the batched fit and from a separate fit."""
    spec = get_model(model_id)
    groups = {}
    for values in product(*grid.values()):
        params = spec.complete_params(dict(zip(grid, values, strict=True)))
        groups.setdefault(spec.batch_predictor.get_key(params), []).append(params)
    batched = [spec.batch_predictor.predict(problem, group, x, Task(jobs=2)) for group in groups.values()]
    separate = [
        spec.predict(spec.fit(problem, params, Task(jobs=1)), ModelInput(x), Task(jobs=1))
        for group in groups.values()
        for params in group
    ]
    return np.vstack(batched), np.array(separate)


def run_model_script(model_id, problem, fitted):
    """Return the prediction function that the model's script template builds."""
    template = get_model(model_id).build_script(problem, fitted)
    namespace = {"np": np}
    body = textwrap.indent(template.body, "    ")
    exec("\n".join([*template.imports, "def fit_model(X, y, weights, offset):", body]), namespace)
    predict = namespace["fit_model"](np.array(problem.x), np.array(problem.y), problem.weights, None)
    return lambda x: predict(x, None)
