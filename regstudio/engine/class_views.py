"""One class of a multiclass run, as a binary run: that class against the rest.

Effects, sentences, What if, intervals and calibration plots expect one prediction per row, and get it here.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.run import Run, cache_per_run
from regstudio.models.common.estimate import compute_critical_value
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, TrainingData


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassView(Run):
    """Its model predicts one class's probability. Refits, `metrics` and `training_data` cover all classes."""

    parent: Run
    class_index: int

    @cached_property
    def spec(self) -> ModelSpec:
        return _select_class(self.parent.spec, self.class_index, len(self.parent.classes))

    @property
    def context(self) -> FitContext:
        return self.parent.context

    @property
    def training_data(self) -> TrainingData:
        return self.parent.training_data


def list_class_views(run: Run) -> tuple[Run, ...]:
    """Return one view per class of a multiclass run, or else just `run`."""
    return _build_views(run, Task(jobs=1)) if run.is_multiclass else (run,)


@cache_per_run
def _build_views(run: Run, task: Task) -> tuple[Run, ...]:
    shared: dict[str, Any] = {field.name: getattr(run, field.name) for field in fields(Run)}
    template = ClassView(**shared, parent=run, class_index=0)
    return tuple(
        replace(
            template,
            observed=np.where(np.isnan(run.observed), np.nan, run.observed == index),
            classes=(f"not {name}", name),
            predicted=run.predicted[:, index],
            cv_predicted=None if run.cv_predicted is None else run.cv_predicted[:, :, index],
            id=f"{run.id} class {index}",
            cache={},
            class_index=index,
        )
        for index, name in enumerate(run.classes)
    )


def _select_class(spec: ModelSpec, class_index: int, class_count: int) -> ModelSpec:
    selected = replace(
        spec,
        predict=lambda fitted, inputs, task: spec.predict(fitted, inputs, task)[:, class_index],
        # A class's probability is not linear in the terms on any scale.
        tags=replace(spec.tags, is_linear=False),
    )
    if (predict_class := spec.predict_class) is None:
        return replace(
            selected, estimate_cost=lambda *arguments: class_count * spec.estimate_cost(*arguments)
        )

    def compute_interval(
        fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
    ) -> tuple[Floats, Floats] | None:
        """Return the delta-method interval of the log odds, as probabilities."""
        from scipy import special

        if kind == "prediction":
            return None
        prediction = predict_class(fitted, inputs, class_index)
        probabilities = np.clip(prediction.values, 1e-15, 1 - 1e-15)
        se = np.linalg.norm(prediction.jacobian @ prediction.covariance_root, axis=1)
        half_width = compute_critical_value(level, prediction.df) * se / (probabilities * (1 - probabilities))
        log_odds = special.logit(probabilities)
        return special.expit(log_odds - half_width), special.expit(log_odds + half_width)

    return replace(
        selected,
        predict_link=lambda fitted, inputs: predict_class(fitted, inputs, class_index),
        compute_interval=compute_interval,
    )
