"""The exported script of a fit with absorbed effects or instruments."""

from regstudio.models.common.glm_families import resolve_link
from regstudio.models.panel.regression import count_slopes
from regstudio.models.spec import FittedModel, ScriptTemplate, TrainingData

_ABSORB = '''\
# Each absorbed column of X holds level codes.
levels, codes = zip(*(np.unique(X[:, j], return_inverse=True) for j in ABSORBED))

def demean(values, w):
    """Return the residuals from the fixed effects, and those effects, by alternating projections."""
    residuals, effects = values.copy(), [np.zeros(len(known)) for known in levels]
    totals = [np.maximum(np.bincount(code, w), 1e-300) for code in codes]
    for _ in range(100_000):
        change = 0.0
        for k in sorted(range(len(codes)), key=lambda k: -len(levels[k])):
            means = np.bincount(codes[k], w * residuals) / totals[k]
            residuals -= means[codes[k]]
            effects[k] += means
            change = max(change, np.abs(means).max())
        if change <= 1e-13 * np.abs(values).max():
            break
    return residuals, effects

def within(columns, w):
    result = np.column_stack([demean(column, w)[0] for column in columns.T])
    return result * (np.abs(result).max(axis=0) > 1e-7 * np.abs(columns).max(axis=0))

def sum_effects(X):
    total = np.zeros(len(X))
    for j, known, effect, average in zip(ABSORBED, levels, effects, averages):
        index = np.minimum(np.searchsorted(known, X[:, j]), len(known) - 1)
        total += np.where(known[index] == X[:, j], effect[index], average)
    return total

'''
_LEAST_SQUARES_EFFECTS = """\
effects = demean(y - X[:, SLOPES] @ coef, w)[1]
averages = [np.average(effect[code], weights=w) for effect, code in zip(effects, codes)]
"""
_FIRST_STAGE = """\
exogenous = np.delete(regressors, ENDOGENOUS, axis=1)
Z = np.column_stack([exogenous, {instruments}])
for j in ENDOGENOUS:
    regressors[:, j] = sm.WLS(regressors[:, j], Z, weights=w).fit().fittedvalues
"""
_POISSON = """\
# A level whose counts are all 0 has no finite effect.
counts = [np.bincount(code, w * y) for code in codes]
w = w * np.all([count[code] > 0 for count, code in zip(counts, codes)], axis=0)
mean = (y + np.average(y, weights=w)) / 2
for _ in range(100):
    z, working = np.log(mean) + y / mean - 1{minus_offset}, w * mean
    coef = sm.WLS(demean(z, working)[0], within(X[:, SLOPES], working), weights=working).fit().params
    residuals, effects = demean(z - X[:, SLOPES] @ coef, working)
    previous, mean = mean, np.where(w > 0, np.exp(z - residuals{plus_offset}), 1)
    if np.allclose(mean, previous, rtol=1e-10, atol=1e-12):
        break
# An unseen level gets the effect that preserves the total count.
averages = [
    -np.log(np.average(np.exp(-effect[code]), weights=w * mean))
    for effect, code in zip(effects, codes)
]
effects = [np.where(n > 0, effect, average - 30) for n, effect, average in zip(counts, effects, averages)]
return lambda X, offset: np.exp(X[:, SLOPES] @ coef + sum_effects(X){plus_offset})"""


def build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    """The script's `X` has the columns of `problem.x`, followed by the instruments."""
    slope_count, width, imports = count_slopes(problem), problem.x.shape[1], ("import statsmodels.api as sm",)
    minus_offset, plus_offset = ("", "") if problem.offset is None else (" - offset", " + offset")
    is_absorbed = slope_count < width
    body = f"SLOPES, w = slice({slope_count}), np.ones(len(y)) if weights is None else weights\n"
    if is_absorbed:
        body += f"ABSORBED = {list(range(slope_count, width))}\n{_ABSORB}"
    if resolve_link(fitted.params) == "log":
        body += _POISSON.format(minus_offset=minus_offset, plus_offset=plus_offset)
        return ScriptTemplate(imports, body)
    body += f"y = y{minus_offset}\n" if minus_offset else ""
    design, instruments = "X[:, SLOPES]", f"X[:, {width}:]"
    if is_absorbed:
        regressors, instruments, target = (
            f"within({design}, w)",
            f"within({instruments}, w)",
            "demean(y, w)[0]",
        )
    else:
        design = f"np.column_stack([{design}, np.ones(len(X))])" if fitted.params["fit_intercept"] else design
        regressors, target = f"np.array({design})", "y"
    body += f"regressors = {regressors}\n"
    if problem.endogenous_columns:
        body += f"ENDOGENOUS = {list(problem.endogenous_columns)}\n"
        body += _FIRST_STAGE.format(instruments=instruments)
    body += f"coef = sm.WLS({target}, regressors, weights=w).fit().params\n"
    body += _LEAST_SQUARES_EFFECTS * is_absorbed
    body += f"return lambda X, offset: {design} @ coef{' + sum_effects(X)' * is_absorbed}{plus_offset}"
    return ScriptTemplate(imports, body)
