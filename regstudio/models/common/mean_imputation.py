"""Mean imputation with indicator columns, for a model without `allow_nan` inside one that has it."""

from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.models.spec import TrainingData

IMPUTATION_SCRIPT = """\
def fit_imputed(fit, X, y, weights):
    means, is_incomplete = np.ma.masked_invalid(X).mean(axis=0).filled(0), np.isnan(X).any(axis=0)
    def impute(X):
        return np.hstack([np.where(np.isnan(X), means, X), np.isnan(X[:, is_incomplete])])
    model = fit(impute(X), y, weights, None)
    return lambda X, offset: model(impute(X), None)
"""


def compute_fill_value(observed: Floats) -> float:
    """Return the mean of `observed`, which has no NaN, or 0 if it is empty."""
    if not len(observed):
        return 0.0
    with np.errstate(over="ignore"):
        # Avoids the call overhead of `mean`, which adds up over thousands of columns.
        mean, first = float(np.add.reduce(observed)) / len(observed), float(observed[0])
    # A constant column must stay exactly constant, which the rounding error of the mean would prevent.
    return first if abs(mean - first) <= 1e-14 * abs(mean) else mean


@dataclass(frozen=True, eq=False)
class MeanImputer:
    """Each incomplete column is followed by its indicator, as in a design matrix that imputes."""

    fill_values: Floats
    incomplete_columns: Ints

    def impute_rows(self, x: Floats) -> Floats:
        is_missing = np.isnan(x)
        if not (len(self.incomplete_columns) or is_missing.any()):
            return x
        filled, indicators = np.where(is_missing, self.fill_values, x), is_missing[:, self.incomplete_columns]
        return np.asfortranarray(np.insert(filled, self.incomplete_columns + 1, indicators, axis=1))

    def impute_problem(self, problem: TrainingData) -> TrainingData:
        if not len(self.incomplete_columns):
            return problem
        # The original column of each imputed one, and the range of imputed columns of each original one.
        sources = np.sort(np.concatenate([np.arange(problem.x.shape[1]), self.incomplete_columns]))
        starts = np.searchsorted(sources, np.arange(problem.x.shape[1] + 1)).tolist()
        terms = tuple(
            replace(term, columns=tuple(range(starts[term.columns[0]], starts[term.columns[-1] + 1])))
            for term in problem.terms
        )
        names = tuple(problem.names[source] for source in sources) if problem.names else ()
        return replace(problem, x=self.impute_rows(problem.x), names=names, terms=terms)


def fit_mean_imputer(x: Floats) -> MeanImputer:
    is_missing = np.isnan(x)
    fill_values = [compute_fill_value(values[~mask]) for values, mask in zip(x.T, is_missing.T, strict=True)]
    return MeanImputer(np.array(fill_values), np.flatnonzero(is_missing.any(axis=0)))
