"""Inference for a run that fits an equation: its curve, the tests between groups and the gallery ranking."""

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.curves import comparison
from regstudio.models.curves.curve import Curve, bind_curve
from regstudio.models.curves.settings import AUTO_EQUATION, get_equation_text


def get_curve(run: Run) -> Curve:
    if not run.spec.tags.has_equation:
        raise InputError(
            f"{run.spec.name} has no equation. Fit the model 'nonlinear' first.", code="incompatible_model"
        )
    return bind_curve(run.fitted.params, run.pipeline.design.terms)


def can_rank_curves(run: Run) -> bool:
    return run.spec.tags.has_equation and len(get_curve(run).variable_names) == 1


def is_curve_selected_by_aicc(run: Run) -> bool:
    return run.spec.tags.has_equation and get_equation_text(run.refit_params) == AUTO_EQUATION


@cache_per_run
def rank_curves(run: Run, task: Task) -> list[comparison.RankedCurve]:
    if (variable_count := len(get_curve(run).variable_names)) > 1:
        raise InputError(
            f"Gallery curves take one numeric predictor, but this equation has {variable_count}.",
            code="incompatible_model",
        )
    return comparison.rank_gallery(run.training_data, task)


@cache_per_run
def compute_group_tests(run: Run, task: Task) -> list[comparison.GroupTest]:
    return comparison.compute_group_tests(get_curve(run), run.training_data, task)
