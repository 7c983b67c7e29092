"""Suggests an analysis that suits the structure of the data better than the draft does."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regstudio.data.formula.random_terms import RandomTerm
from regstudio.engine.forecasting.time_columns import list_time_columns
from regstudio.engine.preprocessing.counts import is_likely_count
from regstudio.engine.request import Request
from regstudio.engine.request_edits import without_column
from regstudio.engine.row_structure.sampling import SAMPLE_SIZE, sample_strided
from regstudio.engine.row_structure.subjects import detect_subject_column
from regstudio.models.registry import MIXED_MODEL_ID
from regstudio.session.draft import with_model
from regstudio.session.draft_preview import DraftPreview
from regstudio.session.target_type import with_target_type


@dataclass(frozen=True)
class Suggestion:
    kind: Literal["subjects", "series", "counts"]
    # The subject column, the time column or the target.
    column: str
    message: str
    button_text: str


def suggest_analysis(preview: DraftPreview) -> Suggestion | None:
    """Return the most important suggestion that the draft of `preview` does not already follow."""
    request, table = preview.request, preview.table
    if preview.error_message or preview.row_selection is None or preview.fold_plan is None:
        return None
    if preview.target_type not in ("continuous", "binary") or request.instruments:
        return None
    rows, target = np.flatnonzero(preview.row_selection.mask), request.target
    has_grouping = request.random_terms or request.absorb or request.cluster or request.group or request.by
    subject = None if has_grouping else detect_subject_column(table, request, rows)
    if subject and subject.correlation:
        message = f"Rows repeat by {subject.name}, so they are not independent."
        return Suggestion("subjects", subject.name, message, "Fit a mixed model")
    if preview.target_type != "continuous":
        return None
    time = preview.fold_plan.time_column
    if time and preview.fold_plan.scheme == "time" and time in list_time_columns(table):
        message = f"{target} is a series over {time}. A forecast follows its trend and seasons."
        return Suggestion("series", time, message, "Forecast it")
    is_unchosen = request.target_type == "auto" and not request.target_transform
    if is_unchosen and is_likely_count(table[target].values[sample_strided(rows, SAMPLE_SIZE)]):
        message = f"{target} looks like a count. A model for counts never predicts below 0."
        return Suggestion("counts", target, message, "Fit it as a count")
    return None


def apply_suggestion(suggestion: Suggestion, draft: Request, preview: DraftPreview) -> Request:
    """Return `draft` with the count model or the mixed model of `suggestion`."""
    if suggestion.kind == "counts":
        return with_target_type(draft, "count", preview.table)
    draft = replace(
        without_column(draft, suggestion.column), random_terms=(RandomTerm((suggestion.column,)),)
    )
    return with_model(draft, MIXED_MODEL_ID, preview.has_classes)
