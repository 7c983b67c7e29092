"""Validates and encodes the roles `absorb`, `cluster`, `endogenous` and `instruments`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.data.formula.syntax import quote_name
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.preprocessing.design import Design, fit_design
from regstudio.engine.preprocessing.factors import FactorValues, get_factors
from regstudio.engine.preprocessing.target_power import POWER_TRANSFORMS
from regstudio.engine.request import Request
from regstudio.models.common.glm_families import resolve_link
from regstudio.models.panel.regression import quote_names
from regstudio.models.panel.variants import POISSON_FAMILIES, supports_absorption, supports_instruments
from regstudio.models.registry import get_model
from regstudio.models.spec import ModelSpec, TrainingData

_MAX_CLUSTER_COLUMNS = 2


def has_panel_roles(request: Request) -> bool:
    return bool(request.absorb or request.cluster or request.endogenous or request.instruments)


def format_level_terms(names: Sequence[str]) -> tuple[str, ...]:
    """Return the terms that read the columns `names` as categories."""
    return tuple(f"C({quote_name(name)})" for name in names)


def list_role_terms(request: Request) -> tuple[str, ...]:
    """Return the terms, besides the predictors, whose values the roles need."""
    return (*format_level_terms((*request.absorb, *request.cluster)), *map(quote_name, request.instruments))


def find_role_conflict(spec: ModelSpec, params: Params, request: Request) -> str | None:
    """Return why `spec` with the complete `params` cannot honor the roles of `request`, or None."""
    if spec.family == "Baseline":
        return None
    is_instrumented = bool(request.endogenous or request.instruments)
    if is_instrumented and not supports_instruments(spec):
        return f"{spec.name} cannot use instruments. Choose Linear regression, or remove those roles."
    is_poisson = params.get("family") in POISSON_FAMILIES and resolve_link(params) == "log"
    if request.absorb and not (supports_absorption(spec) and (is_poisson or not spec.tags.is_generalized)):
        condition = " unless its family is poisson, with a log link" if supports_absorption(spec) else ""
        return (
            f"{spec.name} cannot absorb {quote_names(request.absorb)}{condition}. "
            "Choose Linear regression or Poisson regression, or remove that role."
        )
    if request.cluster and not (spec.supports_robust_covariance and spec.has_standard_errors(params)):
        return (
            f"{spec.name} has no standard errors to cluster by {quote_names(request.cluster)}. "
            "Choose Linear regression or a generalised linear model, or remove that role."
        )
    if request.cluster and params["covariance"] not in ("auto", "classical", "cluster"):
        return (
            f"Standard errors cannot be both {params['covariance']} and clustered by "
            f"{quote_names(request.cluster)}. Clustering already allows for unequal variance."
        )
    conflicts = {
        "the selection of predictors": request.selection != "none",
        "multiple imputation": request.na_action == "multiple",
        f"a {request.target_transform}() target": request.target_transform in POWER_TRANSFORMS,
        "a model without an intercept": request.absorb and not params.get("fit_intercept", True),
    }
    if (request.absorb or is_instrumented) and (name := next(filter(conflicts.get, conflicts), None)):
        return f"{'Absorbed effects' if request.absorb else 'Instruments'} cannot be combined with {name}."
    return None


def validate_panel_roles(request: Request) -> None:
    """Raise InputError if the roles of the resolved `request` contradict each other or its terms."""
    if not has_panel_roles(request):
        return
    terms = request.terms or ()
    predictors, factors = get_term_columns(terms), get_factors(terms)
    if request.target in (*request.absorb, *request.cluster, *request.endogenous, *request.instruments):
        raise InputError(
            f"'{request.target}' is the target, so it cannot have another role.", code="target_as_predictor"
        )
    if len(request.cluster) > _MAX_CLUSTER_COLUMNS:
        raise InputError(
            f"Standard errors can be clustered by one or two columns, not {len(request.cluster)}.",
            code="invalid_option",
        )
    for name, term in zip(request.absorb, format_level_terms(request.absorb), strict=True):
        if term in factors:
            raise InputError(
                f"'{name}' is absorbed, so {term} cannot be in the formula. For an interaction, change the "
                "column's type to a category and name it without C().",
                code="invalid_option",
            )
    if request.instruments and not request.endogenous:
        raise InputError(
            f"There are instruments ({quote_names(request.instruments)}) but no endogenous predictor. "
            "Give that role to the predictor that they stand in for.",
            code="missing_selection",
        )
    if unused := [name for name in request.endogenous if name not in predictors]:
        raise InputError(
            f"'{unused[0]}' is endogenous, so it must be a predictor. Add it, or remove that role.",
            code="invalid_option",
        )
    if included := [name for name in request.instruments if name in predictors]:
        raise InputError(
            f"'{included[0]}' is an instrument, so it cannot be a predictor as well.", code="invalid_option"
        )
    if request.endogenous and not request.instruments:
        count_text = formatting.format_count(len(request.endogenous), "endogenous predictor")
        raise InputError(
            f"Too few instruments: 0 for {count_text} ({quote_names(request.endogenous)}). "
            "Give the instrument role to at least one column for each.",
            code="too_few_instruments",
        )


def validate_groupings(request: Request, inputs: FactorValues, rows: Ints) -> None:
    """Raise InputError if a grouping has too few levels in `rows`, or a level for each row."""
    for role, names in (("absorb", request.absorb), ("cluster", request.cluster)):
        for name, term in zip(names, format_level_terms(names), strict=True):
            level_count = np.count_nonzero(np.bincount(inputs[term].values[rows]))
            if level_count == len(rows):
                consequence = (
                    "absorbing it leaves nothing to explain"
                    if role == "absorb"
                    else "each cluster would be one row (for that, use hc1 standard errors)"
                )
                raise InputError(
                    f"'{name}' is unique per row, so {consequence}. Choose a column whose values repeat.",
                    code="invalid_grouping",
                )
            if role == "cluster" and level_count < 2:
                raise InputError(
                    f"Too few clusters: '{name}' has 1 value in the training rows. Clustered standard errors "
                    "need at least 2, and are reliable from about 20.",
                    code="too_few_groups",
                )


def add_panel_roles(
    data: TrainingData, request: Request, design: Design, inputs: FactorValues, rows: Ints
) -> TrainingData:
    """Return `data`, which `design` encoded from `rows` of `inputs`, with its clusters and instruments."""
    if request.cluster:
        codes = np.array([inputs[term].values[rows] for term in format_level_terms(request.cluster)])
        data = replace(data, clusters=codes.T, cluster_names=request.cluster)
    if not request.instruments:
        return data
    instruments = fit_design(tuple(map(quote_name, request.instruments)), inputs, rows, True, "sorted")
    endogenous_columns = tuple(
        column
        for encoded_term, term in zip(design.encoded_terms, design.terms, strict=True)
        if not term.is_absorbed and set(request.endogenous) & set(get_term_columns([encoded_term.text]))
        for column in term.columns
    )
    return replace(
        data,
        instruments=instruments.build_matrix(inputs, rows),
        instrument_names=instruments.names,
        endogenous_columns=endogenous_columns,
    )


def is_consistent(request: Request) -> bool:
    """Return whether the model and the terms of the resolved `request` suit its roles."""
    spec = get_model(request.model)
    try:
        validate_panel_roles(request)
        return find_role_conflict(spec, spec.complete_params(request.params), request) is None
    except InputError:
        return False
