import numpy as np
import pandas as pd

import regstudio
from regstudio.core.task import Task
from regstudio.plots import diagnostics


def test_the_grids_of_a_huge_table_show_a_sample_with_its_worst_rows(monkeypatch):
    monkeypatch.setattr(diagnostics, "_MAX_GRID_ROWS", 200)
    monkeypatch.setattr(diagnostics, "_TOP_RESIDUAL_COUNT", 5)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3)), columns=["a", "b", "y"])
    frame.loc[1234, "y"] = 50
    figures = diagnostics.plot_diagnostics(regstudio.fit(frame, "y", cv=0).run, Task())
    grids = [figure for figure in figures if len(figure.panels) > 1]
    assert len(grids) == 2
    for grid in grids:
        points = grid.panels[0].marks[0]
        assert "random rows" in grid.caption
        assert len(points.x) == len(points.rows) < 300
        assert points.rows[points.y.argmax()] == 1234
