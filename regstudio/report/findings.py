"""A run's largest findings, as the window, the command line and reports state them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.class_views import list_class_views
from regstudio.engine.comparison.baseline import (
    MIN_DEVIANCE_FRACTION,
    compute_explained_deviance,
    is_better_than_mean,
)
from regstudio.engine.effects import Predictor, get_effect_model, get_predictors
from regstudio.engine.effects.findings import Finding, compute_finding, has_free_interactions, rank_predictors
from regstudio.engine.inference import compute_vif
from regstudio.engine.run import Run, cache_per_run
from regstudio.report.document import Bullets, Paragraph
from regstudio.report.outcome import describe_outcome
from regstudio.report.redaction import find_identifying_columns
from regstudio.report.sentences import describe_finding, has_effect

LEADING_COUNT = 3
# Predictors without an estimable effect are skipped, up to this many.
_MAX_SKIPPED_COUNT = 5
_RERANKED_COUNT = 6


@dataclass(frozen=True, eq=False)
class StatedFinding:
    finding: Finding
    text: str
    # For a multiclass run, the class whose probability `finding` describes.
    outcome: str | None = None


@cache_per_run
def _get_finding_cache(run: Run, task: Task) -> dict[tuple[str, bool], StatedFinding]:
    return {}


def get_stated_finding(run: Run, predictor: Predictor, task: Task, resample: bool = True) -> StatedFinding:
    if run.is_multiclass:
        view = _select_class_view(run, predictor, task.without_progress())
        return replace(get_stated_finding(view, predictor, task, resample), outcome=view.classes[1])
    cache, key = _get_finding_cache(run, task), (predictor.name, resample)
    if key not in cache:
        with limit_blas_threads():
            excluded_names = find_identifying_columns(run)
            finding = compute_finding(run, predictor, task, excluded_names=excluded_names, resample=resample)
        text = describe_finding(finding, describe_outcome(run))
        if has_effect(finding) and predictor.name in _find_collinear_predictors(run, task):
            text += f" Other predictors nearly determine {predictor.label}, so do not read this on its own."
        cache[key] = StatedFinding(finding, text)
    return cache[key]


def _find_collinear_predictors(run: Run, task: Task) -> dict[str, float]:
    """Map each predictor that others nearly determine to its spread over the spread that they leave."""
    if not run.spec.linearize or run.spec.tags.has_equation or run.is_multiclass:
        return {}
    vifs = compute_vif(run, task.without_progress()) or ()
    terms = dict(zip((term.name for term in run.pipeline.design.terms), run.pipeline.terms, strict=False))
    return {
        name: vif.adjusted
        for vif in vifs
        if vif.is_collinear and vif.term in terms
        for name in get_term_columns([terms[vif.term]])
    }


def _select_class_view(run: Run, predictor: Predictor, task: Task) -> Run:
    """Return the class that `predictor` moves most, or the highest ordered one if it moves half as much."""
    views = list_class_views(run)
    sizes = [rank_predictors(view, task).get(predictor, 0.0) for view in views]
    prefers_highest = run.target_type == "ordered" and 2 * sizes[-1] >= max(sizes)
    return views[-1 if prefers_highest else sizes.index(max(sizes))]


def list_findings(
    run: Run, task: Task, count: int = LEADING_COUNT, resample: bool = True
) -> list[StatedFinding]:
    """Return up to `count` findings, largest first. Identifiers have none, since they would quote a cell.

    If `resample` is False, nothing is refitted, so only models with a covariance have intervals.
    """
    if run.spec.family == "Baseline":
        return []
    identifying_names, findings = find_identifying_columns(run), list[StatedFinding]()
    ranked = rank_predictors(run, task.without_progress())
    candidates = [key for key, size in ranked.items() if size > 0 and key.name not in identifying_names]
    # A subject's number is a label, so a slope along it means nothing.
    subject_names = (run.request.group, run.subject_scores and run.subject_scores.column)
    candidates = [key for key in candidates if key.is_categorical or key.name not in subject_names]
    # A collinear predictor counts only by how far it varies while the others are held fixed.
    inflations = _find_collinear_predictors(run, task)
    candidates.sort(key=lambda key: -ranked[key] / inflations.get(key.name, 1))
    if has_free_interactions(run):
        # Such a model's spread can come from atypical rows alone, so the stated size counts equally.
        candidates[:_RERANKED_COUNT] = sorted(
            candidates[:_RERANKED_COUNT], key=lambda key: -ranked[key] * _measure_change(run, key, task)
        )
    if resample and candidates:
        # The refits take most of the time, and `get_stated_finding` would run them without progress.
        get_effect_model(list_class_views(run)[0], task)
    for predictor in candidates[: count + _MAX_SKIPPED_COUNT]:
        if len(findings) < count and has_effect(
            (stated := get_stated_finding(run, predictor, task, resample)).finding
        ):
            findings.append(stated)
    return findings


def _measure_change(run: Run, predictor: Predictor, task: Task) -> float:
    """Return the largest stated difference, scaled to the predictor's typical range if it is an increment."""
    finding = get_stated_finding(run, predictor, task, resample=False).finding
    size = max((abs(change.difference) for change in finding.all_changes), default=0.0)
    if finding.increment and finding.all_changes:
        change = finding.all_changes[0]
        return size * float(np.ptp(predictor.default_values)) / (change.end - change.start)
    return size


def list_leading_findings(run: Run, task: Task, resample: bool = False) -> list[StatedFinding]:
    """Return the findings for a summary, which is still shown if they exceed a limit."""
    try:
        return [] if run.groups else list_findings(run, task, resample=resample)
    except InputError as error:
        if error.code not in ("limit_exceeded", "out_of_memory"):
            raise
        return []


def describe_basis(run: Run, task: Task) -> str:
    text = "The findings are associations in the data, not proof of cause"
    if run.request.instruments:
        endogenous = run.request.endogenous
        text = (
            f"The effect of {formatting.format_list(endogenous)} is causal only if the instruments are valid"
        )
        if all(predictor.name in endogenous for predictor in get_predictors(run, task).main):
            return f"{text}."
        return f"{text}. Other findings are associations. All take the other predictors at typical values."
    if len(get_predictors(run, task).main) > 1:
        return f"{text}, and take the other predictors at typical values."
    return f"{text}."


def describe_weak_model(run: Run, task: Task) -> str:
    """Return a warning if cross-validation shows no predictive skill, or else ""."""
    if run.is_instrumented or not run.metrics.cv or is_better_than_mean(run, task.without_progress()):
        return ""
    # One extrapolated row can ruin the squared error of a count model whose effects are far beyond chance.
    if compute_explained_deviance(run, task.without_progress(), math.inf) >= MIN_DEVIANCE_FRACTION:
        return ""
    baseline = "chance" if run.target_type == "survival" else "the average"
    return f"The model does not clearly predict better than {baseline}, so these findings could be chance."


def build_finding_blocks(run: Run, findings: list[StatedFinding], task: Task) -> list[Bullets | Paragraph]:
    if not findings:
        return []
    note = f"{describe_basis(run, task)} {describe_weak_model(run, task)}".strip()
    return [Bullets(tuple(stated.text for stated in findings)), Paragraph(note, "muted")]
