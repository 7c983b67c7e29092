import numpy as np
import pytest

from regstudio.report.retransformation import format_prediction_formula
from tests.engine.test_retransformation import INVERSES, simulate_columns
from tests.tables import fit_run


@pytest.mark.parametrize("retransform", ["mean", "median"])
@pytest.mark.parametrize("name", INVERSES)
def test_printed_formula_reproduces_the_predictions(name, retransform):
    run = fit_run(simulate_columns(100, INVERSES[name]), cv=0, target_transform=name, retransform=retransform)
    first_line, *definitions = format_prediction_formula(run).replace("^", "**").splitlines()
    label, formula = first_line.split(" = ")
    functions = {"exp": np.exp, "max": np.maximum, "ifelse": np.where}
    for definition in definitions:
        functions["inverse"] = eval(definition.replace("inverse(z) =", "lambda z:"), functions)
    z = run.pipeline.target_transform.transform(run.get_uncorrected_predictions())
    assert label == f"{retransform} of y"
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(eval(formula, functions, {"z": z}), run.predicted, rtol=1e-4)
