"""Classical inference on a run. Each function gives None where it is not valid for the run's model.

docs/statistics.md has the definitions.
"""

from regstudio.engine.inference.anova import TermTests, compute_term_tests
from regstudio.engine.inference.collinearity import VarianceInflation, compute_vif
from regstudio.engine.inference.estimates import (
    compute_coefficients,
    compute_standardized_coefficients,
    compute_statistics,
    get_caveats,
)
from regstudio.engine.inference.hypotheses import HypothesisTest
from regstudio.engine.inference.influence import (
    AddedVariables,
    Influence,
    compute_added_variables,
    compute_influence,
)
from regstudio.engine.inference.multiple_imputation import get_coefficient_design, is_pooled
from regstudio.engine.inference.nested import NestedTest, compute_nested_test
from regstudio.engine.inference.residuals import compute_residual_tests, get_residual_test_name
from regstudio.engine.inference.type_three import compute_type_three_tests

__all__ = [
    "AddedVariables",
    "HypothesisTest",
    "Influence",
    "NestedTest",
    "TermTests",
    "VarianceInflation",
    "compute_added_variables",
    "compute_coefficients",
    "compute_influence",
    "compute_nested_test",
    "compute_residual_tests",
    "compute_standardized_coefficients",
    "compute_statistics",
    "compute_term_tests",
    "compute_type_three_tests",
    "compute_vif",
    "get_caveats",
    "get_coefficient_design",
    "get_residual_test_name",
    "is_pooled",
]
