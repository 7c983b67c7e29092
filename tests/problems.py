"""Small problems for testing a model without the engine."""

import numpy as np

from regstudio.core.task import Task
from regstudio.models.registry import get_model
from regstudio.models.spec import ModelInput, TrainingData
from regstudio.models.term import Term


def make_problem(x, y, **options):
    x = np.array(x, dtype=float, order="F").reshape(len(y), -1, order="F")
    y = np.array(y, dtype=float)
    x.flags.writeable = y.flags.writeable = False
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    terms = tuple(Term(name, (j,), (name,)) for j, name in enumerate(names))
    return TrainingData(x, y, names=names, terms=terms, **options)


def fit_model(model_id, problem, **params):
    """Return the fitted state and a function that predicts from it."""
    spec = get_model(model_id)
    if problem.target_type == "binary":
        params = {**spec.binary_params, **params}
    fitted = spec.fit(problem, spec.complete_params(params), Task())
    return fitted, lambda x: spec.predict(fitted, ModelInput(np.asfortranarray(x, dtype=float)), Task())
