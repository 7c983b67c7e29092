"""Checks of a series: missing or repeated periods, and patterns that series terms would model."""

from dataclasses import replace

from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import iter_series_steps
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix
from regstudio.engine.diagnostics.series import compute_autocorrelation, get_series_summary
from regstudio.engine.row_structure.series_summary import SeriesSummary
from regstudio.engine.row_structure.series_terms import suggest_series_terms, with_series_terms
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

_MIN_CORRELATION = 0.3
# Relative to the 95 % bound. About p = 0.003.
_MIN_BOUND_RATIO = 1.5
_MIN_SERIES_LENGTH = 12


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if not (summary := get_series_summary(run, task)) or not summary.is_series:
        return []
    return [_check_periods(summary), _check_terms(run, summary, task)]


def _check_periods(summary: SeriesSummary) -> Check:
    if gaps := summary.describe_gaps():
        return Check("series_periods", "warn", gaps, summary.describe_frequency(), "series", "series_gaps")
    return Check("series_periods", "ok", summary.describe())


def _check_terms(run: Run, summary: SeriesSummary, task: Task) -> Check | None:
    request = run.request
    if (
        run.target_type != "continuous"
        or request.model == BASELINE_MODEL_ID
        or run.spec.tags.has_equation
        or summary.period_count < _MIN_SERIES_LENGTH * summary.series_count
    ):
        return None
    has_series_terms = any(iter_series_steps(request.steps))
    lag, correlation = (0, 0.0) if has_series_terms else _find_largest_correlation(run, summary, task)
    if not lag:
        message = f"The rows form a {summary.frequency} series. To predict later periods, use Forecast."
        has_trend = has_series_terms or summary.time in get_term_columns(request.terms or ())
        return Check("series_terms", "ok", message) if has_trend and run.fold_plan.scheme == "time" else None
    # A lag is undefined where a period is repeated.
    terms = suggest_series_terms(summary, None if summary.gaps.repeated_count else request.target)
    base_request = replace(request, params=run.refit_params, tuning=None)
    fixed_request = with_series_terms(base_request, run.context.prepared_table, terms, summary.time)
    return Check(
        "series_terms",
        "warn",
        f"The rows form a {summary.frequency} series, and the model misses a pattern over time.",
        f"Residuals at lag {lag} correlate at {correlation:.2f}. Add {' + '.join(terms)}, "
        "or use Forecast to predict later periods.",
        "series",
        "residual_autocorrelation",
        suggested_fix=SuggestedFix("Add time-series terms", fixed_request),
    )


def _find_largest_correlation(run: Run, summary: SeriesSummary, task: Task) -> tuple[int, float]:
    """Return lag 1 or the seasonal lag with its correlation, or zeros if neither is substantial."""
    if not (result := compute_autocorrelation(run, task)):
        return 0, 0.0
    lags = [lag for lag in (1, *map(round, summary.calendar.seasonal_periods)) if lag <= len(result.values)]
    lag = max(lags, key=lambda lag: result.values[lag - 1])
    correlation = float(result.values[lag - 1])
    is_substantial = correlation >= max(_MIN_CORRELATION, _MIN_BOUND_RATIO * result.bound)
    return (lag, correlation) if is_substantial else (0, 0.0)
