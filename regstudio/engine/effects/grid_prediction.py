"""Predicts synthetic rows and averages them."""

from collections.abc import Mapping

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.blas import limit_blas_threads
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.steps import Step, replay_steps
from regstudio.engine.effects.predictors import Predictor
from regstudio.engine.prediction.encoding import get_predictor_names
from regstudio.engine.prediction.feature_summary import compute_batch_size
from regstudio.engine.prediction.lineage import get_step_stages
from regstudio.engine.prediction.replicates import EffectModel
from regstudio.engine.prediction.uncertainty import Quantities, Scale, predict_quantities
from regstudio.engine.run import Run

# The values of every source column, and of any computed column that is set instead of computed.
type Grid = Mapping[Predictor, Floats]

_MIN_BATCH_SIZE = 256


def prepare_grid(run: Run, grid: Grid) -> Dataset:
    """Return `grid` as a prepared table, in which computed columns follow their sources."""
    table = Dataset(tuple(predictor.build_column(values) for predictor, values in grid.items()))
    if not (stages := get_step_stages(run)):
        return table
    set_names = {predictor.name for predictor in grid if predictor.is_computed}
    # A placeholder preserves the step indices, which are the keys of the fitted parameters.
    steps = [Step("exclude") if step.output_column in set_names else step for step in stages.late]
    return replay_steps(table, steps, run.pipeline.fitted_params, get_predictor_names(run))[0]


def average_predictions(
    model: EffectModel, background: Grid, weights: Floats, cells: Grid, scale: Scale, task: Task
) -> tuple[Quantities, Floats]:
    """Return, per row of `cells`, the weighted sum over the rows of `background` with that cell's values.

    Predictions are summed on `scale`. The second result holds the first fit's terms, as cells × rows.
    """
    cell_count, row_count = max(map(len, cells.values()), default=1), len(weights)
    fit_count = len(model.fits)
    parameter_count = model.covariances[0].jacobian.shape[1] if model.covariances else 0
    require_memory(
        8 * cell_count * (row_count + 3 * fit_count * parameter_count),
        "This table of effects",
        "Use fewer levels.",
    )
    relation_count = sum(len(aliasing.tolerances) for aliasing in model.aliasings)
    totals = Quantities(
        np.zeros((fit_count, cell_count)),
        np.zeros((fit_count, cell_count, parameter_count)),
        np.zeros((cell_count, relation_count)),
    )
    terms = np.empty((cell_count, row_count))
    # A Jacobian is as large as the design matrix, and small batches keep both in the CPU cache.
    batch_size = max(compute_batch_size(model.run) // max(8 * len(model.covariances), 1), _MIN_BATCH_SIZE)
    cell_step, row_step = max(batch_size // row_count, 1), min(batch_size, row_count)
    with limit_blas_threads(), np.errstate(invalid="ignore", over="ignore"):
        for cell_start in range(0, cell_count, cell_step):
            task.report_progress(cell_start / cell_count)
            for row_start in range(0, row_count, row_step):
                block, rows = (
                    slice(cell_start, cell_start + cell_step),
                    slice(row_start, row_start + row_step),
                )
                shape = terms[block, rows].shape
                grid = {key: np.tile(values[rows], shape[0]) for key, values in background.items()}
                grid |= {key: np.repeat(values[block], shape[1]) for key, values in cells.items()}
                predicted = predict_quantities(model, prepare_grid(model.run, grid), task)
                predicted = predicted.to_response(model) if scale == "response" else predicted
                values = predicted.values.reshape(fit_count, *shape)
                terms[block, rows] = values[0]
                totals.values[:, block] += values @ weights[rows]
                gradients = predicted.gradients.reshape(fit_count, *shape, parameter_count)
                totals.gradients[:, block] += weights[rows] @ gradients
                totals.alias_residuals[block] += weights[rows] @ predicted.alias_residuals.reshape(
                    *shape, relation_count
                )
    return totals, terms
