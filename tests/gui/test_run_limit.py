from dataclasses import replace

from regstudio.core import limits


def test_top_ranked_run_is_evicted_last(window, signals, add_run, wait_until_idle, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RUNS", 2)
    top_run, worse_run = add_run(), add_run(model="ridge", params={"alpha": 1e9})
    signals.fit_controller.fit_alternative("Lasso", replace(top_run.request, model="lasso"), top_run)
    wait_until_idle()
    assert top_run in window.session.project.runs and worse_run not in window.session.project.runs
