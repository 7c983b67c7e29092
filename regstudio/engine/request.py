"""`Request`, the specification of a fit that the GUI, the command line and the API all build."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from regstudio.core.params import Params
from regstudio.data.dataset import Dataset
from regstudio.data.formula.random_terms import RandomTerm, get_slope_terms, get_subject_names, with_subjects
from regstudio.data.formula.syntax import collect_names, parse_expression
from regstudio.data.formula.terms import get_term_columns
from regstudio.data.steps import Step
from regstudio.engine.roles import ROLES, Role
from regstudio.models.panel.variants import get_variant
from regstudio.models.registry import DEFAULT_MODEL_ID, MIXED_MODEL_ID, get_model
from regstudio.models.spec import Grid, ModelSpec, Scale

Scheme = Literal["auto", "kfold", "repeated", "loo", "grouped", "time"]
Retransform = Literal["mean", "median"]
Selection = Literal["none", "best_k", "aic", "bic"]
NaAction = Literal["auto", "drop", "keep", "multiple"]
Metric = Literal["rmse", "mae", "log_loss", "auc", "brier", "concordance"]
# "count" is continuous to the models, and selects a count family for those that have one.
TargetTypeOption = Literal["auto", "continuous", "count", "binary", "ordered", "category", "survival"]

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Validation:
    # A run keeps "auto" here, so that a rerun resolves it again. See `Run.fold_plan`.
    scheme: Scheme = "auto"
    # 0 turns cross-validation off.
    folds: int = 5
    # Used by the scheme "repeated" only.
    repeats: int = 3
    test_size: float = 0.0


@dataclass(frozen=True)
class Tuning:
    # None selects the model's default search space, without the parameters in `Request.params`.
    grid: Grid | None = None
    time_limit: float | None = None


@dataclass(frozen=True)
class Request:
    """The specification of one fit. Column names refer to the table after `steps` are applied."""

    target: str = ""
    # One of `data.formula.terms.TARGET_TRANSFORMS`.
    target_transform: str | None = None
    # None selects the default predictors.
    terms: tuple[str, ...] | None = None
    weights: str | None = None
    # An expression, so a plain column is quoted as in a term.
    offset: str | None = None
    group: str | None = None
    time: str | None = None
    steps: tuple[Step, ...] = ()
    selection: Selection = "none"
    best_k: int = 10
    scale: Scale = "auto"
    model: str = DEFAULT_MODEL_ID
    # Only the model parameters that the user set.
    params: Params = field(default_factory=dict)
    tuning: Tuning | None = None
    validation: Validation = Validation()
    # The level of confidence intervals.
    level: float = 0.95
    seed: int = 42
    # What the prediction of a transformed target estimates.
    retransform: Retransform = "mean"
    # A run keeps "auto" here, unless its target is multiclass. See `Run.target_type`.
    target_type: TargetTypeOption = "auto"
    # The metric for tuning and ranking. None selects the target type's default. See `Run.scorer`.
    metric: Metric | None = None
    # The lowest probability for which the positive class is predicted.
    threshold: float = DEFAULT_THRESHOLD
    # What happens to rows with a missing predictor. A run keeps "auto" here. See `resolve_na_action`.
    na_action: NaAction = "auto"
    # The column of frequency weights: the number of cases that each row represents.
    frequency: str | None = None
    # The columns whose levels get fixed effects, which are absorbed instead of encoded as dummies.
    absorb: tuple[str, ...] = ()
    # The columns that standard errors are clustered by. Unlike `group`, they do not affect the folds.
    cluster: tuple[str, ...] = ()
    # For two-stage least squares. Every term that reads an `endogenous` column is instrumented.
    endogenous: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()
    # The column for each of whose levels a separate model is fitted.
    by: str | None = None
    # The event indicator, which makes the target a censored time, and the value in it that marks the event.
    # None infers the value.
    event: str | None = None
    event_value: str | None = None
    # The columns whose combinations each have a baseline hazard of their own.
    strata: tuple[str, ...] = ()
    # Only a mixed model fits them. For any model, their columns must be present in the rows used.
    random_terms: tuple[RandomTerm, ...] = ()


def get_request_model(request: Request) -> ModelSpec:
    """Return the model of `request`, in its variant for any absorbed effects and instruments."""
    return get_variant(get_model(request.model), bool(request.absorb), bool(request.instruments))


def resolve_na_action(request: Request) -> NaAction:
    """Return `request.na_action`, with "auto" replaced by "drop" for a model with p-values, else "keep"."""
    if request.na_action != "auto":
        return request.na_action
    spec = get_model(request.model)
    has_p_values = spec.get_coding_scheme(spec.complete_params(request.params)) == "treatment"
    return "drop" if has_p_values else "keep"


def with_comparable_rows(request: Request) -> Request:
    """Return `request` with the `na_action` under which every model of a comparison fits the same rows."""
    return replace(request, na_action="keep") if request.na_action == "auto" else request


def get_role_values(request: Request, role: Role) -> tuple[str, ...]:
    """Return the column names, or the expression, that `request` has in `role`."""
    if role.is_random:
        return get_subject_names(request.random_terms)
    value = getattr(request, role.field)
    return tuple(value) if role.is_multiple else (value,) if value else ()


def with_role_values(request: Request, role: Role, values: Iterable[str]) -> Request:
    """Return `request` with `values` in `role`. A single-column role takes the last value."""
    values = tuple(dict.fromkeys(values))
    if role.is_random:
        return with_matching_model(replace(request, random_terms=with_subjects(request.random_terms, values)))
    changes: dict[str, Any] = {role.field: values if role.is_multiple else values[-1] if values else None}
    if (
        changes.get("absorb")
        and request.target_type == "count"
        and request.params.get("family") == "negative_binomial"
    ):
        # Absorbed effects do not support the negative binomial family.
        changes["params"] = {**request.params, "family": "quasi_poisson"}
    return replace(request, **changes)


def with_matching_model(request: Request) -> Request:
    """Return `request` with the mixed model exactly if it has random terms, keeping the shared parameters."""
    if bool(request.random_terms) == get_model(request.model).tags.has_random_effects:
        return request
    plain_model = DEFAULT_MODEL_ID if request.params.get("family", "gaussian") == "gaussian" else "glm"
    spec = get_model(MIXED_MODEL_ID if request.random_terms else plain_model)
    params = {
        name: value
        for name, value in request.params.items()
        if spec.has_param(name) and (name != "family" or value in spec.get_param(name).choices)
    }
    if request.target_type == "count" and spec.tags.is_generalized:
        params.setdefault("family", "poisson")
    return replace(request, model=spec.id, params=params, tuning=None)


def get_columns_in_role(request: Request, role: Role) -> list[str]:
    values = get_role_values(request, role)
    if role.is_expression:
        return [name for value in values for name in collect_names(parse_expression(value))]
    return list(values)


def get_role_columns(request: Request) -> list[str]:
    """Return the names of the columns that have any role in `ROLES`, or a random slope."""
    names = [name for role in ROLES for name in get_columns_in_role(request, role)]
    return names + get_term_columns(get_slope_terms(request.random_terms))


def map_column_roles(request: Request, roles: Iterable[Role] = ROLES) -> dict[str, str]:
    """Map each column that has one of `roles` to that role's field name."""
    return {name: role.field for role in roles for name in get_columns_in_role(request, role)}


def with_file_roles(request: Request, dataset: Dataset) -> Request:
    """Return `request` with the file's weight variable in its role, unless either is otherwise in use.

    An empty name in `request.frequency` or `request.weights` declines it.
    """
    frequency, weights = request.frequency, request.weights
    roles = dataset.source.reader_metadata.get("roles", {})
    if roles and frequency is None:
        used_names = [request.target, *get_role_columns(request), *get_term_columns(request.terms or ())]
        used_columns = list(map(dataset.find_column, used_names))
        roles = {
            role: name
            for role, name in roles.items()
            if dataset.find_column(name) not in [None, *used_columns]
        }
        frequency = roles.get("frequency")
        weights = roles.get("weights") if weights is None else weights
    return replace(request, frequency=frequency or None, weights=weights or None)


def has_intercept(request: Request) -> bool:
    return bool(get_model(request.model).complete_params(request.params).get("fit_intercept", True))
