"""The result of a diagnostic check, and builders of suggested fixes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from regstudio.core.arrays import Ints
from regstudio.engine.request import Request, Tuning
from regstudio.engine.run import Run
from regstudio.models.registry import get_model
from regstudio.models.spec import POSITIVE_CLASS


@dataclass(frozen=True)
class SuggestedFix:
    label: str
    request: Request


@dataclass(frozen=True, eq=False)
class Check:
    id: str
    level: Literal["ok", "warn"]
    message: str
    evidence: str = ""
    # The ids of the result section, and of the figure or table in it, that show the finding.
    section: str | None = None
    figure: str | None = None
    rows: Ints | None = None
    suggested_fix: SuggestedFix | None = None
    alternative_fixes: tuple[SuggestedFix, ...] = ()
    # The p-value of a warning about a residual pattern, adjusted for the number of tests within the check.
    p_value: float | None = None

    @property
    def fixes(self) -> tuple[SuggestedFix, ...]:
        """All fixes, with `suggested_fix` first."""
        return tuple(fix for fix in (self.suggested_fix, *self.alternative_fixes) if fix)


def build_fix(run: Run, label: str, **changes: Any) -> SuggestedFix:
    """Return a fix that applies `changes` to the run's request, with its tuned parameters held fixed."""
    return SuggestedFix(
        label, replace(run.request, **{"params": run.refit_params, "tuning": None, **changes})
    )


def build_params_fix(run: Run, label: str, **params: Any) -> SuggestedFix:
    return build_fix(run, label, params={**run.refit_params, **params})


def build_keep_rows_fix(run: Run) -> SuggestedFix:
    return build_fix(run, "Keep incomplete rows", na_action="keep")


def _get_class_params(run: Run) -> dict[str, Any]:
    """Return the parameter that keeps the run's positive class, if the user chose one."""
    return {name: value for name, value in run.request.params.items() if name == POSITIVE_CLASS.name}


def build_model_fix(run: Run, model: str, **params: Any) -> SuggestedFix | None:
    spec = get_model(model)
    supports_roles = (spec.tags.supports_weights or not run.request.weights) and (
        spec.tags.supports_offset or not run.request.offset
    )
    # Another model would ignore the groups.
    supports_roles &= not run.spec.tags.has_random_effects
    if model == run.request.model or run.target_type not in spec.tags.target_types or not supports_roles:
        return None
    return build_fix(run, f"Try {spec.name}", model=model, params={**_get_class_params(run), **params})


def build_tuning_fix(run: Run) -> SuggestedFix | None:
    can_search = (
        run.rows.folds
        and not run.search
        and run.spec.get_search_space(run.training_data, run.spec.complete_params({}))
    )
    return build_fix(run, "Tune it", params=_get_class_params(run), tuning=Tuning()) if can_search else None


def build_drop_terms_fix(run: Run, label: str, dropped_terms: set[str]) -> SuggestedFix | None:
    remaining_terms = tuple(term for term in run.request.terms or () if term not in dropped_terms)
    return build_fix(run, label, terms=remaining_terms) if remaining_terms else None
