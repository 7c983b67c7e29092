"""The checks and the inference tables of one run must state the same statistics and verdicts."""

import numpy as np
import pytest

import regstudio
from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.report.document import Table
from regstudio.report.inference import build_coefficient_blocks
from tests.tables import fit_run, make_linear_columns

CHECK_ID_BY_TEST_NAME = {
    "RESET": "curvature",
    "Breusch–Pagan": "unequal_variance",
    "Shapiro–Wilk": "non_normal",
    "Durbin–Watson": "autocorrelation",
}


def get_checks_and_tables(run):
    tables = {block.id: block for block in build_coefficient_blocks(run, Task()) if isinstance(block, Table)}
    return {check.id: check for check in run_checks(run, Task())}, tables


def test_checks_state_the_vif_and_reset_of_an_interaction_model(shared_data):
    formula = "charges ~ age + sex + bmi * smoker + children + region"
    run = regstudio.fit(shared_data / "tables/insurance.csv", formula=formula).run
    check_by_id, tables = get_checks_and_tables(run)
    # car::vif gives 25.533 for bmi:smoker, and lmtest::resettest gives p = 6e-8.
    assert (
        "largest variance inflation factor is 25.53, for bmi:smoker" in check_by_id["collinearity"].evidence
    )
    assert "(bmi, smoker and bmi:smoker) overlap by construction" in tables["vif"].caption
    assert check_by_id["curvature"].message.startswith("RESET detects a curve")
    assert "RESET gives p < 0.001" in check_by_id["curvature"].evidence


@pytest.mark.parametrize("seed", range(24))
def test_checks_and_tables_agree_under_random_violations(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.choice([60, 400, 2000]))
    columns = make_linear_columns(row_count, noise=0, seed=seed)
    curvature, heteroscedasticity, skew, autocorrelation, collinearity = rng.random(5) * (rng.random(5) < 0.5)
    noise = rng.normal(size=row_count) + skew * rng.exponential(size=row_count)
    noise = (noise + 0.4 * autocorrelation * np.roll(noise, 1)) * np.exp(
        0.3 * heteroscedasticity * columns["x1"]
    )
    columns["y"] = columns["y"] + 0.3 * curvature * columns["x2"] ** 2 + noise
    levels = np.digitize(3 * collinearity * columns["x0"] + rng.normal(size=row_count), [-1, 0, 1])
    columns["g"] = [f"level {level}" for level in levels]
    terms = ("x0", "x1", "x2", "g", *["x0:x1"] * (seed % 2))
    check_by_id, tables = get_checks_and_tables(fit_run(columns, cv=0, terms=terms))

    term, largest_vif, *_ = max(tables["vif"].rows, key=lambda row: row[1])
    assert (
        f"factor is {formatting.format_number(largest_vif)}, for {term}"
        in check_by_id["collinearity"].evidence
    )
    assert len(tables["residual_tests"].rows) == len(CHECK_ID_BY_TEST_NAME)
    for name, _, _, p_value, finding in tables["residual_tests"].rows:
        check = check_by_id[CHECK_ID_BY_TEST_NAME[name]]
        assert finding.endswith(check.message)
        assert f"gives {formatting.format_p_relation(p_value)}" in check.evidence
        assert check.message.startswith(f"{name} detects") == (check.level == "ok" and p_value < 0.05)


def test_robust_errors_do_not_understate_strong_heteroscedasticity():
    columns = make_linear_columns(400, noise=0)
    columns["y"] += np.random.default_rng(1).normal(size=400) * np.exp(columns["x0"])
    check_by_id, _ = get_checks_and_tables(fit_run(columns, params={"covariance": "hc3"}))
    assert "slight" not in check_by_id["unequal_variance"].message
    assert "Breusch–Pagan gives p < 0.001" in check_by_id["unequal_variance"].evidence


def test_the_fit_statistics_show_the_overdispersion_that_the_check_states():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(1.5 + 0.3 * x) * rng.gamma(2, 1 / 2, 300))
    check_by_id, tables = get_checks_and_tables(
        fit_run({"x": x, "y": y}, model="glm", params={"family": "poisson"})
    )
    statistics = {row[0]: row[1] for row in tables["statistics"].rows}
    ratio = formatting.format_number(statistics["Pearson χ²"] / statistics["Residual df"], 2)
    assert f"The variance is {ratio} times" in check_by_id["overdispersion"].evidence
