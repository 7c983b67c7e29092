"""Parameter grids: expansion to candidates, the simplest candidate and boundary detection."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from regstudio.core import limits
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params, find_param
from regstudio.engine.fit_context import FitContext
from regstudio.engine.run import Candidate
from regstudio.models.spec import Grid, ModelSpec


def build_default_grid(context: FitContext) -> Grid:
    """Return the model's search space for the training rows, without the parameters that the user set."""
    data = context.build_fold(context.rows.train, context.rows.train[:0]).training_data
    space = context.spec.get_search_space(data, context.params)
    return {name: values for name, values in space.items() if name not in context.request.params}


def expand_grid(spec: ModelSpec, grid: Grid) -> list[Params]:
    axes = {}
    for name, values in grid.items():
        param = find_param(spec.params, name, spec.name)
        # Deduplicate by repr, because 1 and 1.0 can be different parameter values.
        axes[name] = list({repr(value): value for value in map(param.parse, values)}.values())
        if not axes[name]:
            raise InputError(f"The grid gives no values for {name}.", code="invalid_option")
    count = math.prod(map(len, axes.values()))
    limits.require_within_limit(
        count, limits.MAX_GRID_CANDIDATES, "candidates", "Give the grid fewer values."
    )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def select_simplest_candidate(spec: ModelSpec, candidates: Sequence[Candidate]) -> Candidate:
    """Return the candidate whose parameters rank closest to their `simpler_end`. Lower MSE breaks ties."""
    ranks = [0.0] * len(candidates)
    for param in spec.params:
        if param.simpler_end and param.name in candidates[0].params:
            magnitudes = [_to_magnitude(candidate.params[param.name]) for candidate in candidates]
            order = sorted(
                {magnitude for magnitude in magnitudes if not math.isnan(magnitude)},
                reverse=param.simpler_end == "high",
            )
            rank_by_magnitude = {magnitude: rank / len(order) for rank, magnitude in enumerate(order)}
            ranks = [
                rank + rank_by_magnitude.get(magnitude, 0.5)
                for rank, magnitude in zip(ranks, magnitudes, strict=True)
            ]
    return min(zip(ranks, candidates, strict=True), key=lambda pair: (pair[0], pair[1].loss))[1]


def find_boundary_params(
    spec: ModelSpec, candidates: Sequence[Candidate], best: Candidate
) -> tuple[str, ...]:
    return tuple(
        param.name
        for param in spec.params
        if param.name in best.params and param.kind != "bool" and _is_on_boundary(param, candidates, best)
    )


def _is_on_boundary(param: Param, candidates: Sequence[Candidate], best: Candidate) -> bool:
    value = _to_magnitude(best.params[param.name])
    others = [candidate for candidate in candidates if _to_magnitude(candidate.params[param.name]) != value]
    magnitudes = [
        magnitude
        for candidate in others
        if not math.isnan(magnitude := _to_magnitude(candidate.params[param.name]))
    ]
    if not magnitudes or not param.min_value < value < param.max_value:
        return False
    # If the error has plateaued, a wider range would not reduce it.
    is_improving = all(not candidate.loss <= best.loss * 1.001 for candidate in others)
    return is_improving and (value < min(magnitudes) or value > max(magnitudes))


def _to_magnitude(value: Any) -> float:
    """Convert a parameter value to a sortable float: None (no limit) is infinity, and a keyword is NaN."""
    return math.inf if value is None else math.nan if isinstance(value, str) else float(value)
