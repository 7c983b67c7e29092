"""The script's lines that transform the target, fit the model and predict in original units."""

from regstudio.engine.fold_fitting import needs_inner_folds
from regstudio.engine.request import has_intercept
from regstudio.engine.run import Run
from regstudio.export.script.design import build_target_encoding_lines
from regstudio.export.script.expressions import PandasTranslator, format_column_access

_FIXED_TRANSFORMS = {
    "log": "np.log, np.exp",
    "log10": "np.log10, lambda z: 10**z",
    "log1p": "np.log1p, np.expm1",
    "sqrt": "np.sqrt, lambda z: np.maximum(z, 0) ** 2",
}


def build_prediction_lines(run: Run, translator: PandasTranslator, weights: str) -> list[str]:
    """Return the end of `fit_and_predict`. `weights` is the code for the training rows' weights."""
    request, name = run.request, run.request.target_transform
    train_offset, new_offset = ("offset[train]", "offset[rows]") if request.offset else ("None", "None")
    prediction = f"model(X[rows], {new_offset})"
    if not name:
        return [
            *build_target_encoding_lines(run, translator, "y", weights),
            f"model = fit_model(X[train], y, {weights}, {train_offset})",
            f"return {prediction}",
        ]
    lines = [f"weights = {weights}"]
    if name in _FIXED_TRANSFORMS:
        lines.append(f"forward, inverse = {_FIXED_TRANSFORMS[name]}")
    elif run.has_legacy_intervals:
        # Runs saved in formats 1 and 2 chose the power without the predictors.
        lines.append(f"forward, inverse = fit_{name}(y)")
    else:
        arguments = f"X[train], y, weights, {train_offset}, {has_intercept(request)}"
        lines.append(f"forward, inverse, power = fit_target_power({name == 'boxcox'}, {arguments})")
    lines += build_target_encoding_lines(run, translator, "forward(y)", "weights")
    lines.append(f"model = fit_model(X[train], forward(y), weights, {train_offset})")
    if not run.pipeline.retransformation:
        return [*lines, f"return inverse({prediction})"]
    if needs_inner_folds(run.spec, run.training_data):
        keys = "train"
        if request.validation.scheme == "grouped" and request.group:
            keys = f"pd.factorize({format_column_access(request.group)}, sort=True)[0][train]"
        arguments = f"fit_model, X[train], forward(y), weights, {train_offset}, {keys}"
        lines.append(f"indices, predicted = predict_inner_folds({arguments})")
    else:
        lines += [
            "indices = sample_indices(len(y), 100_000)",
            f"predicted = model(X[train], {train_offset})[indices]",
        ]
    if run.spec.tags.is_robust:
        lines += [
            "inliers = find_inliers(forward(y[indices]) - predicted)",
            "indices, predicted = indices[inliers], predicted[inliers]",
        ]
    uses_smearing = "power > 0" if name not in _FIXED_TRANSFORMS else str(name == "sqrt")
    shift = {"log1p": "1", "yeojohnson": "1 - min(y[indices].min(), 0)"}.get(name, "0")
    return [
        *lines,
        "weights = np.ones(len(indices)) if weights is None else weights[indices]",
        "estimate_mean = fit_retransformation("
        f"forward, inverse, y[indices], predicted, weights, {uses_smearing}, {shift})",
        f"return estimate_mean({prediction})",
    ]
