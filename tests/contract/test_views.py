"""Every section of every model's result can be built, and each of its figures painted."""

import numpy as np
import pytest

from regstudio.canvas.render import to_png
from regstudio.core.task import Task
from regstudio.models.registry import list_general_model_ids
from regstudio.plots.figure import Figure
from regstudio.report.result import RUN_SECTIONS
from tests.tables import fit_run, make_linear_columns

FIGURE_IDS_BY_MODEL = {
    "ols": {"fitted", "fitted_surface", "leverage", "added_variable", "coefficients"},
    "ransac": {"marked_rows", "rivals"},
    "huber": {"row_weights"},
    "svr": {"marked_rows"},
    "tree": {"tree"},
    "forest": {"importance"},
    "boosting": {"importance"},
}
MODELS_WITH_CURVES = {
    "gradient_descent",
    "ridge",
    "lasso",
    "elastic_net",
    "pls",
    "knn",
    "gaussian_process",
    "forest",
    "boosting",
    "mlp",
}


@pytest.mark.parametrize("model", list_general_model_ids())
def test_every_figure_renders(model, qapp):
    columns = make_linear_columns(60) | {"g": np.tile(["a<b", "价格"], 30)}
    figures = {}
    for terms in (("x2",), ("x1", "x2"), ("x0", "x2", "g")):
        run = fit_run(columns, cv=2, test_size=0.2, model=model, terms=terms)
        blocks = [
            block
            for section in RUN_SECTIONS
            if section.is_applicable(run)
            for block in section.build(run, Task())
        ]
        figures |= {block.id: block for block in blocks if isinstance(block, Figure)}
    assert {"actual", "residuals", "qq", "fitted", *FIGURE_IDS_BY_MODEL.get(model, ())} <= figures.keys()
    assert any(name.startswith("curve") for name in figures) or model not in MODELS_WITH_CURVES
    for figure in figures.values():
        assert to_png(figure, 360, 240, scale=1).startswith(b"\x89PNG")
