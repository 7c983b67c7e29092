"""Hyperparameter grid search."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.errors import Cancelled, InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.candidate_evaluation import CandidateEvaluator
from regstudio.engine.model_selection.cross_validation import OutOfFold
from regstudio.engine.model_selection.grid import (
    build_default_grid,
    expand_grid,
    find_boundary_params,
    select_simplest_candidate,
)
from regstudio.engine.run import Candidate, SearchResult


def run_search(context: FitContext, task: Task) -> tuple[SearchResult, OutOfFold] | None:
    """Return the search result and the nested out-of-fold predictions, or None if the grid is empty."""
    tuning, folds = context.request.tuning, context.rows.folds
    grid = tuning and (tuning.grid or build_default_grid(context))
    if not tuning or not grid:
        return None
    if folds is None:
        raise InputError("Tuning needs cross-validation. Set at least 2 folds.", code="invalid_option")
    if tuning.time_limit is not None and not tuning.time_limit > 0:
        raise InputError(
            f"The time limit must be above 0 seconds, not {tuning.time_limit}.", code="invalid_option"
        )
    if context.scorer.metric == "auc" and folds.count == len(context.rows.train):
        raise InputError(
            "Tuning by AUC needs both classes in a fold. Use fewer folds, or tune by log loss.",
            code="invalid_option",
        )
    grid_params = expand_grid(context.spec, grid)
    unique_params, unique_indices = _deduplicate_params(context, grid_params)
    evaluator = CandidateEvaluator(context, folds, unique_params, tuning.time_limit)
    try:
        evaluator.evaluate_candidates(task)
    except Cancelled:
        if not np.isfinite(evaluator.compute_mean_losses()).any() or not task.try_resume():
            raise
    losses = evaluator.compute_mean_losses()
    if not np.isfinite(losses).any():
        raise InputError(
            f"No candidate could be fitted. {evaluator.error_message}".strip(), code="no_model_fitted"
        )
    candidates = [
        Candidate(params, float(losses[index]))
        for params, index in zip(grid_params, unique_indices, strict=True)
        if evaluator.is_done[index]
    ]
    best_index = int(np.nanargmin(losses))
    best = Candidate(grid_params[unique_indices.index(best_index)], float(losses[best_index]))
    standard_error = evaluator.compute_standard_error(best_index)
    simplest = select_simplest_candidate(
        context.spec, [candidate for candidate in candidates if candidate.loss <= best.loss + standard_error]
    )
    result = SearchResult(
        tuple(candidates),
        best,
        simplest,
        standard_error,
        find_boundary_params(context.spec, candidates, best),
        len(grid_params),
        context.scorer.metric,
    )
    return result, evaluator.build_nested_predictions(np.isfinite(losses))


def _deduplicate_params(context: FitContext, grid_params: Sequence[Params]) -> tuple[list[Params], list[int]]:
    """Return the distinct complete parameter sets, and the index into them of each of `grid_params`.

    Inapplicable parameters are reset to their defaults, so candidates that differ only in those are merged.
    """
    index_by_key: dict[str, int] = {}
    unique_params: list[Params] = []
    unique_indices = []
    conditional = [
        param for param in context.spec.params if param.depends_on and param.name in grid_params[0]
    ]
    for overrides in grid_params:
        params = {**context.params, **overrides}
        params |= {param.name: param.default for param in conditional if not param.is_applicable(params)}
        unique_indices.append(index_by_key.setdefault(repr(params), len(unique_params)))
        if unique_indices[-1] == len(unique_params):
            unique_params.append(params)
    return unique_params, unique_indices
