"""Fills Numba's on-disk cache by fitting every model to a small table."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.random_terms import RandomTerm
from regstudio.data.readers.text.chunk_parser import compile_scanner
from regstudio.engine.fit import fit
from regstudio.engine.inspection.model_outputs import compute_outputs
from regstudio.engine.request import Request, Tuning, Validation
from regstudio.models.registry import list_models

_ROW_COUNT = 80


def compile_kernels() -> None:
    compile_scanner()
    rng, task = np.random.default_rng(0), Task(jobs=1)
    a, b, noise = rng.normal(size=(3, _ROW_COUNT))
    values = {"a": a, "b": b, "y": a + np.sin(b) + 0.1 * noise, "label": (a + noise > 0) * 1.0}
    values |= {"g": np.arange(_ROW_COUNT) % 8.0, "h": np.arange(_ROW_COUNT) % 5.0}
    values["block"] = np.arange(_ROW_COUNT) % 5.0
    dataset = Dataset(tuple(Column(name, "numeric", array.copy()) for name, array in values.items()))
    # Untuned fits come first, because a new user runs those first.
    for tuning in (None, Tuning(time_limit=1)):
        request = Request(target="y", terms=("a", "b"), validation=Validation(folds=2), tuning=tuning)
        for spec in list_models():
            with suppress(InputError):
                compute_outputs(fit(dataset, replace(request, model=spec.id), task), task)
    times = dataset.with_column(Column("y", "numeric", np.exp(values["y"])))
    fit(times, Request(target="y", terms=("a", "b"), model="cox", event="label"), task)
    fit(dataset, Request(target="label", terms=("a", "b"), model="lasso"), task)
    fit(dataset, Request(target="y", terms=("a",), absorb=("label", "block")), task)
    random_terms = (RandomTerm(("g",)), RandomTerm(("h",)))
    fit(dataset, Request(target="y", terms=("a",), model="mixed", random_terms=random_terms), task)
