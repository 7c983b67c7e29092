"""Serializes results to the strict JSON that `--json` prints. NaN and infinity become null."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from regstudio.api.curves import serialize_curve
from regstudio.api.groups import serialize_groups
from regstudio.core.task import Task
from regstudio.engine.comparison.leaderboard import Intervals
from regstudio.engine.diagnostics.checks import run_checks
from regstudio.engine.diagnostics.series import compute_autocorrelation, get_series_summary
from regstudio.engine.disclosures import get_excluded_columns, get_positive_class
from regstudio.engine.inference import compute_coefficients, compute_statistics, get_caveats
from regstudio.engine.inference.instruments import compute_instrument_tests
from regstudio.engine.inference.random_effects import list_variance_components
from regstudio.engine.inference.smooths import get_smooth_curves
from regstudio.engine.inference.survival import compute_proportional_hazards, get_event_levels
from regstudio.engine.metrics import Scores
from regstudio.engine.preprocessing.panel_roles import has_panel_roles
from regstudio.engine.preprocessing.target_power import POWER_TRANSFORMS
from regstudio.engine.request import resolve_na_action
from regstudio.engine.run import Candidate, Run, SearchResult
from regstudio.engine.scorers import SCORERS
from regstudio.models.outputs import Coefficients
from regstudio.report.class_results import compute_confusion_matrix
from regstudio.report.retransformation import format_prediction_formula, get_estimand
from regstudio.report.series import list_period_gaps

COEFFICIENT_FIELDS = ("estimate", "se", "statistic", "p_value", "ci_low", "ci_high")
_CLASS_METRICS = ("log_loss", "auc", "brier", "accuracy")
_SMOOTH_FIELDS = {
    "term": "name",
    "edf": "edf",
    "statistic": "statistic",
    "df": "test_df",
    "p_value": "p_value",
}


def to_json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return to_json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def get_coefficient_columns(table: Coefficients) -> dict[str, Any]:
    nan_values = np.full(len(table.terms), np.nan)
    columns = {name: getattr(table, name) for name in COEFFICIENT_FIELDS}
    if table.df is not None:
        columns["df"] = table.df
    outcomes = {"outcome": table.outcomes} if table.outcomes else {}
    return {**outcomes, "term": table.terms} | {
        name: nan_values if values is None else values for name, values in columns.items()
    }


def list_excluded_columns(run: Run) -> list[dict[str, str]]:
    return [{"name": name, "reason": reason} for name, reason in get_excluded_columns(run).items()]


def serialize_fields(record: Scores | Intervals) -> dict[str, Any]:
    """Return the fields of `record`, without those that do not apply to the target type."""
    if record.concordance is not None:
        return {"concordance": record.concordance}
    return {name: value for name, value in asdict(record).items() if value is not None}


def serialize_metrics(run: Run) -> dict[str, Any]:
    metrics: dict[str, Any] = {
        name: scores and serialize_fields(scores) for name, scores in vars(run.metrics).items()
    }
    if run.subject_scores:
        metrics["new_subjects"] = serialize_fields(run.subject_scores.scores)
    if run.is_multiclass:
        return {
            name: scores and {key: scores[key] for key in _CLASS_METRICS} for name, scores in metrics.items()
        }
    return metrics


def serialize_validation(run: Run) -> dict[str, Any]:
    return {
        "scheme": run.fold_plan.scheme,
        "reason": run.fold_plan.reason,
        "stratified": run.fold_plan.is_stratified,
        "time_column": run.fold_plan.time_column,
        "subject_column": run.subject_scores.column if run.subject_scores else None,
    }


def _serialize_series(run: Run, task: Task) -> dict[str, Any] | None:
    if not (summary := get_series_summary(run, task)):
        return None
    autocorrelation = compute_autocorrelation(run, task.without_progress())
    keys = "problem", "series", "periods", "count"
    return {
        "time_column": summary.time,
        "group_columns": summary.group_columns,
        "frequency": summary.frequency,
        "series_count": summary.series_count,
        "missing_periods": summary.gaps.missing_count,
        "repeated_periods": summary.gaps.repeated_count,
        "gaps": [dict(zip(keys, gap, strict=True)) for gap in list_period_gaps(run, summary)],
        "residual_autocorrelation": autocorrelation and autocorrelation.values,
    }


def _describe_target_transform(run: Run) -> dict[str, Any] | None:
    transform, correction = run.pipeline.target_transform, run.pipeline.retransformation
    if not transform:
        return None
    return {
        "name": transform.name,
        "power": transform.power if transform.name in POWER_TRANSFORMS else None,
        "estimates": get_estimand(run),
        "factor": correction and correction.factor,
        "formula": format_prediction_formula(run),
    }


def _describe_survival_roles(run: Run) -> dict[str, Any]:
    return {"event": run.request.event, "event_value": get_event_levels(run)[0], "strata": run.request.strata}


def _serialize_proportional_hazards(run: Run, task: Task) -> dict[str, Any]:
    result = None if run.groups else compute_proportional_hazards(run, task.without_progress())
    tests = [*result.tests.items(), ("GLOBAL", result.global_test)] if result else []
    return {
        "proportional_hazards": [
            {"term": term, "statistic": test.statistic, "df": test.df[0], "p_value": test.p_value}
            for term, test in tests
        ]
    }


def _serialize_loss(search: SearchResult, candidate: Candidate) -> dict[str, float]:
    if search.metric == "rmse":
        return {"mse": candidate.loss}
    return {search.metric: SCORERS[search.metric].to_score(candidate.loss)}


def _serialize_classes(run: Run, table: Coefficients | None) -> dict[str, Any]:
    thresholds = table.thresholds if table else None
    return {
        "classes": run.classes,
        "reference_class": table and table.reference_outcome,
        "thresholds": thresholds and thresholds.estimate,
        "threshold_se": thresholds and thresholds.se,
        "confusion": compute_confusion_matrix(run),
    }


def _serialize_coefficients(table: Coefficients) -> list[dict[str, Any]]:
    columns = get_coefficient_columns(table)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _serialize_panel(run: Run, task: Task) -> dict[str, Any]:
    request, tests = run.request, compute_instrument_tests(run, task)
    if not has_panel_roles(request):
        return {}
    absorbed_terms = (term for term in run.pipeline.design.terms if term.is_absorbed)
    return {
        "absorbed": [{"name": term.name, "levels": len(term.absorbed_levels)} for term in absorbed_terms],
        "cluster": request.cluster,
        "endogenous": request.endogenous,
        "instruments": request.instruments,
        "first_stages": [
            {
                "term": stage.term,
                "f": stage.test.statistic,
                "df": stage.test.df,
                "p_value": stage.test.p_value,
                "conditional_f": stage.conditional_f,
                "partial_r2": stage.test.effect,
                "coefficients": _serialize_coefficients(stage.coefficients),
            }
            for stage in (tests.first_stages if tests else ())
        ],
    }


def _serialize_estimates(run: Run, task: Task) -> dict[str, Any]:
    return {
        "smooths": [
            {name: getattr(curve, field) for name, field in _SMOOTH_FIELDS.items()}
            for curve in (() if run.groups else get_smooth_curves(run, task))
        ],
        "variances": [
            asdict(component) for component in (() if run.groups else list_variance_components(run, task))
        ],
        "statistics": compute_statistics(run, task),
    }


def _serialize_group_estimates(run: Run, task: Task) -> dict[str, Any]:
    """Return what one group estimates besides its coefficients."""
    if run.is_multiclass:
        return _serialize_estimates(run, task) | _serialize_classes(run, compute_coefficients(run, task))
    return _serialize_estimates(run, task)


def serialize_run(run: Run, task: Task) -> dict[str, Any]:
    table, rows, search = compute_coefficients(run, task), run.rows, run.search
    caveats = get_caveats(run, task)
    document: dict[str, Any] = to_json_value(
        {
            "model": run.request.model,
            "name": run.name,
            "target": run.request.target,
            "target_type": run.target_type,
            "positive_class": get_positive_class(run),
            "threshold": run.request.threshold if run.target_type == "binary" else None,
            **(_describe_survival_roles(run) if run.target_type == "survival" else {}),
            **(_serialize_classes(run, table) if run.is_multiclass else {}),
            "metric": run.scorer.metric,
            "excluded_columns": list_excluded_columns(run),
            "na_action": resolve_na_action(run.request),
            "filled_columns": [{"name": name, "missing": count} for name, count in rows.filled_counts],
            "target_transform": _describe_target_transform(run),
            "terms": [term.name for term in run.pipeline.design.terms if not term.is_absorbed],
            "params": run.fitted.params,
            "rows": {
                "total": rows.total_count,
                "used": rows.used_count,
                "train": len(rows.train),
                "test": len(rows.test),
            },
            "validation": serialize_validation(run),
            "series": _serialize_series(run, task),
            "metrics": serialize_metrics(run),
            "coefficients": table and _serialize_coefficients(table),
            **_serialize_estimates(run, task),
            **_serialize_panel(run, task.without_progress()),
            **(_serialize_proportional_hazards(run, task) if run.target_type == "survival" else {}),
            **(
                serialize_groups(run, task.without_progress(), _serialize_group_estimates)
                if run.groups
                else serialize_curve(run, task.without_progress())
            ),
            "search": search
            and {
                "best": search.best.params,
                "simplest": search.simplest.params,
                "on_edge": search.boundary_params,
                "candidates": [
                    {"params": candidate.params, **_serialize_loss(search, candidate)}
                    for candidate in search.candidates
                ],
            },
            "checks": [
                {"id": check.id, "level": check.level, "message": f"{check.message} {check.evidence}".strip()}
                for check in run_checks(run, task)
            ],
            "caveats": caveats,
            "warnings": [*map(str, run.dataset.notes), *run.warnings, *caveats],
        }
    )
    return document
