"""A report's statements must fit the model that it describes, and agree with each other."""

import re

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.core.task import Task
from regstudio.data.pandas_conversion import from_frame
from regstudio.engine.inspection.explain import Importances, get_permutation_importance
from regstudio.engine.prediction.prediction_inputs import PredictionInputs
from regstudio.plots.figure import Line
from regstudio.report.builder import build_document
from regstudio.report.context import ReportContext
from regstudio.report.document import Bullets, Paragraph, Verbatim
from regstudio.report.explain import describe_importances
from regstudio.report.options import ReportChoices

ROW_COUNT = 120
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=["x", "w", "z", "noise"]).assign(
    firm=np.repeat(list("abcdef"), 20), region=np.tile(list("pqrs"), 30), period=np.arange(ROW_COUNT)
)
FRAME["y"] = 50 + 2 * FRAME.x + FRAME.w + np.repeat(np.arange(6), 20) + FRAME.noise


def build_blocks(result, *sections, brief=False, **inputs):
    context = ReportContext((result.run,), result.run, prediction_inputs=PredictionInputs(**inputs))
    document = build_document(context, ReportChoices(sections=sections or None, brief=brief), Task())
    return [block for section in document.sections for block in section.blocks]


def build_text(result, *sections, **options):
    blocks = build_blocks(result, *sections, **options)
    texts = [block.text for block in blocks if isinstance(block, Paragraph)]
    texts += [item for block in blocks if isinstance(block, Bullets) for item in block.items]
    return " ".join(texts).replace("\N{NO-BREAK SPACE}", " ")


def build_blocks_by_id(result, *sections, **options):
    return {block.id: block for block in build_blocks(result, *sections, **options) if hasattr(block, "id")}


@pytest.mark.parametrize("absorb", [["firm"], ["firm", "region"]])
def test_the_equation_and_the_fixed_effects_reproduce_the_least_squares_fit(absorb):
    result = regstudio.fit(FRAME, formula="y ~ x", absorb=absorb)
    blocks = build_blocks(result, "coefficients")
    equation = next(block.text for block in blocks if isinstance(block, Verbatim))
    intercept, slope = map(float, re.match(r"y = (\S+)\s+\+ (\S+) \* x", equation).groups())
    tables, predicted = build_blocks_by_id(result, "fixed_effects"), intercept + slope * FRAME.x
    for number, name in enumerate(absorb, 1):
        predicted += FRAME[name].map({row[0]: row[1] for row in tables[f"fixed_effects_{number}"].rows})
    design = pd.get_dummies(FRAME[["x", *absorb]]).to_numpy(float)
    np.testing.assert_allclose(predicted, design @ np.linalg.lstsq(design, FRAME.y)[0], atol=1e-3)


def test_the_settings_for_repeating_include_roles_and_clustered_errors():
    result = regstudio.fit(FRAME, formula="y ~ x", absorb=["region"], cluster=["firm"])
    values = dict(build_blocks_by_id(result, "repeating")["repeating"].rows)
    assert "covariance = cluster" in values["Settings"]
    assert {"region", "firm"} <= set(values.values())


def test_the_settings_name_the_positive_class_and_the_threshold():
    result = regstudio.fit(
        FRAME.assign(y=np.where(FRAME.y > 52, "yes", "no")), formula="y ~ x", threshold=0.7
    )
    tables = build_blocks_by_id(result, "model", "repeating")
    assert ("Event", "positive_class", "yes", "automatic") in tables["settings"].rows
    assert ("Threshold", "0.7") in tables["repeating"].rows


def test_importance_counts_a_predictor_that_is_constant_within_each_fold():
    size = np.repeat([1.0, 5, 2, 4, 3], 24)
    frame = FRAME.assign(size=size, site=size.astype(str), y=size + 0.1 * FRAME.noise)
    run = regstudio.fit(frame, formula="y ~ size + x", group="site").run
    importances = get_permutation_importance(run, Task())
    # An independent copy of the only predictor has twice the variance as its squared error.
    assert (importances.names[0], importances.mean[0]) == ("size", pytest.approx(2, abs=0.3))


def test_importance_does_not_name_a_minor_predictor_as_the_largest():
    values = np.array([[90.0, 0, 0, 0, 0], [0.1] * 5])
    text = describe_importances(Importances(("erratic", "minor"), "r2", values, 1.0, 50, 50, False, 0))
    assert "erratic" in text and "minor" not in text


def test_the_brief_and_the_summary_state_the_same_mean_under_time_ordered_folds():
    frame = FRAME.assign(y=FRAME.y + 3 * FRAME.period)
    result, mean = regstudio.fit(frame, formula="y ~ x + period", time="period"), f"{frame.y.mean():.0f}"
    assert f"mean of y is {mean}." in build_text(result, "summary")
    assert f"average of y is {mean}." in build_text(result, brief=True)


def test_a_model_far_worse_than_the_mean_is_described_as_worse():
    result = regstudio.fit(FRAME, target="noise", features=["z"], model="knn", params={"n_neighbors": 1})
    assert result.metrics["cv"]["r2"] < -0.5
    for text in (build_text(result, "summary"), build_text(result, brief=True)):
        assert "does worse than the average" in text


def test_only_an_instrumented_predictor_is_described_as_causal():
    frame = FRAME.assign(x=FRAME.x + 2 * FRAME.z)
    result = regstudio.fit(frame, formula="y ~ x + w", endogenous=["x"], instruments=["z"])
    summary, brief = build_text(result, "summary"), build_text(result, brief=True)
    for text in (summary, brief):
        assert "The effect of x is causal only if the instruments are valid. Other findings are assoc" in text
    assert "instrumented by z" in summary and "its link with z" in brief


def test_the_brief_states_the_verdict_on_new_rows():
    result = regstudio.fit(FRAME, formula="y ~ x + w")
    new_rows = from_frame(FRAME.assign(x=FRAME.x + 0.01, y=FRAME.y + 10))
    assert "Refit the model" in build_text(result, brief=True, evaluation_table=new_rows)


def test_the_brief_has_no_test_statistic_or_r2():
    assert "F(" not in build_text(regstudio.fit(FRAME, formula="y ~ x", by="region"), brief=True)
    text = build_text(regstudio.fit(FRAME.drop(columns="period"), formula="y ~ x + (1 | firm)"), brief=True)
    assert "For a new firm, the model accounts for" in text and "R²" not in text


def test_a_count_model_is_not_compared_with_a_normal_distribution():
    frame = FRAME.assign(y=np.random.default_rng(1).poisson(np.exp(FRAME.x)))
    result = regstudio.fit(frame, formula="y ~ x + w", model="glm", params={"family": "poisson"})
    figures = build_blocks_by_id(result, "overview", "diagnostics")
    assert not any(isinstance(mark, Line) for mark in figures["residual_distribution"].panels[0].marks)
    assert "does not assume normal" in figures["qq"].caption
    assert figures["added_variable"].panels[0].y.title == "Log scale | others"


def test_a_gaussian_additive_model_has_ordinary_residuals_only():
    blocks = build_blocks(regstudio.fit(FRAME, formula="y ~ s(x) + w"), "diagnostics", "model")
    titles = [panel.y.title for block in blocks for panel in getattr(block, "panels", ())]
    assert "Residual" in titles and not re.search("(?i)deviance|pearson", " ".join(titles))


def test_added_variable_plots_name_the_transformed_target():
    figures = build_blocks_by_id(regstudio.fit(FRAME, formula="log(y) ~ x + w"), "diagnostics")
    assert figures["added_variable"].panels[0].y.title == "log(y) | others"


@pytest.mark.parametrize(("event_count", "expected"), [(20, "is not reached"), (120, "crosses 0.5")])
def test_the_survival_caption_says_whether_the_median_is_reached(event_count, expected):
    frame = FRAME.assign(y=FRAME.period + 1.0, event=(FRAME.period < event_count).astype(int))
    frame.loc[ROW_COUNT - 1, "event"] = 0
    result = regstudio.fit(frame, formula="y ~ x", event="event")
    assert expected in build_blocks_by_id(result, "overview")["kaplan_meier"].caption


def test_class_probability_plots_agree_with_the_findings():
    is_rare = FRAME.period % 8 == 0
    grade = pd.qcut(FRAME.x + FRAME.noise + 2 * is_rare, 3, labels=list("ABC")).astype(str)
    frame = FRAME.assign(y=grade, kind=np.where(is_rare, "rare", "common"), x=(FRAME.x > 0).map(str))
    result = regstudio.fit(frame, formula="y ~ x + kind", levels={"y": list("ABC")})
    figure = build_blocks_by_id(result, brief=True)["class_probabilities"]
    panel = next(panel for panel in figure.panels if panel.x.title == "x")
    line = next(mark for mark in panel.marks if isinstance(mark, Line) and mark.label == "y = C")
    assert f"({100 * line.y[1]:.1f} % against {100 * line.y[0]:.1f} %)" in build_text(result, brief=True)


def test_an_extrapolating_curve_does_not_set_the_scale_of_the_effect_plots():
    x = np.append(FRAME.x[1:], 30)
    frame = FRAME.assign(x=x, w=x + 0.3 * FRAME.w, y=np.random.default_rng(1).poisson(np.exp(0.5 * FRAME.w)))
    result = regstudio.fit(frame, formula="y ~ x + w", model="glm", params={"family": "poisson"})
    figure = build_blocks_by_id(result, "effects")["effects"]
    assert figure.panels[0].y.limits[1] < 4 * frame.y.max() and "axis is cut" in figure.caption


def test_an_effect_curve_is_evaluated_between_a_few_doses():
    dose = np.tile([0.25, 0.5, 1, 2, 4, 8], 20)
    result = regstudio.fit(FRAME.assign(x=dose, y=np.log(dose) + FRAME.noise), formula="y ~ log(x)")
    marks = build_blocks_by_id(result, "effects")["effects"].panels[0].marks
    assert np.diff(next(mark for mark in marks if isinstance(mark, Line)).x).max() < 0.5
