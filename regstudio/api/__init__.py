"""The public Python API. docs/api.md lists the options and examples."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack

from regstudio.api.comparison import Comparison
from regstudio.api.forecasts import ForecastResult, forecast
from regstudio.api.opened_project import OpenedProject
from regstudio.api.option_types import Options, Progress
from regstudio.api.options import build_request, build_task, parse_option
from regstudio.api.results import Result
from regstudio.api.signatures import document_options
from regstudio.api.tables import Data, Table, as_dataset, load
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped
from regstudio.engine.comparison.compare import compare as compare_models
from regstudio.engine.fit import fit as fit_request
from regstudio.engine.run import Run
from regstudio.models.registry import DEFAULT_MODEL_ID

__all__ = [
    "Comparison",
    "ForecastResult",
    "OpenedProject",
    "Result",
    "Table",
    "compare",
    "fit",
    "forecast",
    "load",
    "open_project",
]


@document_options(Options)
def fit(
    data: Data, target: str | None = None, *, model: str | None = None, **options: Unpack[Options]
) -> Result:
    """Fit and cross-validate one model.

    Parameters
    ----------
    data : path, Table or DataFrame
        The training data.
    target : str, optional
        The column to predict. Required unless `formula` is given.
    model : str, optional
        The model's id, such as "ridge", "glm" or "forest". `regstudio models` lists them.
        By default "glm" (logistic regression) for a binary target, "gam" for a formula with s(),
        and "ols" otherwise.

    Returns
    -------
    Result
        The fitted run. Its checks and inference are computed on first use.

    Raises
    ------
    InputError
        If the data or an option is invalid.

    Examples
    --------
    >>> import regstudio
    >>> run = regstudio.fit("boston.csv", target="MEDV", features=["LSTAT"])
    >>> round(run.metrics["train"]["r2"], 3)
    0.544
    """
    task = build_task(options)
    dataset = as_dataset(data, task.without_progress())
    return Result(fit_request(dataset, build_request(dataset, target, model, options), task), task.jobs)


@document_options(Options)
def compare(
    data: Data, target: str | None = None, *, models: Sequence[str] | None = None, **options: Unpack[Options]
) -> Comparison:
    """Fit several models on the same folds and rank them by cross-validated error.

    Parameters
    ----------
    data : path, Table or DataFrame
        The training data.
    target : str, optional
        The column to predict. Required unless `formula` is given.
    models : sequence of str, optional
        The models' ids, by default all that suit the data. The baseline "mean" is always included.

    Returns
    -------
    Comparison
        The ranked runs, and the models that were skipped.

    Raises
    ------
    InputError
        If the data or an option is invalid, or no model can be fitted.

    Examples
    --------
    >>> import regstudio
    >>> comparison = regstudio.compare("boston.csv", target="MEDV", models=["ols"])
    >>> [run.model for run in comparison.runs]
    ['ols', 'mean']
    """
    task = build_task(options)
    dataset = as_dataset(data, task.without_progress())
    model_ids = parse_option("models", models)
    results = compare_models(
        dataset,
        build_request(dataset, target, DEFAULT_MODEL_ID, options, is_comparison=True),
        model_ids,
        task,
    )
    comparison_id = uuid.uuid4().hex
    runs = [replace(result, comparison_id=comparison_id) for result in results if isinstance(result, Run)]
    return Comparison(runs, [result for result in results if isinstance(result, Skipped)], task.jobs)


def open_project(path: str | PathLike[str], *, progress: Progress | None = None) -> OpenedProject:
    """Open a saved project without refitting its runs.

    Parameters
    ----------
    path : path
        The .regstudio file.
    progress : callable, optional
        Called with the completed fraction and a message.

    Returns
    -------
    OpenedProject
        The project's data and runs.

    Raises
    ------
    InputError
        If the file cannot be read as a project.

    Examples
    --------
    >>> import regstudio
    >>> regstudio.fit("boston.csv", target="MEDV", model="ridge").save("boston.regstudio")
    >>> regstudio.open_project("boston.regstudio").default_run.model
    'ridge'
    """
    from regstudio.project.storage.archive import load_project

    return OpenedProject(load_project(Path(path), Task(progress)), Path(path))
