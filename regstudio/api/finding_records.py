"""Findings as the JSON-serializable records of `Result.list_findings` and `regstudio fit --json`."""

import math
from typing import Any

from regstudio.engine.effects import Predictor
from regstudio.report.findings import StatedFinding


def serialize_finding(stated: StatedFinding) -> dict[str, Any]:
    finding, moderator = stated.finding, stated.finding.moderator
    return {
        "predictor": finding.predictor.name,
        "text": stated.text,
        **({} if stated.outcome is None else {"outcome": stated.outcome}),
        "moderator": moderator and moderator.name,
        "changes": [
            {
                "from": _serialize_value(finding.predictor, change.start),
                "to": _serialize_value(finding.predictor, change.end),
                "group": _serialize_value(moderator, change.group),
                "mean_from": change.start_mean,
                "mean_to": change.end_mean,
                "difference": change.difference,
                "ci_low": change.ci_low if math.isfinite(change.ci_low) else None,
                "ci_high": change.ci_high if math.isfinite(change.ci_high) else None,
            }
            for change in finding.all_changes
        ],
    }


def _serialize_value(predictor: Predictor | None, value: float | None) -> str | float | None:
    if predictor is None or value is None:
        return None
    return value if predictor.column.kind == "numeric" else predictor.format_value(value)
