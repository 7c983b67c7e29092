"""Cox's proportional hazards model. It predicts the hazard relative to a row with the mean predictors."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.estimate import Estimate, get_aliasing_warnings
from regstudio.models.common.linear import predict_linear
from regstudio.models.common.linear_link import build_linear_link_prediction
from regstudio.models.common.survival import get_censored_times
from regstudio.models.linearized import Linearization
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.least_squares import GramFactor
from regstudio.solvers.survival.concordance import compute_concordance
from regstudio.solvers.survival.cox import CoxProblem, compute_sandwich_factor, fit_cox
from regstudio.solvers.survival.risk_sets import RiskSets

# Keeps a relative risk finite and positive.
_MAX_LOG_RISK = 700.0
_COVARIANCE = Param(
    "covariance",
    "choice",
    "auto",
    "Standard errors",
    "robust does not rely on the model being right, and cluster also allows for related rows in a group; "
    "auto is robust if a weight is fractional, as in R, and otherwise classical.",
    choices=("auto", "classical", "robust", "cluster"),
    is_advanced=True,
)
_SCRIPT_HEAD = """\
X, offset = X[:, {columns}], np.zeros(len(X)) if offset is None else offset
times, events, strata = y.T
center, center_offset = np.average(X, axis=0, weights=weights), np.average(offset, weights=weights)
scale = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
X = (X - center) / scale
"""
_SCRIPT_FIT = """\
model = PHReg(times, X, events, strata=strata, offset=offset, ties="efron")
coef = model.fit().params
"""
# statsmodels' PHReg has no weights.
_SCRIPT_WEIGHTED_FIT = """\
rows = pd.DataFrame({"stratum": strata, "time": -times, "weight": weights})
groups = rows.groupby(["stratum", "time"]).ngroup().to_numpy()
group_strata = rows.groupby(groups)["stratum"].first().to_numpy()
event_groups = groups[events == 1]
ties = rows[events == 1].groupby(event_groups)["weight"]
fractions, tie_weights = (ties.cumcount() / ties.transform("size")).to_numpy(), ties.transform("mean")
def compute_loss(coef):
    eta = X @ coef + offset
    risks = weights * np.exp(eta - eta.max())
    at_risk = pd.Series(np.bincount(groups, risks)).groupby(group_strata).cumsum().to_numpy()
    sums = at_risk[event_groups] - fractions * np.bincount(groups, risks * events)[event_groups]
    return (tie_weights @ np.log(sums) - (weights * events) @ (eta - eta.max())) / (weights @ events)
coef = optimize.minimize(compute_loss, np.zeros(X.shape[1]), jac="3-point", tol=1e-10).x
"""
_SCRIPT_TAIL = """\
def predict(X, offset):
    eta = (X[:, {columns}] - center) / scale @ coef
    return np.exp(eta if offset is None else eta + offset - center_offset)
return predict"""


def _resolve_covariance(problem: TrainingData, covariance: str) -> str:
    if problem.clusters is not None:
        return "cluster"
    if covariance == "cluster" and (problem.groups is None or np.ptp(problem.groups) == 0):
        raise InputError(
            "Clustered standard errors need a group column with at least 2 groups.", code="missing_selection"
        )
    if covariance != "auto":
        return covariance
    return "robust" if problem.weights is not None and (problem.weights % 1).any() else "classical"


def _fit_cox(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    outcome, covariance = get_censored_times(problem), _resolve_covariance(problem, params["covariance"])
    if not outcome.events.any():
        raise InputError("The training rows have no events: every time is censored.", code="too_few_rows")
    task.check_cancelled()
    cox_problem = CoxProblem(problem.x, outcome, problem.offset, task)
    fit, cov_factor = fit_cox(cox_problem, task), np.array(1.0)
    if covariance != "classical":
        clusters = problem.cluster_codes if covariance == "cluster" else []
        cov_factor = compute_sandwich_factor(cox_problem, fit, clusters, task)
    weights = problem.row_weights / problem.row_weights.sum()
    means = weights @ problem.x
    intercept = -means @ fit.coef - (0.0 if problem.offset is None else weights @ problem.offset)
    # The intercept only centers the predictions, so it is not a retained coefficient and has no variance.
    factor = GramFactor(means, np.append(False, fit.retained), np.pad(fit.root, ((1, 0), (0, 0))))
    state = {
        **Estimate(np.append(intercept, fit.coef), factor, cov_factor, math.inf).to_state(),
        "separated": np.array(fit.diverging.any()),
        "is_relative_risk": np.array(True),
        "loglik": np.array([fit.null_loglik, fit.loglik]),
    }
    warnings = get_aliasing_warnings([problem.names[column] for column in np.flatnonzero(~fit.retained)])
    if diverging_names := [problem.names[column] for column in np.flatnonzero(fit.diverging)]:
        warnings += (
            f"The hazard ratio of {formatting.format_list(diverging_names)} tends to 0 or infinity (monotone "
            "likelihood), as when a group has no events or a predictor orders the events perfectly. Its "
            "estimate, interval and p-value are not valid. Merge levels, or remove that predictor.",
        )
    elif not fit.converged:
        warnings += ("The fit did not converge, so its estimates are unreliable. Use fewer terms.",)
    return FittedModel(state, {"covariance": covariance}, warnings, fit.converged or bool(diverging_names))


def _predict_relative_risk(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return np.exp(np.clip(predict_linear(fitted, inputs, task), -_MAX_LOG_RISK, _MAX_LOG_RISK))


def _predict_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    return build_linear_link_prediction(Estimate.from_state(fitted.state), inputs.x, inputs.offset, "log")


def _compute_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    return Estimate.from_state(fitted.state).build_table(problem.names, level, "log")


def _compute_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    from scipy import special

    outcome, (null_loglik, loglik) = get_censored_times(problem), fitted.state["loglik"].tolist()
    risk_sets = RiskSets(outcome)
    task.check_cancelled()
    rank, event_count = Estimate.from_state(fitted.state).factor.rank, int(outcome.events.sum())
    statistics = {
        "events": event_count,
        "concordance": compute_concordance(risk_sets, _predict_relative_risk(fitted, problem, task)),
        "loglik": loglik,
        "aic_k": rank,
        "rank": rank,
    }
    # The likelihood ratio test assumes independent rows and integer weights.
    if fitted.params["covariance"] == "classical" and rank:
        ratio = max(2 * (loglik - null_loglik), 0.0)
        statistics |= {"likelihood_ratio": ratio, "likelihood_ratio_p": float(special.chdtrc(rank, ratio))}
    return statistics


def _linearize_fit(problem: TrainingData, fitted: FittedModel, task: Task) -> Linearization:
    """Return the estimate for Wald tests and collinearity. A partial likelihood has no working residuals."""
    outcome = get_censored_times(problem)
    digest = hashlib.sha256(outcome.events.tobytes())
    digest.update(b"" if outcome.strata is None else outcome.strata.tobytes())
    return Linearization(
        problem.x,
        problem.names,
        problem.terms,
        Estimate.from_state(fitted.state),
        np.zeros(len(problem.y)),
        problem.weights,
        1.0,
        f"partial likelihood {digest.hexdigest()}",
        is_least_squares=False,
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    retained = Estimate.from_state(fitted.state).factor.retained[1:]
    columns = ":" if retained.all() else str(np.flatnonzero(retained).tolist())
    imports, fit_code = (
        (("from statsmodels.duration.hazard_regression import PHReg",), _SCRIPT_FIT)
        if problem.weights is None
        else (("from scipy import optimize",), _SCRIPT_WEIGHTED_FIT)
    )
    body = _SCRIPT_HEAD.format(columns=columns) + fit_code + _SCRIPT_TAIL.format(columns=columns)
    template = ScriptTemplate(imports, body)
    if fitted.state["separated"]:
        return replace(
            template, caveat="A coefficient is infinite, so each optimizer stops at another value."
        )
    return template


SPEC = ModelSpec(
    id="cox",
    name="Cox survival model",
    family="Linear",
    description="For the time to an event, such as death, failure or churn, where some rows have not had it "
    "yet. It gives proportional hazards regression with hazard ratios, and Kaplan-Meier curves.",
    objective="Cox's partial likelihood, with Efron's approximation for ties, within each stratum.",
    complexity=15,
    params=(_COVARIANCE,),
    fit=_fit_cox,
    predict=_predict_relative_risk,
    estimate_cost=lambda shape, params: (
        2e-3 + shape.row_count * (4e-7 + shape.column_count * (6e-8 + 6e-10 * shape.column_count))
    ),
    build_script=_build_script,
    tags=Tags(
        target_types=("survival",),
        supports_weights=True,
        supports_offset=True,
        is_linear=True,
        requires_setup=True,
    ),
    compute_coefficients=_compute_coefficients,
    compute_statistics=_compute_statistics,
    linearize=_linearize_fit,
    predict_link=_predict_link,
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
)
