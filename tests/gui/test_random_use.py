import pytest

from regstudio.models.registry import get_model
from tests.gui.monkey_tester.scenarios import SCENARIOS
from tests.gui.monkey_tester.tester import MonkeyTester


def test_random_actions_cause_no_error_or_stale_result(window, monkeypatch, tmp_path):
    fast_models = ["mean", "ols", "polynomial", "glm", "ridge", "ransac", "tree"]
    monkeypatch.setattr(
        "regstudio.engine.comparison.compare.list_models",
        lambda: [get_model(model_id) for model_id in fast_models],
    )
    tester = MonkeyTester(window, 1, tmp_path, {}, fast_models)
    tester.run_actions(50)
    assert not tester.errors, "\n".join(tester.errors.values())
    assert tester.driver.action_counts["check with a run"] > 0


@pytest.mark.parametrize("feature", ["Table operations: join", "Predictions: mean interval"])
def test_a_feature_is_counted_only_when_its_scenario_is_complete(feature, window, wait_until_idle, tmp_path):
    tester = MonkeyTester(window, 1, tmp_path, SCENARIOS)
    for run_step in SCENARIOS[feature]:
        assert tester.coverage.counts[feature] == 0
        run_step(tester.driver)
        wait_until_idle()
        tester.coverage.record_session(window.session)
        tester.coverage.record_window(window)
    assert tester.coverage.counts[feature] == 1
