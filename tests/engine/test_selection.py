import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from regstudio.data.formula.random_terms import RandomTerm
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.grid import build_default_grid
from regstudio.engine.request import Request
from tests.tables import fit_run, make_dataset, make_linear_columns


def select_stepwise_by_refitting(frame, names, family):
    def compute_aic(selected):
        return sm.GLM(frame.y, frame[["one", *selected]], family, offset=frame.o).fit().aic

    selected = list(names)
    while True:
        best = min(
            ([other for other in names if (other in selected) != (other == name)] for name in names),
            key=compute_aic,
        )
        if compute_aic(best) >= compute_aic(selected):
            return selected
        selected = best


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_selection_allows_for_the_offset_and_the_link(family, seed):
    rng, names = np.random.default_rng(seed), list("abcd")
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=names)
    frame["o"], frame["one"] = frame.d + 0.3 * rng.normal(size=200), 1.0
    linear = 0.8 * frame.a + 0.25 * frame.b + frame.o
    frame["y"] = rng.poisson(np.exp(linear)) if family == "poisson" else rng.normal(linear)
    options = {"terms": tuple(names), "offset": "o", "model": "glm", "params": {"family": family}, "cv": 0}
    expected = select_stepwise_by_refitting(frame, names, getattr(sm.families, family.title())())
    assert fit_run(dict(frame), selection="aic", **options).pipeline.terms == expected
    assert fit_run(dict(frame), selection="best_k", best_k=1, **options).pipeline.terms == ["a"]


def test_the_search_space_of_a_model_without_offsets_survives_one():
    data = make_dataset(**make_linear_columns())
    assert build_default_grid(
        FitContext(data, Request("y", offset="x0", selection="best_k", model="polynomial"))
    )


@pytest.mark.parametrize("selection", ["aic", "best_k"])
def test_selection_from_a_model_with_only_random_terms_keeps_the_intercept(selection):
    columns = {"y": np.arange(20.0), "subject": np.repeat(list("abcd"), 5).tolist()}
    request = {"model": "mixed", "terms": (), "random_terms": (RandomTerm(("subject",)),)}
    context = FitContext(make_dataset(**columns), Request("y", selection=selection, **request))
    assert context.build_fold(context.rows.train, context.rows.train[:0]).training_data.x.shape == (20, 0)
