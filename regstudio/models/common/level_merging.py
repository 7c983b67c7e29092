"""Merges a category's dummies into one column of level means, so that a tree can split off several levels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.models.spec import TrainingData

# Each level's mean is shrunk as if it had this many more rows at the overall mean.
_SMOOTHING_ROWS = 10
LEVEL_MERGING_SCRIPT = f"""\
def fit_with_merged_levels(fit, X, y, weights, starts):
    # The columns from each of `starts` to the next are one category's dummies, or a single column.
    row_weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    deviations = row_weights * (y - np.average(y, weights=row_weights))
    widths = np.diff([*starts, X.shape[1]])
    is_dummy, effects = np.repeat(widths > 1, widths), np.ones(X.shape[1])
    effects[is_dummy] = deviations @ X[:, is_dummy] / (row_weights @ X[:, is_dummy] + {_SMOOTHING_ROWS})
    model = fit(np.add.reduceat(X * effects, starts, axis=1), y, weights, None)
    return lambda X, offset: model(np.add.reduceat(X * effects, starts, axis=1), None)
"""


@dataclass(frozen=True, eq=False)
class LevelMerger:
    # The first original column of each merged column.
    starts: Ints
    # Per original column: a dummy's level effect, or 1.
    effects: Floats

    def merge_rows(self, x: Floats) -> Floats:
        return np.asfortranarray(np.add.reduceat(x * self.effects, self.starts, axis=1))

    def merge_problem(self, problem: TrainingData) -> TrainingData:
        return replace(problem, x=self.merge_rows(problem.x), names=(), terms=())

    def to_state(self) -> dict[str, Array]:
        return {"merged_starts": self.starts, "level_effects": self.effects}

    @staticmethod
    def from_state(state: Mapping[str, Array]) -> LevelMerger | None:
        return (
            LevelMerger(state["merged_starts"], state["level_effects"]) if "merged_starts" in state else None
        )


def fit_level_merger(problem: TrainingData) -> LevelMerger | None:
    """Return None if no category has more than two columns."""
    terms = [term for term in problem.terms if term.is_categorical and len(term.factors) == 1]
    if not (column_lists := [list(term.columns) for term in terms if len(term.columns) > 2]):
        return None
    weights = problem.row_weights / problem.row_weights.mean()
    deviations = weights * (problem.y - np.average(problem.y, weights=weights))
    effects, is_start = np.ones(problem.x.shape[1]), np.ones(problem.x.shape[1], bool)
    for columns in column_lists:
        dummies = problem.x[:, columns]
        effects[columns] = deviations @ dummies / (weights @ dummies + _SMOOTHING_ROWS)
        is_start[columns[1:]] = False
    return LevelMerger(np.flatnonzero(is_start), effects)
