"""Labels and help texts for fit statistics, hypothesis tests and standard error types."""

from regstudio.core import formatting
from regstudio.engine.inference import HypothesisTest, is_pooled
from regstudio.engine.run import Run
from regstudio.report.document import Field

STATISTIC_FIELDS = {
    "n": Field("Rows", "count", "The rows that the model was fitted to."),
    "events": Field("Events", "count", "The rows that had the event. The others are censored."),
    "concordance": Field(
        "Concordance", "score", "The share of pairs in which the higher risk had the event first."
    ),
    "likelihood_ratio": Field(
        "Likelihood ratio χ²", help="Tests whether the terms together affect the hazard."
    ),
    "likelihood_ratio_p": Field(
        "p of the likelihood ratio", "p", "How often chance would give so large a χ²."
    ),
    "imputations": Field("Imputations", "count", "The completed tables whose fits are pooled."),
    "r2": Field("R²", "score", "The share of the target's variation that the fit explains on these rows."),
    "adj_r2": Field("Adjusted R²", "score", "R², lowered for the number of terms that it took."),
    "within_r2": Field(
        "Within R²", "score", "The share that the predictors explain of what the fixed effects leave."
    ),
    "pseudo_r2": Field(
        "Pseudo R²", "score", "The share of the loss that the terms remove from a fit without them."
    ),
    "marginal_r2": Field("Marginal R²", "score", "The share of the variation that the predictors explain."),
    "conditional_r2": Field(
        "Conditional R²", "score", "The share that the predictors and the groups explain together."
    ),
    "icc": Field("ICC", "score", "The groups' share of the variation that the predictors leave."),
    "sigma": Field("Residual SD", help="The typical size of an error."),
    "f": Field("F", help="Tests whether the terms together explain more than chance would."),
    "f_p": Field("p of F", "p", "How often chance alone would give so large an F."),
    "lr_chi2": Field(
        "Likelihood ratio χ²", help="Tests whether the terms together explain more than chance."
    ),
    "lr_p": Field("p of χ²", "p", "How often chance alone would give so large a χ²."),
    "deviance": Field("Deviance", help="The lack of fit; for least squares, the sum of squared residuals."),
    "null_deviance": Field("Null deviance", help="The deviance with no predictors."),
    "objective": Field("Check loss", help="The sum that a quantile fit minimises."),
    "dispersion": Field(
        "Dispersion", help="What the family's variance is multiplied by; some families fix it at 1."
    ),
    "pearson_chi2": Field(
        "Pearson χ²", help="Divided by the residual df, the dispersion that the data show."
    ),
    "theta": Field("Theta", help="The smaller it is, the more the counts vary beyond Poisson's."),
    "edf": Field("Effective df", help="The number of coefficients, discounted for the curves' penalties."),
    "absorbed_df": Field("Absorbed df", "count", "The number of independent fixed effects."),
    "df_residual": Field("Residual df", "count", "The rows less the coefficients estimated."),
    "loglik": Field("Log-likelihood", help="How probable the fit makes the data; higher is better."),
    "aic": Field(
        "AIC", help="Lack of fit plus a charge per parameter; on the same rows and target, lower is better."
    ),
    "aicc": Field("AICc", help="AIC with a further charge that matters in small samples."),
    "bic": Field("BIC", help="Like AIC, with a heavier charge that favours simpler models."),
}

TEST_FIELDS = (
    Field("Test", help="The statistic that the test uses."),
    Field("Statistic", help="Its value on these rows."),
    Field("df", help="The degrees of freedom of its distribution."),
    Field("p", "p", "How often chance alone would give a result this extreme."),
)

_STANDARD_ERROR_NOTES = {
    "robust": "Standard errors are robust (Lin–Wei).",
    "hc1": "Standard errors allow for unequal variance (HC1).",
    "hc3": "Standard errors allow for unequal variance (HC3).",
    "hac": "Standard errors allow for unequal variance and autocorrelation (Newey–West, lags: {lags}).",
    "cluster": "Standard errors are clustered by {group}.",
}


def get_test_cells(test: HypothesisTest) -> tuple[str, float, str, float]:
    return (
        test.name,
        test.statistic,
        "; ".join(map(formatting.format_number, test.df)) or formatting.MISSING,
        test.p_value,
    )


def format_standard_error_note(run: Run) -> str:
    """Return a note on the covariance estimator and on pooling, or "" for classical standard errors."""
    params = run.fitted.params
    note = _STANDARD_ERROR_NOTES.get(params.get("covariance", ""), "").format(
        lags=params.get("lags"),
        group=formatting.format_list(run.request.cluster) if run.request.cluster else run.request.group,
    )
    return f"Pooled over multiple imputations by Rubin's rules. {note}".rstrip() if is_pooled(run) else note
