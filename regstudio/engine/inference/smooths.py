"""The curves of an additive model, and the tests of its terms."""

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.inference.estimates import compute_coefficients
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_joint_test, compute_wald_statistic
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.outputs import SmoothCurve


@cache_per_run
def get_smooth_curves(run: Run, task: Task) -> list[SmoothCurve]:
    if not run.spec.tags.is_additive:
        return []
    outputs = run.spec.compute_outputs(run.training_data, run.fitted, task)
    return [output for output in outputs if isinstance(output, SmoothCurve)]


def compute_additive_term_tests(run: Run, task: Task, is_type_three: bool) -> dict[str, HypothesisTest]:
    """Return Wald tests of the linear terms, followed by the test of each curve."""
    design, table = run.pipeline.design, compute_coefficients(run, task)
    assert table and run.spec.predict_link
    slopes = {column: slope for (column,), slope in zip(table.products, table.estimate[1:], strict=True)}
    # A slope's gradient is the change of the Jacobian from a row of zeros to its column's unit row.
    unit_rows = np.eye(len(design.names) + 1, len(design.names), -1)
    prediction = run.spec.predict_link(run.fitted, run.pipeline.build_input(unit_rows, None))
    assert prediction
    root = (prediction.jacobian[1:] - prediction.jacobian[0]) @ prediction.covariance_root
    columns_by_term = {
        term: [column for column in term.columns if np.isfinite(slopes.get(column, np.nan))]
        for term in design.terms
        if not term.smooth
    }
    tests = {}
    for term, columns in columns_by_term.items():
        containing = [
            column
            for other, other_columns in columns_by_term.items()
            if set(term.factors) < set(other.factors) and not is_type_three
            for column in other_columns
        ]
        if columns:
            indices = containing + columns
            estimates = np.array([slopes[column] for column in indices])
            statistic = compute_wald_statistic(estimates, root[indices], task, len(containing))
            tests[term.name] = compute_joint_test(statistic, len(columns), prediction.df)
    for curve in get_smooth_curves(run, task):
        is_chi_square = np.isinf(curve.residual_df)
        name, df = ("χ²", (curve.test_df,)) if is_chi_square else ("F", (curve.test_df, curve.residual_df))
        tests[curve.name] = HypothesisTest(name, curve.statistic, df, curve.p_value)
    return tests
