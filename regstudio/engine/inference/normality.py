"""Tests of normality."""

from regstudio.core.arrays import Floats
from regstudio.engine.inference.hypotheses import HypothesisTest, compute_chi_square_test

_SHAPIRO_ROWS = range(6, 5001)


def compute_normality_test(values: Floats) -> HypothesisTest | None:
    """Return the Shapiro-Wilk test for 6 to 5,000 values, and the Jarque-Bera test for more."""
    if len(values) < _SHAPIRO_ROWS.start or not (std := values.std()):
        return None
    scaled = (values - values.mean()) / std
    if len(values) in _SHAPIRO_ROWS:
        from scipy.stats import shapiro

        result = shapiro(scaled)
        return HypothesisTest("W", float(result.statistic), (), float(result.pvalue))
    squares = scaled * scaled
    skewness, kurtosis = float(squares @ scaled) / len(values), float(squares @ squares) / len(values) - 3
    return compute_chi_square_test(len(values) * (skewness**2 + kurtosis**2 / 4) / 6, 2)
