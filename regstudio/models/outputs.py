"""Model-specific output types. Plots select outputs by type and never depend on a particular model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from regstudio.core.arrays import Floats, Ints, Mask

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, eq=False)
class Coefficients:
    """One entry per term, in the columns' own units. An aliased term's estimate is NaN."""

    terms: tuple[str, ...]
    estimate: Floats
    se: Floats | None = None
    statistic: Floats | None = None
    p_value: Floats | None = None
    ci_low: Floats | None = None
    ci_high: Floats | None = None
    statistic_name: Literal["t", "z"] = "t"
    # The link between the linear predictor and the mean.
    link: str = "identity"
    # For each term after the intercept, the columns of `x` in its product. Empty if terms are single columns.
    products: tuple[tuple[int, ...], ...] = ()
    # The names of the curves that the linear predictor adds to these terms.
    smooth_terms: tuple[str, ...] = ()
    # The degrees of freedom of each test, where they differ by term.
    df: Floats | None = None
    # With one equation per class: each entry's class, and the class that they are compared with.
    outcomes: tuple[str, ...] = ()
    reference_outcome: str | None = None
    # An ordinal model's cut points, which replace the intercept.
    thresholds: Coefficients | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """A distinct name per entry: its term, after its class if there is one equation per class."""
        return (
            tuple(map(": ".join, zip(self.outcomes, self.terms, strict=True)))
            if self.outcomes
            else self.terms
        )


@dataclass(frozen=True, eq=False)
class RowInfluence:
    """The result of `ModelSpec.compute_influence`. The arrays have one value per training row."""

    leverage: Floats
    deviance_residuals: Floats
    pearson_residuals: Floats
    # The sum of the leverages.
    edf: float
    dispersion: float
    has_free_dispersion: bool


@dataclass(frozen=True, eq=False)
class SmoothCurve:
    """One curve of an additive model on the link scale, with the test that it is zero."""

    name: str
    # The columns of `x` that it is a function of.
    columns: tuple[int, ...]
    # The column that it multiplies: a level's dummy, or a number if `is_varying_coefficient`.
    by_column: int | None
    is_varying_coefficient: bool
    # The effective degrees of freedom, and their upper limit.
    edf: float
    max_edf: int
    test_df: float
    # The statistic is chi-square if this is infinite, and F otherwise.
    residual_df: float
    statistic: float
    p_value: float
    # Each takes the values of `columns`.
    compute_values: Callable[[list[Floats]], Floats]
    compute_standard_errors: Callable[[list[Floats]], Floats]
    # Per training row. A partial residual is the curve's value plus the working residual.
    working_residuals: Floats
    working_weights: Floats


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """The random effects of one grouping factor of a mixed model, on the link scale."""

    name: str
    effect_names: tuple[str, ...]
    # The sizes of the consecutive sets of effects that correlate with each other.
    term_widths: tuple[int, ...]
    covariance: Floats
    # Per effect, whether it has no variance of its own, given the earlier effects of its set.
    singular_mask: Mask
    # Groups × effects: the conditional modes, and their standard deviations given the coefficients.
    values: Floats
    standard_errors: Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """Named series over one x-axis, such as a loss per round or a coefficient path."""

    title: str
    x_label: str
    y_label: str
    x: Floats
    series: Mapping[str, Floats]
    caption: str = ""
    log_x: bool = False
    log_y: bool = False
    selected_x: float | None = None
    # The label and y-value of a horizontal reference line, such as the optimum of gradient descent.
    reference: tuple[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Importance:
    """One value per column of `x`."""

    values: Floats
    measure: str


@dataclass(frozen=True, eq=False)
class MarkedRows:
    """Training rows that the model flags, such as outliers or support vectors."""

    mask: Mask
    marked_label: str
    unmarked_label: str
    are_outliers: bool = False


@dataclass(frozen=True, eq=False)
class RowWeights:
    """The weight that the fit gave each training row."""

    values: Floats


@dataclass(frozen=True)
class Tube:
    """A band of fixed half-width around the fit, in the units of the fitted target."""

    label: str
    half_width: float


@dataclass(frozen=True, eq=False)
class ReferenceFits:
    """Other fits to draw beside this one: least squares, other degrees, other quantiles."""

    title: str
    predictors: Mapping[str, Callable[[Floats], Floats]]


@dataclass(frozen=True, eq=False)
class LocalFit:
    """`fit_at(row)` returns the weight of each training row and the local model's prediction function."""

    fit_at: Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]


@dataclass(frozen=True, eq=False)
class TreeNodes:
    """A tree whose root is node 0. Rows with `x[feature] <= threshold` go left; a leaf has left -1."""

    left: Ints
    right: Ints
    feature: Ints
    threshold: Floats
    value: Floats
    row_counts: Floats
    # True where rows with NaN go right. An infinite threshold splits on missingness alone.
    missing_right: Mask


@dataclass(frozen=True)
class LabeledValue:
    """A labeled number or text, such as the out-of-bag R² or the terms that a penalty dropped."""

    label: str
    value: float | str
    help: str


@dataclass(frozen=True)
class MemberWeight(LabeledValue):
    """A member of an ensemble, whose `value` is its weight."""

    # As in the ensemble's `members` parameter.
    name: str


Output = (
    Curve
    | Importance
    | MarkedRows
    | RowWeights
    | Tube
    | ReferenceFits
    | LocalFit
    | TreeNodes
    | LabeledValue
    | SmoothCurve
    | GroupEffects
)


def find_output[T](outputs: Sequence[Output], output_type: type[T]) -> T | None:
    return next((output for output in outputs if isinstance(output, output_type)), None)
