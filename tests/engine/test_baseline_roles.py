import pytest

from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.report.result import RUN_SECTIONS
from tests.tables import fit_run, make_linear_columns


@pytest.mark.parametrize(
    "roles",
    [{"endogenous": ("x0",), "instruments": ("x2",)}, {"absorb": ("firm",), "cluster": ("firm",)}],
)
def test_baseline_of_a_comparison_ignores_panel_roles(roles):
    columns = make_linear_columns(60) | {"firm": list("abcdef") * 10}
    run = fit_run(columns, model="mean", terms=("x0", "x1"), **roles)
    assert "weak_instruments" not in {check.id for check in run_checks(run, Task())}
    assert all(section.build(run, Task()) for section in RUN_SECTIONS if section.is_applicable(run))
