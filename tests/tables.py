"""Datasets and runs for tests of the engine and the layers above it."""

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.fit import fit
from regstudio.engine.request import Request, Validation


def make_column(name, values):
    if not any(isinstance(value, str) for value in values[:50]):
        return Column(name, "numeric", np.array(values, dtype=float))
    levels = tuple(sorted({str(value) for value in values if value is not None}))
    codes = [-1 if value is None else levels.index(value) for value in values]
    return Column(name, "categorical", np.array(codes, np.int32), levels)


def make_dataset(**columns):
    return Dataset(tuple(make_column(name, values) for name, values in columns.items()))


def make_linear_columns(row_count=120, column_count=3, noise=1.0, seed=0):
    """x0, x1… and y = 20 + x0 + 2 x1 + … + noise."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(column_count, row_count))
    y = 20 + np.arange(1, column_count + 1) @ x + noise * rng.normal(size=row_count)
    return {f"x{j}": values for j, values in enumerate(x)} | {"y": y}


def fit_run(columns, cv=5, test_size=0.0, scheme="kfold", task=None, **request):
    dataset = columns if isinstance(columns, Dataset) else make_dataset(**columns)
    validation = Validation(scheme, cv, test_size=test_size)
    return fit(dataset, Request(**{"target": "y", **request}, validation=validation), task or Task())
