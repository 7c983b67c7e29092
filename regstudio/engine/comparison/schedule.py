"""The order of a comparison's fits, and which of them may be stopped early."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from regstudio.core.errors import InputError
from regstudio.engine.model_selection.blending import with_blend_time_limit
from regstudio.engine.request import Request
from regstudio.models.common.ensemble_members import Member
from regstudio.models.common.ensemble_portfolio import select_members
from regstudio.models.registry import get_model
from regstudio.models.spec import DataSummary

_MIN_COST = 1e-3
# A model is slow if one fit is estimated to take this long.
_MIN_SLOW_SECONDS = 0.025
# A linear model, which users look for on a table of any size, must take this long, and also this fraction
# of the time of the ensemble's slowest member.
_MIN_SLOW_LINEAR_SECONDS = 0.1
_MIN_SLOW_FRACTION = 0.1


@dataclass(frozen=True)
class ScheduledFit:
    request: Request
    # The estimated seconds of one fit.
    cost: float
    # Whether it is stopped if its first folds are clearly behind the best run so far.
    is_raced: bool = False


def build_schedule(requests: Sequence[Request], summary: DataSummary, can_race: bool) -> list[ScheduledFit]:
    """Return the quick models and the ensemble's members, then the ensemble, then the slow models."""
    blends = [request for request in requests if get_model(request.model).tags.is_blend]
    members = [member for request in blends for member in _list_members(request, summary)]
    reused_ids = {member.model_id for member in members if member.is_plain} & {
        request.model for request in requests
    }
    member_costs = {member: member.estimate_cost(summary) for member in members}
    min_slow_linear_cost = max(
        _MIN_SLOW_LINEAR_SECONDS, _MIN_SLOW_FRACTION * max(member_costs.values(), default=0)
    )
    blend_cost = sum(
        cost
        for member, cost in member_costs.items()
        if not (member.is_plain and member.model_id in reused_ids)
    )

    def schedule_fit(request: Request) -> ScheduledFit:
        if request in blends:
            return ScheduledFit(request, blend_cost + _MIN_COST)
        cost = _estimate_cost(request, summary)
        is_slow = cost >= (
            min_slow_linear_cost if get_model(request.model).tags.is_linear else _MIN_SLOW_SECONDS
        )
        is_raced = can_race and is_slow and request.model not in reused_ids
        return ScheduledFit(request, cost + _MIN_COST, is_raced)

    return sorted(
        map(schedule_fit, requests), key=lambda fit: (fit.is_raced, fit.request in blends, fit.cost)
    )


def _list_members(request: Request, summary: DataSummary) -> list[Member]:
    # Invalid parameters are reported by the fit.
    with suppress(InputError):
        params = get_model(request.model).complete_params(with_blend_time_limit(request).params)
        return select_members(summary, params)
    return []


def _estimate_cost(request: Request, summary: DataSummary) -> float:
    """Return 0 for an incompatible model, which is skipped at once and must not count toward the progress."""
    spec = get_model(request.model)
    with suppress(InputError):
        params = spec.complete_params(request.params)
        return 0 if spec.get_incompatibility(summary, params) else spec.estimate_cost(summary, params)
    return 0
