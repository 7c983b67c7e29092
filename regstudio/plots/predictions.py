"""How a run's predictions compare with what was observed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.engine.diagnostics.residuals import has_gaussian_family, has_out_of_fold_residuals
from regstudio.engine.run import Run
from regstudio.models.outputs import MarkedRows
from regstudio.plots.figure import Axis, Bars, Color, Figure, Line, Mark, Panel, Points, Rule, Text
from regstudio.plots.smooth import fit_loess


@dataclass(frozen=True, eq=False)
class RowSet:
    label: str
    color: Color
    rows: Ints
    observed: Floats
    predicted: Floats

    @property
    def residuals(self) -> Floats:
        return self.observed - self.predicted


def iter_row_sets(
    run: Run, marked: MarkedRows | None = None, out_of_fold: bool | None = None
) -> Iterator[RowSet]:
    """Yield the training rows, split by `marked` if given, then the test rows."""
    train, test = run.rows.train, run.rows.test
    use_cv = has_out_of_fold_residuals(run) if out_of_fold is None else out_of_fold
    predicted = run.rows.take_train(run.predicted)
    if use_cv and run.cv_predicted is not None:
        predicted = run.cv_predicted[0]
    if marked:
        marked_color: Color = "outlier" if marked.are_outliers else 3
        for label, color, mask in (
            (marked.unmarked_label, "train", ~marked.mask),
            (marked.marked_label, marked_color, marked.mask),
        ):
            if mask.any():
                yield RowSet(label, color, train[mask], run.observed[train[mask]], predicted[mask])
    else:
        label = "Cross-validated" if use_cv else "Training"
        yield RowSet(label if len(test) else "", "train", train, run.rows.take_train(run.observed), predicted)
    if len(test):
        yield RowSet("Test", "test", test, run.observed[test], run.predicted[test])


def format_target_title(run: Run) -> str:
    return f"{run.request.target} = {run.classes[1]}" if run.target_type == "binary" else run.request.target


def build_row_labels(x: Floats, y: Floats, rows: Ints, magnitudes: Floats) -> list[Text]:
    """Return row-number labels for the three points with the largest `magnitudes`."""
    scores = np.where(np.isfinite(x + y + magnitudes), magnitudes, -np.inf)
    top = np.argpartition(scores, -3)[-3:] if len(scores) > 3 else range(len(scores))
    return [
        Text(float(x[index]), float(y[index]), str(rows[index] + 1))
        for index in top
        if scores[index] > -np.inf
    ]


def _build_predicted_axis(run: Run) -> Axis:
    return Axis(f"{'Probability of' if run.classes else 'Predicted'} {format_target_title(run)}")


def _format_cv_note(run: Run) -> str:
    return " Each row is predicted by a fit that did not see it." if has_out_of_fold_residuals(run) else ""


def build_actual_panel(run: Run, row_sets: list[RowSet], title: str = "") -> Panel:
    points = (
        Points(row_set.predicted, row_set.observed, row_set.rows, row_set.color, row_set.label)
        for row_set in row_sets
    )
    return Panel(
        _build_predicted_axis(run),
        Axis(f"Actual {format_target_title(run)}"),
        (*points, Rule(0, slope=1)),
        title,
    )


def build_residual_panel(run: Run, row_sets: list[RowSet], title: str = "") -> Panel:
    marks: list[Mark] = [
        Points(row_set.predicted, row_set.residuals, row_set.rows, row_set.color, row_set.label)
        for row_set in row_sets
    ]
    marks += [Rule(0), Line(*fit_loess(row_sets[0].predicted, row_sets[0].residuals), affects_limits=False)]
    return Panel(_build_predicted_axis(run), Axis("Residual (actual − predicted)"), tuple(marks), title)


def plot_actual_vs_predicted(run: Run, marked: MarkedRows | None) -> Figure:
    panel = build_actual_panel(run, list(iter_row_sets(run, marked)))
    return Figure(
        "actual",
        "Actual against predicted",
        (panel,),
        "A perfect model follows the diagonal." + _format_cv_note(run),
    )


def plot_residuals_vs_fitted(run: Run, marked: MarkedRows | None) -> Figure:
    row_sets = list(iter_row_sets(run, marked))
    x, y, rows = (
        np.concatenate([getattr(row_set, name) for row_set in row_sets])
        for name in ("predicted", "residuals", "rows")
    )
    panel = build_residual_panel(run, row_sets)
    panel = replace(panel, marks=(*panel.marks, *build_row_labels(x, y, rows, np.abs(y))))
    return Figure(
        "residuals",
        "Residuals against fitted",
        (panel,),
        _describe_expected_residuals(run),
    )


def _describe_expected_residuals(run: Run) -> str:
    if run.is_instrumented:
        return "With instruments, a slope here is expected."
    if _has_varying_spread(run):
        return "A good fit leaves a level band around zero. This model expects its width to vary."
    return "A good fit leaves an even, level band around zero."


def _has_varying_spread(run: Run) -> bool:
    """Return whether the model lets the spread of errors, in the target's units, depend on the prediction."""
    return not has_gaussian_family(run) or run.pipeline.target_transform is not None


def plot_residual_distribution(run: Run) -> Figure:
    training = next(iter_row_sets(run))
    is_valid = ~np.isnan(training.predicted)
    residuals, rows = training.residuals[is_valid], training.rows[is_valid]
    # Rounding error alone can be too narrow a range to divide into bins.
    margin = 1e-9 * (float(np.abs(residuals).max()) or 1.0)
    bins = int(np.clip(2 * len(residuals) ** (1 / 3) + 3, 6, 70))
    counts, edges = np.histogram(residuals, bins, (residuals.min() - margin, residuals.max() + margin))
    width, std = float(edges[1] - edges[0]), float(residuals.std())
    marks: list[Mark] = [
        Bars(edges[:-1] + width / 2, counts.astype(float), width, values=residuals, rows=rows)
    ]
    caption = "The curve is a normal distribution with the same spread."
    if _has_varying_spread(run):
        caption = "In the target's own units, where this model does not assume a normal distribution."
    elif std > margin:
        x = np.linspace(edges[0], edges[-1], 200)
        normal_pdf = np.exp(-0.5 * ((x - residuals.mean()) / std) ** 2) / (std * np.sqrt(2 * np.pi))
        marks.append(Line(x, normal_pdf * len(residuals) * width))
    panel = Panel(
        Axis(f"Residual of {format_target_title(run)}"), Axis("Rows", is_integer=True), tuple(marks)
    )
    return Figure("residual_distribution", "Distribution of residuals", (panel,), caption)
