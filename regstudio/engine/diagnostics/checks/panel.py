"""Checks of instruments, and the adaptation of other checks' fixes to absorbed effects and instruments."""

import math
from dataclasses import replace

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix, build_fix
from regstudio.engine.inference.instruments import InstrumentTests, compute_instrument_tests
from regstudio.engine.preprocessing.panel_roles import has_panel_roles, is_consistent
from regstudio.engine.run import Run

# Staiger and Stock's rule of thumb.
_MIN_FIRST_STAGE_F = 10
_SIGNIFICANCE_LEVEL = 0.01


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if (tests := compute_instrument_tests(run, task)) is None:
        return []
    return [_check_strength(tests), _check_overidentification(run, tests)]


def _check_strength(tests: InstrumentTests) -> Check:
    stage = min(tests.first_stages, key=lambda item: item.conditional_f if item.conditional_f >= 0 else -1)
    if math.isnan(stage.conditional_f):
        message = "The instruments' strength cannot be tested, because there are too few rows or clusters."
        return Check("weak_instruments", "warn", message, section="instruments", figure="instrument_tests")
    name = "first-stage F" if len(tests.first_stages) == 1 else "conditional first-stage F"
    evidence = (
        f"The {name} of {stage.term} is {formatting.format_number(stage.conditional_f, 3)}; "
        f"below {_MIN_FIRST_STAGE_F} is weak."
    )
    if stage.conditional_f >= _MIN_FIRST_STAGE_F:
        return Check("weak_instruments", "ok", "The instruments are strong enough.", evidence)
    message = (
        f"The instruments barely predict {stage.term}, so its estimate is biased and its interval is "
        "unreliable. Find stronger instruments."
    )
    return Check("weak_instruments", "warn", message, evidence, "instruments", "instrument_tests")


def _check_overidentification(run: Run, tests: InstrumentTests) -> Check | None:
    # Sargan's test assumes independent errors of equal variance.
    if tests.sargan is None or run.inference.covariance_type != "classical":
        return None
    evidence = f"Sargan's test gives {formatting.format_p_relation(tests.sargan.p_value)}."
    if not tests.sargan.p_value < _SIGNIFICANCE_LEVEL:
        return Check("overidentification", "ok", "The instruments agree with each other.", evidence)
    message = "The instruments imply different effects, so at least one may affect the target directly."
    return Check("overidentification", "warn", message, evidence, "instruments", "instrument_tests")


def adapt_fixes(run: Run, check: Check) -> Check:
    """Return `check` with only the fixes that honor the run's roles."""
    if not has_panel_roles(run.request) or not check.fixes:
        return check
    if check.id == "collinearity" and run.is_instrumented:
        # Weak instruments inflate the variances, and omitting a control can invalidate the instruments.
        return replace(check, suggested_fix=None, alternative_fixes=())
    fixes = [fix for fix in check.fixes if is_consistent(fix.request)]
    if check.id in ("autocorrelation", "unequal_variance") and (cluster_fix := _build_cluster_fix(run)):
        # HAC would treat the levels' rows as one series.
        fixes = [cluster_fix, *(fixes if check.id == "unequal_variance" else ())]
    return replace(check, suggested_fix=next(iter(fixes), None), alternative_fixes=tuple(fixes[1:]))


def _build_cluster_fix(run: Run) -> SuggestedFix | None:
    """Return a fix that clusters by the absorbed column with the most levels."""
    terms = [term for term in run.pipeline.design.terms if term.is_absorbed]
    if not terms or run.inference.covariance_type == "cluster":
        return None
    counts = {name: len(term.absorbed_levels) for name, term in zip(run.request.absorb, terms, strict=True)}
    name = max(counts, key=counts.__getitem__)
    params = {key: value for key, value in run.refit_params.items() if key != "covariance"}
    return build_fix(run, f"Cluster by {name}", cluster=(name,), params=params) if counts[name] > 1 else None
