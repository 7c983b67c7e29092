"""The table and the figures of an additive model's curves."""

import math

from regstudio.core.task import Task
from regstudio.engine.inference.smooths import get_smooth_curves
from regstudio.engine.run import Run
from regstudio.plots.smooth_curves import plot_smooth_curves
from regstudio.report.document import Block, Field, Table
from regstudio.report.equation import format_linked_target


def build_smooth_table(run: Run, task: Task) -> Table | None:
    if not (curves := get_smooth_curves(run, task)):
        return None
    fields = (
        Field("Curve", "text", "A smooth function of a predictor, or of it within one level."),
        Field("edf", "score", "Effective degrees of freedom: 1 is a straight line, and more is more curved."),
        Field("Max edf", "count", "The most that the basis size k allows."),
        Field(
            "χ²" if math.isinf(curves[0].residual_df) else "F", help="The Wald statistic of the whole curve."
        ),
        Field("Test df", "score", "The degrees of freedom of the statistic."),
        Field("p", "p", "How often chance would give so strong a curve if the predictor had no effect."),
    )
    rows = [
        (curve.name, curve.edf, curve.max_edf, curve.statistic, curve.test_df, curve.p_value)
        for curve in curves
    ]
    caption = (
        "An edf of 1 is a straight line. Each p tests for any effect, straight or curved, and is approximate "
        "because the smoothness is estimated."
    )
    return Table("smooth_tests", "Tests of the curves", fields, rows, caption)


def build_smooth_blocks(run: Run, task: Task) -> tuple[Block, ...]:
    if not (table := build_smooth_table(run, task)):
        return ()
    scale_name = format_linked_target(run, run.inference.link)
    return (*plot_smooth_curves(run, get_smooth_curves(run, task), scale_name, task), table)
