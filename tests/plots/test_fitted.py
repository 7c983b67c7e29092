import numpy as np

from regstudio.core.task import Task
from regstudio.plots.figure import Line
from regstudio.plots.fitted import get_single_predictor, plot_fitted_curve, plot_two_predictor_fit
from tests.tables import fit_run


def test_grids_span_the_present_values_of_an_incomplete_predictor():
    x = np.append(np.arange(39.0), np.nan)
    columns = {"x": x, "z": np.arange(40.0) % 7, "kind": ["a", "b"] * 20, "y": np.arange(40.0)}
    single, numeric, mixed = (
        fit_run(columns, cv=0, model="tree", terms=terms) for terms in (("x",), ("x", "z"), ("x", "kind"))
    )
    surface = plot_two_predictor_fit(numeric, Task()).panels[0].marks[0]
    assert (surface.x[0], surface.x[-1]) == (0, 38)
    for figure, expected_spans in (
        (plot_fitted_curve(single, get_single_predictor(single), (), Task()), [(0, 38)]),
        (plot_two_predictor_fit(mixed, Task()), [(0, 38), (1, 37)]),
    ):
        lines = [mark for mark in figure.panels[0].marks if isinstance(mark, Line)]
        assert [(line.x[0], line.x[-1]) for line in lines] == expected_spans
