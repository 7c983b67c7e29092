"""Shapley values: one row's prediction as a baseline plus a contribution per predictor."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.prediction.encoding import drop_non_estimable_rows, encode_rows
from regstudio.engine.prediction.feature_summary import (
    FeatureSummary,
    estimate_row_budget,
    get_feature_sample,
    predict_values,
    to_feature_matrix,
)
from regstudio.engine.prediction.lineage import get_source_names, get_step_stages
from regstudio.engine.prediction.new_rows import add_series_columns, prepare_rows, replay_run_steps
from regstudio.engine.prediction.routing import select_row_run
from regstudio.engine.run import Run

_TIME_BUDGET = 0.25
_MAX_PLAYERS = 60
_MAX_BACKGROUND_ROWS = 1_000
_MIN_BACKGROUND_ROWS = 8
_MIN_EXACT_BACKGROUND_ROWS = 100


@dataclass(frozen=True, eq=False)
class Contributions:
    """Sorted by descending magnitude. `baseline + contributions.sum() + other_contribution == prediction`."""

    predictors: tuple[FeatureSummary, ...]
    values: Floats
    contributions: Floats
    # The joint contribution and the count of the predictors beyond `_MAX_PLAYERS`.
    other_contribution: float
    other_count: int
    # The mean prediction over the background sample of training rows.
    baseline: float
    background_row_count: int
    prediction: float
    # True if all coalitions were enumerated, False if permutations were sampled.
    is_exact: bool


def compute_shapley_values(run: Run, table: Dataset, row: int, task: Task) -> Contributions:
    """Return the Shapley values of the row at index `row` of `table`, a valid input to `predict`."""
    row_table = add_series_columns(run, table).take(slice(row, row + 1))
    prepared = prepare_rows(run, row_table)[0]
    if run.request.by:
        return compute_shapley_values(
            select_row_run(run, prepared[run.request.by], 0, task), table, row, task
        )
    encoded = drop_non_estimable_rows(run, encode_rows(run, prepared, is_prepared=True), task)
    if not encoded.usable_mask[0]:
        raise InputError(
            f"Row {row + 1} has no prediction: {'; '.join(note.text for note in encoded.notes)}.",
            code="invalid_value",
        )
    stages = get_step_stages(run)
    source_table = (
        replay_run_steps(run, row_table, stages.early, get_source_names(run))[0] if stages else prepared
    )
    # A new level may be fine for what is computed from it, so it needs a code too.
    columns = [
        replace(
            reference, levels=tuple(dict.fromkeys(reference.levels + source_table[reference.name].levels))
        )
        for reference in get_feature_sample(run, task).columns
    ]
    return _compute_contributions(run, columns, to_feature_matrix(columns, source_table)[0], task)


def _compute_contributions(run: Run, columns: list[Column], values: Floats, task: Task) -> Contributions:
    """Return the Shapley values of `values`, which has one entry per predictor of `get_feature_sample`."""
    sample, budget = get_feature_sample(run, task), estimate_row_budget(run, _TIME_BUDGET)
    top_indices = sample.ranked_indices[:_MAX_PLAYERS]
    player_indices = np.full(len(values), len(top_indices))
    player_indices[top_indices] = np.arange(len(top_indices))
    player_count = int(player_indices.max()) + 1
    is_exact = (
        2**player_count * min(_MIN_EXACT_BACKGROUND_ROWS, len(sample.values)) <= budget or player_count <= 3
    )
    coalition_count = 2**player_count if is_exact else 2 * (player_count + 1)
    background = sample.values[
        : min(_MAX_BACKGROUND_ROWS, max(_MIN_BACKGROUND_ROWS, budget // coalition_count))
    ]
    if is_exact:
        subsets = (np.arange(coalition_count)[:, None] >> np.arange(player_count)) & 1 == 1
        coalitions = np.broadcast_to(subsets, (len(background), coalition_count, player_count))
    else:
        positions = _sample_permutations(len(background), player_count, run.request.seed)
        coalitions = (positions[:, :, None, :] < np.arange(player_count + 1)[:, None]).reshape(
            -1, coalition_count, player_count
        )
    mixed = np.where(coalitions[:, :, player_indices], values, background[:, None, :])
    with limit_blas_threads():
        coalition_values = predict_values(run, columns, mixed.reshape(-1, len(values)), task).reshape(
            -1, coalition_count
        )
    is_defined = np.isfinite(coalition_values).all(axis=1)
    if not is_defined.any():
        raise InputError(
            "The model's terms are undefined when this row's values are mixed with other rows'.",
            code="invalid_value",
        )
    coalition_values = coalition_values[is_defined]
    if is_exact:
        contributions = _compute_exact_values(coalition_values.mean(axis=0), subsets)
    else:
        gains = np.diff(coalition_values.reshape(len(coalition_values), 2, -1), axis=2)
        contributions = np.take_along_axis(gains, positions[is_defined], axis=2).mean(axis=(0, 1))
    order = np.argsort(-np.abs(contributions[: len(top_indices)]), kind="stable")
    return Contributions(
        tuple(replace(sample.predictors[index], column=columns[index]) for index in top_indices[order]),
        values[top_indices[order]],
        contributions[order],
        float(contributions[len(top_indices) :].sum()),
        len(values) - len(top_indices),
        float(coalition_values[:, 0].mean()),
        len(coalition_values),
        float(coalition_values[0, -1]),
        is_exact,
    )


def _sample_permutations(count: int, player_count: int, seed: int) -> Ints:
    """Return each player's position in `count` random permutations and in their reverses."""
    forward = np.random.default_rng([seed, 2]).permuted(np.tile(np.arange(player_count), (count, 1)), axis=1)
    return np.stack([forward, player_count - 1 - forward], axis=1)


def _compute_exact_values(coalition_values: Floats, subsets: Mask) -> Floats:
    player_count = subsets.shape[1]
    size_weights = np.array(
        [1 / (player_count * math.comb(player_count - 1, size)) for size in range(player_count)]
    )
    contributions = np.empty(player_count)
    for player in range(player_count):
        excluded = np.flatnonzero(~subsets[:, player])
        contributions[player] = size_weights[subsets[excluded].sum(axis=1)] @ (
            coalition_values[excluded + 2**player] - coalition_values[excluded]
        )
    return contributions
