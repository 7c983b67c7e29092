import logging

from distributed import LocalCluster

from regstudio.gui.preferences import PreferencesDialog
from regstudio.models.registry import get_model
from tests.gui.input_events import choose_model, type_into


def test_the_scheduler_in_the_preferences_works_on_tune_and_compare(
    window, session, wait_until_idle, monkeypatch
):
    monkeypatch.setattr(
        "regstudio.engine.comparison.compare.list_models", lambda: [get_model("ols"), get_model("ridge")]
    )

    def set_scheduler(address):
        window.commands["preferences"].trigger()
        dialog = next(dialog for dialog in window.findChildren(PreferencesDialog) if dialog.isVisible())
        type_into(dialog.scheduler, address)

    def count_tasks(command):
        initial_count = cluster.scheduler.n_tasks
        window.commands[command].trigger()
        wait_until_idle()
        assert window.signals.fit_controller.error_message is None
        return cluster.scheduler.n_tasks - initial_count

    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    ) as cluster:
        set_scheduler(cluster.scheduler_address)
        choose_model(window, "ridge")
        assert count_tasks("tune") >= 5
        remote_run = session.run
        assert count_tasks("compare") >= 10
        set_scheduler("")
        assert count_tasks("tune") == 0
    assert session.run is not remote_run and session.run.search == remote_run.search
