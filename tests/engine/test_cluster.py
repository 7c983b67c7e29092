"""Cluster execution, with a real scheduler and worker processes on loopback."""

import logging
import socket

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.task import Task
from regstudio.engine.comparison.compare import Skipped, compare
from regstudio.engine.forecasting.forecast import compute_forecast
from regstudio.engine.forecasting.request import ForecastRequest
from regstudio.engine.request import Request, Tuning
from regstudio.models.registry import get_model
from tests.tables import fit_run, make_dataset, make_linear_columns

DATA = make_dataset(**make_linear_columns(300))
SEARCH = {
    "model": "ols",
    "tuning": Tuning({"covariance": ("classical", "hc1", "hc3"), "fit_intercept": (True, False)}),
}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as local_cluster:
        yield local_cluster


def make_task_with_action(action, cluster):
    def on_progress(fraction, message):
        if fraction > 0.3 and not action_results:
            action_results.append(action(task))

    action_results, task = [], Task(on_progress, scheduler=cluster.scheduler_address)
    return task, action_results


def test_results_match_local_and_dataset_is_sent_once(cluster, monkeypatch):
    sent, scatter = [], Client.scatter
    monkeypatch.setattr(
        Client, "scatter", lambda self, data, **kwargs: sent.append(data) or scatter(self, data, **kwargs)
    )
    request, models = Request(target="y", tuning=Tuning()), ["ols", "ridge", "tree"]
    remote = compare(DATA, request, models, Task(scheduler=cluster.scheduler_address))
    for actual, expected in zip(remote, compare(DATA, request, models, Task()), strict=True):
        assert (actual.metrics, actual.search) == (expected.metrics, expected.search)
    assert sent == [DATA]


def test_the_ensemble_matches_the_local_one(cluster):
    options = {"model": "ensemble", "params": {"members": "ridge, mlp"}}
    remote = fit_run(DATA, task=Task(scheduler=cluster.scheduler_address), **options)
    local = fit_run(DATA, **options)
    assert (remote.metrics, remote.fitted.params) == (local.metrics, local.fitted.params)


def test_early_stopping_matches_the_local_comparison(cluster, monkeypatch):
    specs = list(map(get_model, ("mean", "ols", "ridge", "knn", "forest")))
    monkeypatch.setattr("regstudio.engine.comparison.compare.list_models", lambda: specs)
    monkeypatch.setattr(
        "regstudio.engine.comparison.schedule._estimate_cost",
        lambda request, summary: float(request.model not in ("mean", "ols")),
    )
    data = make_dataset(**make_linear_columns(3_000))
    remote, local = (
        [
            result if isinstance(result, Skipped) else (result.request.model, result.metrics)
            for result in compare(data, Request(target="y"), None, Task(scheduler=address))
        ]
        for address in (cluster.scheduler_address, None)
    )
    assert remote == local
    reasons = {result.model: result.reason for result in remote if isinstance(result, Skipped)}
    assert reasons.keys() == {"knn", "forest"}
    assert all("clearly behind" in reason for reason in reasons.values())


def test_cancel(cluster):
    with pytest.raises(Cancelled):
        fit_run(DATA, task=make_task_with_action(Task.cancel, cluster)[0], **SEARCH)


@pytest.mark.parametrize("count", [1, 2], ids=["one", "all, and the table with them"])
def test_workers_killed_in_mid_search_change_nothing(cluster, count):
    cluster.wait_for_workers(2)
    processes = [psutil.Process(worker.pid) for worker in cluster.workers.values()][:count]
    task, action_results = make_task_with_action(
        lambda task: [process.kill() for process in processes], cluster
    )
    np.testing.assert_array_equal(
        fit_run(DATA, task=task, **SEARCH).cv_predicted, fit_run(DATA, **SEARCH).cv_predicted
    )
    assert action_results


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr("regstudio.engine.model_selection.cluster._CONNECT_TIMEOUT", 0.5)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            fit_run(DATA, task=Task(scheduler=f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}"))


def test_forecasts_match_local(cluster):
    values = np.random.default_rng(0).normal(10, 1, 18)
    data = make_dataset(
        store=np.repeat([1.0, 2.0, 3.0], 6), year=np.tile(np.arange(2015.0, 2021), 3), y=values
    )
    request = ForecastRequest("y", "year", 2, by="store")
    local, remote = (
        [series.upper for series in compute_forecast(data, request, Task(scheduler=address)).series]
        for address in (None, cluster.scheduler_address)
    )
    np.testing.assert_array_equal(local, remote)
