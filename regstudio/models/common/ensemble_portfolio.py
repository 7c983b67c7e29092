"""The ensemble's candidate members, and their selection by name or by time limit."""

import math
from collections.abc import Mapping

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.params import Param, Params
from regstudio.models.common.ensemble_members import Member
from regstudio.models.common.log_scale import find_log_origin
from regstudio.models.spec import DataSummary

# Five folds and the final fit.
FITS_PER_MEMBER = 6
# Under the automatic time limit, a member beyond the standard ones must be plain and take at most this long.
_MAX_OPTIONAL_SECONDS = 1.5
_STANDARD_MEMBERS = (
    Member("ridge", "Ridge", "A penalised linear model.", "ridge"),
    Member("boosting", "Gradient boosting", "Boosted trees.", "boosting"),
    Member("mlp", "Neural network", "A network that follows sharp bends.", "mlp"),
    Member(
        "log_mlp",
        "Neural network on logs",
        "A smooth network on the logarithms of skewed columns, which captures ratios and products.",
        "mlp",
        {"n_bins": 0},
        uses_log_scale=True,
    ),
    Member(
        "trend_boosting",
        "Boosting after a trend",
        "A linear trend in the logarithms of skewed columns, corrected by boosted trees.",
        "boosting",
        {"max_features": 0.5, "min_samples_leaf": 5, "max_depth": 4},
        uses_log_scale=True,
        has_trend=True,
    ),
    Member(
        "log_boosting",
        "Boosting on logs",
        "Boosted trees for the logarithm of a skewed target, with levels ordered by their mean.",
        "boosting",
        {"max_depth": 5, "max_leaf_nodes": 16, "min_samples_leaf": 3},
        uses_log_scale=True,
        merges_levels=True,
        needs_skewed_target=True,
        # With more rows it is the slowest member, and the others leave it little to add.
        max_rows=5_000,
    ),
)
_OPTIONAL_MEMBERS = (
    # Fully grown trees on more rows seldom get a weight, and would make a saved project very large.
    Member("extra_trees", "Extra trees", "Trees with random thresholds.", "extra_trees", max_rows=2_000),
    Member("gaussian_process", "Gaussian process", "A smooth surface.", "gaussian_process", max_rows=2_000),
    Member(
        "deep_boosting",
        "Deep boosting",
        "Larger boosted trees, for intricate targets with little noise.",
        "boosting",
        {"max_depth": 12, "max_leaf_nodes": 96, "max_features": 0.5, "min_samples_leaf": 4},
    ),
    Member(
        "wide_mlp",
        "Wide neural network",
        "The average of four larger networks on the logarithms of skewed columns.",
        "mlp",
        {"hidden_layer_sizes": "128x128x64", "n_bins": 4, "n_networks": 4, "learning_rate_init": 0.003},
        uses_log_scale=True,
    ),
    Member(
        "forest",
        "Random forest",
        "Averaged trees with at least five rows per leaf.",
        "forest",
        {"max_features": 0.35, "min_samples_leaf": 5},
    ),
)
# In the order in which a time limit admits them.
PORTFOLIO = {member.name: member for member in (*_STANDARD_MEMBERS, *_OPTIONAL_MEMBERS)}

TIME_LIMIT = Param(
    "time_limit",
    "float",
    "auto",
    "Time limit",
    "The seconds to spend, validation included; more admits more members. They are estimated for one core "
    "from the table's size, so that the result is the same on any machine.",
    choices=("auto",),
    min_value=0,
    exclusive="low",
    slider_range=(1, 3_600),
    log_scale=True,
    simpler_end="low",
)
MEMBERS = Param(
    "members",
    "text",
    "auto",
    "Members",
    "The members to weigh, such as 'ridge, boosting', or fixed weights, such as 'ridge=0.3, boosting=0.7'; "
    f"auto lets the time limit choose among {', '.join(PORTFOLIO)}.",
    is_advanced=True,
)


def _parse_members(params: Params) -> dict[str, str]:
    """Return the text of each named member's weight, which is empty if it has none."""
    text = (params[MEMBERS.name] or "").casefold()
    entries = [entry.partition("=") for entry in text.split(",") if entry.strip() not in ("", "auto")]
    weights = {name.strip(): weight.strip() for name, _, weight in entries}
    for name in weights:
        if name not in PORTFOLIO:
            hint = suggest_name(name, PORTFOLIO)
            raise InputError(f"The ensemble has no member '{name}'. {hint}", code="unknown_name")
    if len(weights) < len(entries):
        raise InputError(f"members must name each member once, not '{text}'.", code="invalid_option")
    return weights


def parse_weights(params: Params) -> dict[str, float] | None:
    """Return the positive fixed weights, scaled to the sum 1, or None if the weights are to be selected."""
    texts = _parse_members(params)
    if not any(texts.values()):
        return None
    try:
        weights = {name: float(text) for name, text in texts.items()}
    except ValueError:
        weights = {}
    if not (0 < (total := sum(weights.values())) < math.inf and min(weights.values()) >= 0):
        raise InputError(
            "members must give every member a weight of at least 0, with a positive sum, as in "
            f"'ridge=0.3, boosting=0.7', not '{params[MEMBERS.name]}'.",
            code="invalid_option",
        )
    return {name: weight / total for name, weight in weights.items() if weight}


def with_weights(params: Params, weights: Mapping[str, float]) -> Params:
    """Return `params` with the nonzero `weights` fixed, largest first."""
    ordered = sorted(weights.items(), key=lambda entry: -entry[1])
    return {**params, MEMBERS.name: ", ".join(f"{name}={weight:.6g}" for name, weight in ordered if weight)}


def select_members(shape: DataSummary, params: Params, y: Floats | None = None) -> list[Member]:
    """Return the named members, or those that suit the target `y` and the time limit: at least one."""
    if names := parse_weights(params) or _parse_members(params):
        return [PORTFOLIO[name] for name in names]
    # A `DataSummary` has no target type, so any target from 0 to 1 is taken as binary.
    is_binary = (shape.target_min, shape.target_max) == (0, 1)
    is_skewed = y is None or not np.isnan(find_log_origin(y))
    costs = {
        member: FITS_PER_MEMBER * member.estimate_cost(shape)
        for member in PORTFOLIO.values()
        if shape.row_count <= member.max_rows
        and (member.accepts_binary or not is_binary)
        and (is_skewed or not member.needs_skewed_target)
    }
    if (remaining_seconds := params[TIME_LIMIT.name]) == "auto":
        return [
            member
            for member, cost in costs.items()
            if member in _STANDARD_MEMBERS or (member.is_plain and cost <= _MAX_OPTIONAL_SECONDS)
        ]
    members: list[Member] = []
    for member, cost in costs.items():
        if cost <= remaining_seconds or not members:
            members.append(member)
            remaining_seconds -= cost
    return members
