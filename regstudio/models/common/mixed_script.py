"""The mixed model in an exported script. statsmodels has no Laplace fit, so the likelihood is inlined."""

from regstudio.models.common.design_script import build_design_script
from regstudio.models.common.glm_families import FAMILIES, SCRIPT_LINKS, resolve_link
from regstudio.models.spec import FittedModel, ScriptTemplate, TrainingData

_SETUP = '''
# The last columns of X hold each random term's group code and then its design.
starts = X.shape[1] - sum(widths) - len(widths) + np.cumsum([0, *(width + 1 for width in widths[:-1])])
terms = []
for start, width in zip(starts, widths):
    whitening = np.linalg.inv(np.linalg.qr(X[:, start + 1 : start + 1 + width], mode="r")) * len(X) ** 0.5
    terms.append((start, width, np.unique(X[:, start]), whitening))

def random_design(X, theta):
    """Return Z times the covariance factor whose lower triangles are `theta`. New groups get zeros."""
    blocks = []
    for start, width, groups, whitening in terms:
        factor, count = np.zeros((width, width)), width * (width + 1) // 2
        factor[np.tril_indices(width)], theta = theta[:count], theta[count:]
        rows = np.flatnonzero(np.isin(X[:, start], groups))
        columns = np.searchsorted(groups, X[rows, start])[:, None] * width + np.arange(width)
        values = X[rows, start + 1 : start + 1 + width] @ whitening @ factor
        entries = values.ravel(), (np.repeat(rows, width), columns.ravel())
        blocks.append(sparse.csr_array(entries, shape=(len(X), len(groups) * width)))
    return sparse.hstack(blocks, format="csr")

def factorize(V, w):
    """Return a solver for V'WV + I, and the log of its determinant."""
    matrix = (V.T @ V.multiply(w[:, None]) + sparse.eye_array(V.shape[1])).tocsc()
    lu = splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
    return lu.solve, np.log(np.abs(lu.U.diagonal())).sum()

training_X, X = X, X[:, : starts[0]]
weights, offset = np.ones(len(y)) if weights is None else weights, 0 if offset is None else offset
initial = np.concatenate([np.eye(width)[np.tril_indices(width)] for width in widths])
theta_count = len(initial)
'''
_LINEAR_BODY = '''
B, weights = design(X), weights / weights.mean()

def evaluate(theta):
    """Return the profiled deviance, the coefficients and the spherical random effects."""
    V, data = random_design(training_X, theta), np.column_stack([B, y - offset])
    solve, log_determinant = factorize(V, weights)
    modes = solve(V.T @ (data * weights[:, None]))
    residuals = data - V @ modes
    reduced = residuals.T @ (residuals * weights[:, None]) + modes.T @ modes
    contrast = np.append(-np.linalg.solve(reduced[:-1, :-1], reduced[:-1, -1]), 1)
    squares = weights @ (residuals @ contrast) ** 2 + np.sum((modes @ contrast) ** 2)
    deviance = log_determinant + (len(y) - reml * B.shape[1]) * np.log(squares)
    return deviance + reml * np.linalg.slogdet(reduced[:-1, :-1])[1], -contrast[:-1], modes @ contrast
'''
_GENERALIZED_BODY = '''
B = design(X)
plain = sm.GLM(y, B, family, offset=offset + np.zeros(len(y)), var_weights=weights).fit()
initial = np.append(initial, plain.params)

def evaluate(parameters):
    """Return the Laplace deviance, the coefficients and the spherical random effects."""
    V, coef = random_design(training_X, parameters), parameters[theta_count:]
    modes = np.zeros(V.shape[1])
    for _ in range(200):
        mu = family.link.inverse(B @ coef + offset + V @ modes)
        solve, log_determinant = factorize(V, weights * family.variance(mu))
        step = solve(V.T @ (weights * (y - mu)) - modes)
        if np.abs(step).max() < 1e-10:
            break
        modes += step / max(1, np.abs(V @ step).max())
    return family.deviance(y, mu, weights) + modes @ modes + log_determinant, coef, modes
'''
_PREDICTION = """
best = minimize(lambda values: evaluate(values)[0], initial, method="BFGS", jac="3-point").x
_, coef, modes = evaluate(best)

def predict(X, offset):
    eta = design(X[:, : starts[0]]) @ coef + random_design(X, best) @ modes
    return {inverse_link}(eta + (0 if offset is None else offset))

return predict
"""


def build_mixed_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params = fitted.params
    imports = [
        "from scipy import sparse",
        "from scipy.optimize import minimize",
        "from scipy.sparse.linalg import splu",
    ]
    if params["family"] == "gaussian":
        setting, body, inverse_link = f"reml = {bool(params['reml'])}", _LINEAR_BODY, "np.asarray"
    else:
        link = f"sm.families.links.{SCRIPT_LINKS[resolve_link(params)]}()"
        setting = f"family = sm.families.{FAMILIES[params['family']].script_template.format(link=link)}"
        body, inverse_link = _GENERALIZED_BODY, "family.link.inverse"
        imports.insert(0, "import statsmodels.api as sm")
    widths = [width for block in problem.random for width in block.term_widths]
    parts = (f"widths = {widths}\n{setting}\n", _SETUP, build_design_script(fitted), body)
    return ScriptTemplate(
        tuple(imports),
        "".join(parts) + _PREDICTION.format(inverse_link=inverse_link),
        "The script maximizes the same likelihood with another optimizer, so the last digits differ.",
    )
