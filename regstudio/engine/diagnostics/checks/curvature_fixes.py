"""The fixes for curvature that use the additive model."""

from dataclasses import replace

from regstudio.core.task import Task
from regstudio.data.formula.smooths import MAX_BASIS_SIZE, SmoothCall
from regstudio.data.formula.syntax import Call, Chain
from regstudio.data.formula.terms import parse_factors, parse_smooth_term
from regstudio.engine.diagnostics.checks.check import SuggestedFix, build_fix
from regstudio.engine.inference.smooths import get_smooth_curves
from regstudio.engine.preprocessing.factors import is_stateful_factor
from regstudio.engine.preprocessing.panel_roles import has_panel_roles
from regstudio.engine.run import Run
from regstudio.models.registry import ADDITIVE_MODEL_ID, get_model


def get_basis_sizes(run: Run, task: Task) -> dict[str, int]:
    """Map each of the request's terms that is fitted as a curve of one variable to its basis size."""
    sizes = {
        curve.columns[0]: curve.max_edf + 1
        for curve in get_smooth_curves(run, task)
        if len(curve.columns) == 1
    }
    pairs = zip(run.pipeline.design.terms, run.pipeline.terms, strict=True)
    return {text: sizes[term.columns[0]] for term, text in pairs if term.columns[0] in sizes}


def build_additive_fix(run: Run, label: str, curved_terms: list[str], task: Task) -> SuggestedFix | None:
    """Return a fix that smooths `curved_terms`, or doubles the basis size of those that are smooths already.

    Return None if the additive model would discard a choice of the run, such as a robust loss.
    """
    tags, request, spec = run.spec.tags, run.request, get_model(ADDITIVE_MODEL_ID)
    has_robust_errors = run.inference.covariance_type != "classical"
    if tags.is_robust or tags.is_quantile or has_robust_errors or not run.inference.has_intercept:
        return None
    if tags.requires_setup or request.na_action == "multiple" or has_panel_roles(request):
        return None
    sizes, terms = get_basis_sizes(run, task), []
    for term in request.terms or ():
        smooth = parse_smooth_term(term)
        # An automatic smooth must become explicit, because any s() turns the automatic ones off.
        if (
            not smooth
            and (term in curved_terms or term in sizes)
            and len(factors := parse_factors(term)) == 1
        ):
            factor = factors[0]
            factor = (
                factor.arguments[0] if isinstance(factor, Call) and is_stateful_factor(factor) else factor
            )
            smooth = SmoothCall((Call("I", (factor,)) if isinstance(factor, Chain) else factor,))
        if smooth and term in curved_terms and term in sizes:
            smooth = replace(smooth, basis_size=min(2 * sizes[term], MAX_BASIS_SIZE))
        terms.append(str(smooth) if smooth else term)
    if tags.is_additive and (tuple(terms) == request.terms or not curved_terms):
        return None
    params = {name: value for name, value in run.refit_params.items() if spec.has_param(name)}
    return build_fix(run, label, model=spec.id, params=params, terms=tuple(terms))
