"""The model contract's boundary, tags and target types."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import regstudio
from regstudio.engine.scorers import get_scorer
from regstudio.models.registry import list_models

PACKAGE_DIRECTORY = Path(regstudio.__file__).parent
PRIVATE_ACCESS = re.compile(r"""fitted\.state\b|(has_param\(|fitted\.params(\.get\(|\[))\s*["']""")


def test_only_models_read_fitted_state_and_named_parameters():
    violations = [
        f"{path.relative_to(PACKAGE_DIRECTORY)}: {match[0]}"
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if not path.is_relative_to(PACKAGE_DIRECTORY / "models")
        for match in PRIVATE_ACCESS.finditer(path.read_text(encoding="utf-8"))
    ]
    assert violations == []


@pytest.mark.parametrize("spec", list_models(), ids=lambda spec: spec.id)
def test_tags_agree_with_parameters(spec):
    assert spec.tags.is_generalized == spec.has_param("family")
    assert spec.tags.is_ensemble == (spec.has_param("n_estimators") or spec.has_param("members"))
    assert spec.accepts_binary_target(spec.complete_params(spec.binary_params)) == (
        "binary" in spec.tags.target_types
    )


@pytest.mark.parametrize(
    ("y", "expected_type"), [([0, 1, 0, 1, 1, 0], "binary"), ([0.1, 0.9, 0.4, 0.6, 0.7, 0.2], "continuous")]
)
def test_a_binomial_fit_has_a_binary_or_a_proportion_target(y, expected_type):
    frame = pd.DataFrame({"x": np.arange(30.0), "y": y * 5})
    run = regstudio.fit(frame, formula="y ~ x", model="glm", params={"family": "binomial"}, cv=0).run
    assert run.target_type == expected_type
    assert (run.inference.predicts_probability, run.inference.link) == (True, "logit")


def test_the_scorer_gives_a_loss_per_candidate_and_row():
    losses = get_scorer("continuous").compute_losses(
        np.array([1.0, 2.0]), np.array([[1.0, 4.0], [-2.0, 3.0]]), None
    )
    assert losses.tolist() == [[0, 4], [9, 1]]
