"""Term tests of an additive model, against `anova(gam(..., method = "REML"))` with sum-to-zero contrasts."""

from numpy.testing import assert_allclose

import regstudio
from tests.reference.test_survival import TRIAL_PATH


def test_term_tests_match_mgcv():
    run = regstudio.fit(TRIAL_PATH, formula="log(months) ~ s(age) + arm * log(marker)", cv=0)
    tests = run.compute_anova(type=3)
    assert tests.term.tolist() == ["arm", "log(marker)", "arm:log(marker)", "s(age)"]
    assert_allclose(tests.statistic[:3], [2.011745530, 6.719218230, 0.988476082], rtol=1e-3)
    assert_allclose(tests.p_value[:3], [0.1360717036, 0.0101408148, 0.3736984279], rtol=1e-2)
