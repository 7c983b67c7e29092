"""The additive model in an exported script. statsmodels has no REML smoothness, so it is inlined."""

from regstudio.models.common.bounds import build_return_script
from regstudio.models.common.glm_families import FAMILIES, SCRIPT_LINKS
from regstudio.models.common.smooth_terms import deserialize_design
from regstudio.models.spec import FittedModel, ScriptTemplate, TrainingData

_BODY = '''
def make_basis(x, size, period):
    """Return a spline basis whose first function is constant, and its diagonal curvature penalty."""
    origin, span = x.min(), period or np.ptp(x)
    rescale = lambda values: (values - origin) / span % 1 if period else (values - origin) / span
    distinct = np.unique(np.round(np.append(rescale(x), 1), 5))
    knot_count = min(len(distinct), size + 1 if period else max(100, 2 * size))
    knots = np.quantile(distinct, np.linspace(0, 1, knot_count))
    if period:
        values, null_count = np.tri(len(knots) - 1)[[*range(len(knots) - 1), 0]], 1
    else:
        line, null_count = np.vander(knots, 2, increasing=True), 2
        scales, vectors = np.linalg.eigh(np.abs(knots[:, None] - knots) ** 3)
        leading = np.argsort(-np.abs(scales))[:size]
        curves = vectors[:, leading] * scales[leading] @ null_space(line.T @ vectors[:, leading])
        values = np.linalg.qr(np.column_stack([line, curves]))[0] * len(knots) ** 0.5
    spline = CubicSpline(knots, values, bc_type="periodic" if period else "natural")
    widths = np.diff(knots)
    nodes = np.concatenate([knots[:-1] + widths * (1 + side / 3**0.5) / 2 for side in (-1, 1)])
    curvature = spline(nodes, 2)[:, null_count:] * np.sqrt(np.tile(widths, 2) / 2)[:, None]
    _, roots, rotation = np.linalg.svd(curvature, full_matrices=False)

    def evaluate(new_x):
        inside = np.clip(rescale(new_x), 0, 1)
        rows = spline(inside) + (rescale(new_x) - inside)[:, None] * spline(inside, 1)
        return np.column_stack([rows[:, :null_count], rows[:, null_count:] @ rotation.T])

    return evaluate, np.append(np.zeros(null_count), roots**2)

weights = np.ones(len(y)) if weights is None else weights
bases = [[make_basis(X[weights > 0, c], size, period) for c, size, period in axes] for axes, _, _ in smooths]
center, scale = X[:, linear].mean(axis=0), np.ptp(X[:, linear], axis=0)

def design(X):
    blocks = [np.ones((len(X), 1)), (X[:, linear] - center) / np.where(scale > 0, scale, 1)]
    for (axes, by, kept), functions in zip(smooths, bases):
        parts = [evaluate(X[:, axis[0]]) for (evaluate, _), axis in zip(functions, axes)]
        block = parts[0] if len(parts) == 1 else np.einsum("ij,ik->ijk", *parts)[:, kept[0]:, kept[1]:]
        blocks += [block.reshape(len(X), -1) * factor for factor in [X[:, [c]] for c in by] or [1]]
    return np.column_stack(blocks)

diagonals = [np.zeros((0, 1 + len(linear)))]
for (axes, by, kept), functions in zip(smooths, bases):
    grids = np.meshgrid(*(penalty[start:] for (_, penalty), start in zip(functions, kept)), indexing="ij")
    diagonals += [np.array([grid.ravel() for grid in grids])] * max(1, len(by))
penalties, B, shift = block_diag(*diagonals), design(X), 0 if offset is None else offset
penalties = penalties[penalties.any(axis=1)]
mu = family.starting_mu(y)
eta, lambdas = family.link(mu), np.array([len(y) / np.median(row[row > 0]) / 100 for row in penalties])
for _ in range(30):
    # One IRLS step. Fellner-Schall updates maximize the REML criterion of its working model.
    w, z = weights * family.weights(mu), eta - shift + (y - mu) * family.link.deriv(mu)
    gram, moments, previous_eta = B.T @ (B * w[:, None]), B.T @ (w * z), eta
    for _ in range(60):
        total = lambdas @ penalties
        inverse = np.linalg.inv(gram + np.diag(total + 1e-9 * gram.diagonal() + 1e-12 * gram[0, 0]))
        coef = inverse @ moments
        dispersion = 1
        if estimates_dispersion:
            dispersion = w @ (z - B @ coef) ** 2 / (np.count_nonzero(w) - np.sum(inverse * gram))
        edf = penalties @ (1 / np.where(total > 0, total, 1) - inverse.diagonal())
        ratios = dispersion * edf / (penalties @ coef**2 + 1e-300)
        lambdas = np.where(lambdas * edf > 1e-4, lambdas * np.clip(ratios, 0.1, 10), lambdas)
    eta = B @ coef + shift
    mu = family.link.inverse(eta)
    if np.abs(eta - previous_eta).max() < 1e-4 * np.ptp(eta):
        break
'''


def build_gam_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    params, design = fitted.params, deserialize_design(fitted.state)
    family = FAMILIES[params["family"]]
    family_code = family.script_template.format(
        link=f"sm.families.links.{SCRIPT_LINKS[params['link']]}()",
        theta=params["theta"],
        power=params["power"],
    )
    lines = [
        f"family, estimates_dispersion = sm.families.{family_code}, {family.has_free_dispersion}",
        f"linear = {design.linear_columns.tolist()}",
        "# Per smooth: each variable's (column, basis size, period); by columns; first functions.",
        "smooths = [",
    ]
    for smooth in design.smooths:
        axes = [
            (column, len(basis.penalties), basis.span if basis.is_cyclic else None)
            for column, basis in zip(smooth.columns, smooth.bases, strict=True)
        ]
        lines.append(f"    ({axes}, {list(smooth.by_columns)}, {smooth.find_first_functions()}),")
    prediction = "family.link.inverse(design(X) @ coef + (0 if offset is None else offset))"
    return ScriptTemplate(
        (
            "import statsmodels.api as sm",
            "from scipy.interpolate import CubicSpline",
            "from scipy.linalg import block_diag, null_space",
        ),
        "\n".join([*lines, "]"]) + "\n" + _BODY + build_return_script(fitted, prediction),
        "The script finds each curve's smoothness by another iteration, and keeps the final fit's basis sizes"
        f"{' and theta' * bool(fitted.state['estimates_theta'])} in every fold, "
        "so predictions differ slightly.",
    )
