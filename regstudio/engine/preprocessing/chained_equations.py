"""Draws missing predictor values by chained equations (van Buuren, 2018).

Each conditional model's parameters are drawn too, so that Rubin's rules apply to the imputations.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array, Floats, Ints, Mask
from regstudio.core.task import Task
from regstudio.data.dataset import Column

_ITERATION_COUNT = 5
_DONOR_COUNT = 5
# The conditional models treat a column's least frequent levels beyond this count as one class.
_MAX_CLASS_COUNT = 30
# A numeric column with fewer distinct values is imputed with observed values only.
_MIN_CONTINUOUS_VALUES = 20
# Relative to the row count. It keeps the Gram matrix of collinear predictors invertible.
_RIDGE_PENALTY = 1e-8


class ChainedImputer:
    """Imputes `columns` from each other, from `outcomes` and from `auxiliaries`, which are both complete.

    `interactions` maps a column's name to the names of the columns that it interacts with. The numeric
    columns in `restricted_names` get observed values only, because a function of them must stay defined.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        outcomes: Sequence[Floats],
        auxiliaries: Sequence[Floats],
        interactions: Mapping[str, Collection[str]],
        restricted_names: Collection[str],
    ) -> None:
        self._columns = {column.name: column for column in columns if column.missing_count < column.row_count}
        self._class_maps = {
            name: _map_levels_to_classes(column) for name, column in self._columns.items() if column.is_coded
        }
        self._outcome = _standardize_columns(outcomes[0][:, None])
        self._fixed_block = _standardize_columns(np.column_stack([*outcomes, *auxiliaries]))
        self._interactions = interactions
        self._incomplete_names = [name for name, column in self._columns.items() if column.missing_count]
        self._continuous_names = {
            name
            for name in self._incomplete_names
            if name not in self._class_maps
            and name not in restricted_names
            and len(np.unique(self._columns[name].values)) > _MIN_CONTINUOUS_VALUES
        }
        column_count = len(columns) + sum(int(classes.max()) for classes in self._class_maps.values())
        limits.require_memory(
            32 * len(self._outcome) * column_count, "Multiple imputation", "Use fewer predictors."
        )

    def draw_columns(self, rng: np.random.Generator, task: Task) -> list[Column]:
        """Return one imputation of each column that has both missing and observed values."""
        values = {name: column.values.copy() for name, column in self._columns.items()}
        masks = {name: self._columns[name].missing for name in self._incomplete_names}
        for name, is_missing in masks.items():
            values[name][is_missing] = rng.choice(values[name][~is_missing], np.count_nonzero(is_missing))
        blocks = {name: self._encode_column(name, values[name]) for name in values}
        for _ in range(_ITERATION_COUNT if len(masks) > 1 else 1):
            for name, is_missing in masks.items():
                task.check_cancelled()
                x, observed = self._build_predictors(name, blocks), values[name][~is_missing]
                if name in self._class_maps:
                    drawn = observed[_draw_class_donors(x, self._class_maps[name][observed], is_missing, rng)]
                else:
                    drawn = _draw_numbers(x, observed, is_missing, name in self._continuous_names, rng)
                values[name][is_missing] = drawn
                blocks[name] = self._encode_column(name, values[name])
        return [replace(self._columns[name], values=values[name]) for name in masks]

    def _encode_column(self, name: str, values: Array) -> Floats:
        if (classes := self._class_maps.get(name)) is None:
            return _standardize_columns(values[:, None])
        return _standardize_columns(classes[values][:, None] == np.arange(1, classes.max() + 1))

    def _build_predictors(self, name: str, blocks: Mapping[str, Floats]) -> Floats:
        others = {other: block for other, block in blocks.items() if other != name}
        # Under an interaction, the slope of this column on the outcome depends on the other column.
        partners = self._interactions.get(name, ())
        products = [block * self._outcome for other, block in others.items() if other in partners]
        return np.hstack([np.ones_like(self._outcome), self._fixed_block, *others.values(), *products])


def _standardize_columns(x: Array) -> Floats:
    stds = x.std(axis=0)
    standardized: Floats = (x - x.mean(axis=0)) / np.where(stds > 0, stds, 1)
    return standardized


def _map_levels_to_classes(column: Column) -> Ints:
    """Return each level's rank by descending frequency, limited to the classes that are observed."""
    counts = np.bincount(column.values[~column.missing], minlength=len(column.levels))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    classes: Ints = np.minimum(ranks, min(int(np.count_nonzero(counts)), _MAX_CLASS_COUNT) - 1)
    return classes


def _draw_numbers(
    x: Floats, observed: Floats, is_missing: Mask, is_continuous: bool, rng: np.random.Generator
) -> Floats:
    """Draw by Bayesian linear regression if `is_continuous`, else by predictive mean matching."""
    x_observed, row_count = x[~is_missing], len(observed)
    gram = x_observed.T @ x_observed + _RIDGE_PENALTY * row_count * np.eye(x.shape[1])
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    # Directions that the observed rows do not span would get an arbitrarily large variance.
    is_spanned = eigenvalues > 10 * _RIDGE_PENALTY * row_count
    root = eigenvectors[:, is_spanned] / np.sqrt(eigenvalues[is_spanned])
    mean = observed.mean()
    coef = root @ (root.T @ (x_observed.T @ (observed - mean)))
    fitted, df = mean + x_observed @ coef, row_count - root.shape[1]
    if df < 3:
        # The regression would interpolate, so this is the approximate Bayesian bootstrap.
        return rng.choice(rng.choice(observed, row_count), np.count_nonzero(is_missing))
    sigma = np.sqrt(np.sum((observed - fitted) ** 2) / rng.chisquare(df))
    predicted: Floats = mean + x[is_missing] @ (coef + sigma * root @ rng.standard_normal(root.shape[1]))
    if is_continuous:
        return predicted + rng.normal(0, sigma, len(predicted))
    return observed[_draw_nearest_donors(fitted, predicted, rng)]


def _draw_nearest_donors(fitted: Floats, predicted: Floats, rng: np.random.Generator) -> Ints:
    """Return, per value of `predicted`, the index of one of the nearest values of `fitted`."""
    order = np.argsort(fitted)
    sorted_fitted, donor_count = fitted[order], min(_DONOR_COUNT, len(fitted))
    # The nearest values are a contiguous window, which advances once `predicted` passes its midpoint.
    midpoints = (sorted_fitted[:-donor_count] + sorted_fitted[donor_count:]) / 2
    donors = np.searchsorted(midpoints, predicted) + rng.integers(donor_count, size=len(predicted))
    # Rows with equal fitted values, as under categorical predictors, are equally likely donors.
    starts, ends = (np.searchsorted(sorted_fitted, sorted_fitted[donors], side) for side in ("left", "right"))
    indices: Ints = order[rng.integers(starts, ends)]
    return indices


def _draw_class_donors(x: Floats, classes: Ints, is_missing: Mask, rng: np.random.Generator) -> Ints:
    """Draw classes by multinomial logistic regression, and return the index of an observed row of each."""
    from sklearn.linear_model import LogisticRegression

    drawn = np.zeros(np.count_nonzero(is_missing), np.intp)
    if classes.any():
        # The Bayesian bootstrap draws the parameters, and unlike resampling it retains every class.
        model = LogisticRegression(max_iter=1000, tol=1e-3)
        model.fit(x[~is_missing, 1:], classes, sample_weight=rng.exponential(size=len(classes)))
        cumulative = model.predict_proba(x[is_missing, 1:]).cumsum(axis=1)
        drawn = (cumulative[:, :-1] < rng.random((len(drawn), 1))).sum(axis=1)
    boundaries = np.append(0, np.bincount(classes).cumsum())
    donors: Ints = np.argsort(classes, kind="stable")[rng.integers(boundaries[drawn], boundaries[drawn + 1])]
    return donors
