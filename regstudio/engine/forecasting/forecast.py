"""The entry point: from a table and a request to a forecast of every series."""

import multiprocessing
import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.engine.forecasting.backtest import SeriesJob, forecast_series
from regstudio.engine.forecasting.history import build_histories, compute_exposure
from regstudio.engine.forecasting.predictors import (
    build_predictor_matrix,
    collect_features,
    describe_missing_values,
)
from regstudio.engine.forecasting.request import ForecastRequest, validate_options
from regstudio.engine.forecasting.result import Forecast, SeriesForecast
from regstudio.engine.model_selection.cluster import map_on_cluster

# Fewer series take less time than worker processes need to import statsmodels.
_MIN_PROCESS_SERIES_COUNT = 8


def compute_forecast(dataset: Dataset, request: ForecastRequest, task: Task) -> Forecast:
    validate_options(request)
    table = build_histories(dataset, request, task)
    features = collect_features(table)
    if message := describe_missing_values(table, features):
        raise InputError(f"{message} Give them, or leave out the predictor.", code="missing_selection")
    jobs = []
    for index, history in enumerate(table.histories):
        predictors, notes = build_predictor_matrix(table, features, index)
        jobs.append(
            SeriesJob(
                replace(history, notes=(*history.notes, *notes)),
                table.calendar,
                table.horizon,
                request.level,
                request.model,
                predictors,
                compute_exposure(table, history),
            )
        )
    future_columns = tuple(feature.build_column(slice(-table.horizon, None)) for feature in features)
    all_series = tuple(_run_jobs(jobs, task))
    return Forecast(table.request, dataset, table.calendar, all_series, tuple(table.notes), future_columns)


def _run_jobs(jobs: list[SeriesJob], task: Task) -> list[SeriesForecast]:
    if task.scheduler:
        return map_on_cluster(forecast_series, jobs, task)
    if task.jobs == 1 or len(jobs) < _MIN_PROCESS_SERIES_COUNT:
        return task.map(forecast_series, jobs, max_workers=1)
    results: list[SeriesForecast] = []
    # Processes, because statsmodels holds the GIL.
    with closing(_map_in_processes(jobs, min(task.jobs, len(jobs)))) as outputs:
        for result in outputs:
            results.append(result)
            task.report_progress(len(results) / len(jobs))
    return results


def _map_in_processes(jobs: list[SeriesJob], process_count: int) -> Generator[SeriesForecast]:
    """Yield the results in order. Closing the generator terminates the processes."""
    if getattr(sys, "frozen", False):
        # joblib needs an interpreter to start, which a bundle lacks.
        with multiprocessing.get_context("spawn").Pool(process_count) as pool:
            yield from pool.imap(_run_process_job, jobs)
    else:
        # multiprocessing would rerun a user's script that has no `__main__` guard.
        from joblib import Parallel, delayed

        parallel = Parallel(process_count, return_as="generator", batch_size=1, max_nbytes=None)
        yield from parallel(delayed(_run_process_job)(job) for job in jobs)


def _run_process_job(job: SeriesJob) -> SeriesForecast:
    return forecast_series(job, Task(jobs=1))
