"""Joins each residual check to the formal test of the same assumption, so that the two never disagree."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine import inference
from regstudio.engine.diagnostics.checks.check import Check
from regstudio.engine.run import Run

# The level at which a reader takes a test in the table to have failed.
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class FormalTest:
    # Its key in `inference.residual_tests`.
    key: str
    finding: str
    # Why the check can find a pattern that the test misses.
    limitation: str


FORMAL_TEST_BY_CHECK_ID = {
    "curvature": FormalTest("reset", "a curve", "looks only along the prediction"),
    "unequal_variance": FormalTest(
        "breusch_pagan", "errors of unequal size", "looks only for a linear trend in the squared errors"
    ),
    "non_normal": FormalTest("normality", "a departure from normality", "weighs the whole distribution"),
    "autocorrelation": FormalTest(
        "durbin_watson", "related errors in neighbouring rows", "looks only for a positive correlation"
    ),
}


def attach_formal_tests(run: Run, checks: Iterable[Check], task: Task) -> list[Check]:
    """Return `checks`, each with the result of its formal test if `run` has one."""
    tests = inference.compute_residual_tests(run, task) or {}
    return [
        _attach_test_result(run, check, formal_test, tests[formal_test.key])
        if (formal_test := FORMAL_TEST_BY_CHECK_ID.get(check.id)) and formal_test.key in tests
        else check
        for check in checks
    ]


def _attach_test_result(
    run: Run, check: Check, formal_test: FormalTest, test: inference.HypothesisTest
) -> Check:
    name = inference.get_residual_test_name(formal_test.key, test)
    is_significant = test.p_value < _SIGNIFICANCE_LEVEL
    limitation = f", which {formal_test.limitation}," if check.level == "warn" and not is_significant else ""
    citation = f"{name}{limitation} gives {formatting.format_p_relation(test.p_value)}"
    if formal_test.key == "reset" and is_significant:
        citation += f", and its curve explains {formatting.format_percent(test.effect, 1)} of the residuals"
    check = replace(check, evidence=f"{check.evidence} {citation}.".lstrip())
    # Under a robust covariance, the variance check passes because of the remedy, not the pattern's size.
    is_remedied = check.id == "unequal_variance" and run.inference.covariance_type != "classical"
    if check.level == "ok" and is_significant and not is_remedied:
        message = (
            f"{name} detects {formal_test.finding}, but the pattern is too slight or too uncertain to act on."
        )
        return replace(check, message=message)
    return check
