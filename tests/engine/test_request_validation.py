import numpy as np
import pytest

from regstudio.core.errors import InputError
from regstudio.data.steps import Step
from tests.tables import fit_run, make_linear_columns


@pytest.mark.parametrize("name", ["y", "x1"])
@pytest.mark.parametrize(("factor", "word"), [(1e200, "large"), (1e-200, "small")])
def test_values_that_cannot_be_squared_are_refused_by_name(name, factor, word):
    columns = make_linear_columns()
    with pytest.raises(InputError, match=f"'{name}' are too {word}"):
        fit_run(columns | {name: columns[name] * factor})


@pytest.mark.parametrize("later", [Step("rename", "y", "z"), Step("compute", "z", "log(Y)")])
def test_a_clipped_target_is_refused_under_any_name(later):
    with pytest.raises(InputError, match="changes the target"):
        fit_run(make_linear_columns(), target="z", steps=(Step("clip", "y", 10), later))


@pytest.mark.parametrize(("target", "withheld"), [("y", "logged"), ("logged", "y")])
def test_another_form_of_the_target_is_no_default_predictor(target, withheld):
    run = fit_run(make_linear_columns(), target=target, steps=(Step("compute", "logged", "log(y)"),))
    assert run.pipeline.terms == ["x0", "x1", "x2"] and f"'{withheld}'" in run.warnings[0]


def test_the_target_cannot_be_its_own_offset():
    with pytest.raises(InputError, match="cannot be the offset"):
        fit_run(make_linear_columns(), offset="y")


def test_two_classes_cannot_be_transformed():
    columns = make_linear_columns() | {"y": np.tile([1.0, 4.0], 60)}
    with pytest.raises(InputError, match="two classes"):
        fit_run(columns, model="glm", params={"family": "binomial"}, target_transform="sqrt")


def test_a_prediction_past_the_pole_of_a_power_is_refused():
    x = np.append(np.linspace(0, 1, 200), 3)
    with pytest.raises(InputError, match="1 row is infinite"):
        fit_run({"x": x, "y": 1 / (1.3 - np.minimum(x, 1))}, target_transform="boxcox")


def test_term_that_imputes_missing_values_keeps_the_rows():
    columns = make_linear_columns()
    filled = fit_run(columns | {"x0": np.where(columns["x0"] > 1, 0, columns["x0"])}, terms=("x0",))
    with_missing = columns | {"x0": np.where(columns["x0"] > 1, np.nan, columns["x0"])}
    assert fit_run(with_missing, terms=("ifelse(missing(x0), 0, x0)",)).metrics == filled.metrics
