"""The design matrix of an unpenalised linear model, for exported scripts."""

from regstudio.models.spec import FittedModel
from regstudio.solvers.linear.least_squares import ALIAS_TOLERANCE

INDEPENDENT_COLUMNS_SCRIPT = """\
def find_independent_columns(matrix, tolerance):
    # As in R, a column is aliased if the earlier columns determine it.
    triangle = np.linalg.qr(matrix, mode="r")
    basis, indices = triangle[:, :0], []
    for index, column in enumerate(triangle.T):
        residual = column - basis @ (column @ basis)
        residual -= basis @ (residual @ basis)
        if np.linalg.norm(residual) > tolerance * np.linalg.norm(column):
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            indices.append(index)
    return indices
"""


def build_design_script(fitted: FittedModel) -> str:
    """Return script lines that define `design(X)`: the standardized columns without the aliased ones."""
    has_intercept = fitted.params["fit_intercept"]
    columns_code = (
        "np.column_stack([np.ones(len(X)), (X - center) / spread])" if has_intercept else "X / spread"
    )
    return (
        "# Standardised columns give the same predictions, and keep large values from losing digits.\n"
        + ("center = X.mean(axis=0)\n" if has_intercept else "")
        + "spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1.0)\n"
        f"def standardize(X):\n    return {columns_code}\n{INDEPENDENT_COLUMNS_SCRIPT}"
        f"independent = find_independent_columns(standardize(X), {ALIAS_TOLERANCE})\n"
        "def design(X):\n"
        "    return standardize(X)[:, independent]\n"
    )
