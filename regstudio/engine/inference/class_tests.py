"""Likelihood ratio tests of ordinal and multinomial models: of each term, and of nested runs."""

from dataclasses import replace

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test
from regstudio.engine.run import Run
from regstudio.models.spec import FittedModel
from regstudio.models.term import Term


def compute_class_term_tests(run: Run, task: Task) -> dict[str, HypothesisTest]:
    """Return Type II tests: each term is tested after all others but the interactions that contain it."""
    data, terms = run.training_data, run.training_data.terms

    def fit_without(dropped: frozenset[Term], task: Task) -> tuple[float, float]:
        fitted = run.fitted
        if dropped:
            columns = [column for term in terms if term not in dropped for column in term.columns]
            # A constant column is aliased, which leaves only the intercepts.
            x = np.asfortranarray(data.x[:, columns]) if columns else np.zeros((len(data.y), 1))
            fitted = run.spec.fit(
                replace(data, x=x, names=("",) * x.shape[1], terms=()), run.fitted.params, task
            )
        return _get_likelihood(run, fitted, task)

    containing = {
        term: frozenset(other for other in terms if set(term.factors) < set(other.factors)) for term in terms
    }
    subsets = list(
        dict.fromkeys(subset for term in terms for subset in (containing[term], containing[term] | {term}))
    )
    fits = dict(zip(subsets, task.map(fit_without, subsets, 1), strict=True))
    tests = {}
    for term in terms:
        gain, df = np.subtract(fits[containing[term]], fits[containing[term] | {term}]).tolist()
        if df > 0:
            tests[term.name] = compute_chi_square_test(2 * gain, int(df), max(2 * gain, 0.0))
    return tests


def compare_class_models(smaller: Run, larger: Run, task: Task) -> HypothesisTest | None:
    """Return None unless `larger` only adds terms to `smaller`."""
    if not (_has_same_setup(smaller, larger) and _has_columns(larger, smaller)):
        return None
    full, reduced = (_get_likelihood(run, run.fitted, task) for run in (larger, smaller))
    gain, df = np.subtract(full, reduced).tolist()
    return compute_chi_square_test(2 * gain, int(df), max(2 * gain, 0.0)) if df > 0 else None


def _has_same_setup(first: Run, second: Run) -> bool:
    data, other = first.training_data, second.training_data
    return (
        (first.request.model, first.fitted.params, first.classes)
        == (second.request.model, second.fitted.params, second.classes)
        and np.array_equal(first.rows.train, second.rows.train)
        and np.array_equal(data.y, other.y)
        and np.array_equal(data.row_weights, other.row_weights)
    )


def _has_columns(larger: Run, smaller: Run) -> bool:
    data, subset = larger.training_data, smaller.training_data
    return all(
        name in data.names and np.array_equal(values, data.x[:, data.names.index(name)])
        for name, values in zip(subset.names, subset.x.T, strict=True)
    )


def _get_likelihood(run: Run, fitted: FittedModel, task: Task) -> tuple[float, float]:
    """Return the log-likelihood and the parameter count."""
    assert run.spec.compute_statistics
    statistics = run.spec.compute_statistics(run.training_data, fitted, task)
    assert statistics
    return statistics["loglik"], statistics["aic_k"]
