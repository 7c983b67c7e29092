"""The contract between a model and the engine."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints, Mask
from regstudio.core.limits import require_memory
from regstudio.core.params import Param, Params, complete_params, find_param
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.models.aliasing import Aliasing
from regstudio.models.linearized import Linearization
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients, Output, RowInfluence
from regstudio.models.random_block import RandomBlocks, take_block_rows
from regstudio.models.tags import Tags, TargetType
from regstudio.models.term import Term

Scale = Literal["auto", "standard", "robust", "none"]
Family = Literal[
    "Baseline",
    "Linear",
    "Curves",
    "Regularised",
    "Robust",
    "Neighbours",
    "Kernels",
    "Trees",
    "Neural",
    "Ensembles",
]
# How a category becomes columns. Only "treatment" reads the reference level.
#   treatment: R's contrasts against the reference level, for fits with p-values.
#   sorted, frequency: the same contrasts, against the first level by name or the most frequent level.
#   indicator: one column per level, for fits that a change of basis would alter.
CodingScheme = Literal["treatment", "sorted", "frequency", "indicator"]
Grid = Mapping[str, Sequence[Any]]

# The engine reads it. `ModelSpec` adds it to every probability model that does not declare it.
POSITIVE_CLASS = Param(
    "positive_class",
    "text",
    None,
    "Event",
    "For a yes/no target, the class whose probability is modelled; by default the last in sorted order.",
)


@dataclass(frozen=True, eq=False)
class ModelInput:
    """The rows that a model fits or predicts. Every value is finite, and no array may be modified."""

    # Unscaled, column-major float64 with no intercept column. Columns may be constant or collinear.
    x: Floats
    _: KW_ONLY
    names: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()
    offset: Floats | None = None
    # For a mixed model. Without them, predictions are for a typical group.
    random: RandomBlocks = ()
    # The remaining roles are set for training rows only, if the request names their columns.
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None


@dataclass(frozen=True, eq=False)
class TrainingData(ModelInput):
    """The training rows in file order, with their target."""

    y: Floats
    _: KW_ONLY
    scale: Scale = "auto"
    seed: int = 42
    # If "binary", `y` is 0 or 1 and the model predicts the probability of 1.
    target_type: TargetType = "continuous"
    # Rows × `cluster_names`: the level codes that standard errors are clustered by.
    clusters: Ints | None = None
    cluster_names: tuple[str, ...] = ()
    # Rows × `instrument_names`: the excluded instruments for the `endogenous_columns` of `x`.
    instruments: Floats | None = None
    instrument_names: tuple[str, ...] = ()
    endogenous_columns: tuple[int, ...] = ()
    # Of a multiclass target only. `y` indexes them, and the model predicts rows × classes.
    classes: tuple[str, ...] = ()
    # The index of the class that the others are compared with.
    reference_class: int = 0
    # Of a survival target only: False where `y` is censored, and each row's stratum if there are several.
    events: Mask | None = None
    strata: Ints | None = None

    @property
    def row_weights(self) -> Floats:
        """The row weights, or ones if `weights` is None."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def summary(self) -> DataSummary:
        return DataSummary(len(self.y), self.x.shape[1], float(self.y.min()), float(self.y.max()))

    @property
    def cluster_codes(self) -> list[Ints]:
        """The codes of each clustering: `clusters`, or else `groups`."""
        if self.clusters is not None:
            return list(self.clusters.T)
        return [] if self.groups is None else [self.groups]

    @property
    def categorical_mask(self) -> Mask:
        """True for each column of a categorical term."""
        mask = np.zeros(self.x.shape[1], bool)
        mask[[column for term in self.terms if term.is_categorical for column in term.columns]] = True
        return mask

    def has_same_target(self, other: TrainingData) -> bool:
        """Return whether `other` has the same `y`, `weights` and `offset`."""
        return all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in ("y", "weights", "offset")
        )

    def take_rows(self, indices: Ints) -> TrainingData:
        require_memory(8 * len(indices) * self.x.shape[1], "This model", "Use fewer rows or columns.")
        optional = {
            name: getattr(self, name)
            for name in (
                "events",
                "strata",
                "weights",
                "offset",
                "groups",
                "times",
                "clusters",
                "instruments",
            )
        }
        subsets = {name: values[indices] for name, values in optional.items() if values is not None}
        return replace(
            self,
            x=self.x.T.take(indices, axis=1).T,
            y=self.y[indices],
            random=take_block_rows(self.random, indices),
            **subsets,
        )


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The result of a fit. It is saved in projects, so it holds only plain arrays and JSON values."""

    state: Mapping[str, Array]
    # Every parameter, with each "auto" replaced by its resolved value.
    params: Params
    # Messages for the user, for instance about an approximation or an aliased term.
    warnings: tuple[str, ...] = ()
    converged: bool = True
    # Predictions for the training rows, if they are a by-product of fitting.
    train_predictions: Floats | None = None

    def to_saved_form(self) -> FittedModel:
        """Return the fit without `train_predictions`, and with every state value as an array."""
        # Arithmetic on a 0-dimensional array gives a scalar, which a project file would not read back.
        state = {name: np.asarray(values) for name, values in self.state.items()}
        return replace(self, state=state, train_predictions=None)


@dataclass(frozen=True)
class DataSummary:
    """The size and target range of the data, for compatibility checks and cost estimates before a fit."""

    row_count: int
    column_count: int
    target_min: float
    target_max: float


@dataclass(frozen=True)
class BatchPredictor:
    """Predicts for many parameter candidates at about the cost of one fit."""

    # Candidates with equal keys are passed to `predict` together.
    get_key: Callable[[Params], Hashable]
    # (problem, candidates, new x, task) -> one row of predictions per candidate, the same as fitting each
    # alone would give. A candidate that cannot be fitted gets a row of NaN.
    predict: Callable[[TrainingData, Sequence[Params], Floats, Task], Floats]


@dataclass(frozen=True)
class ScriptTemplate:
    """The model in an exported script, on scikit-learn, statsmodels or LightGBM.

    `body` is the unindented body of `def fit_model(X, y, weights, offset):`, whose arguments are NumPy
    arrays (the last two None if unused), with `np` imported. It returns a function of `(X, offset)`.
    """

    imports: tuple[str, ...]
    body: str
    # One sentence on where the script's predictions can differ from RegStudio's; empty if they cannot.
    caveat: str = ""
    is_randomized: bool = False


def _accept_any_data(shape: DataSummary, params: Params) -> str | None:
    return None


def _get_empty_search_space(problem: TrainingData, params: Params) -> Grid:
    return {}


def _get_empty_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    return ()


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A model definition. Its functions get complete, validated parameters and may raise InputError."""

    id: str
    name: str
    family: Family
    # A line or two for users on when to choose the model.
    description: str
    # What is minimised or computed, for the manual.
    objective: str
    # From 0 (a constant) to 100: how hard it is to explain. The simplest of tied models is recommended.
    complexity: int
    params: tuple[Param, ...]
    fit: Callable[[TrainingData, Params, Task], FittedModel]
    predict: Callable[[FittedModel, ModelInput, Task], Floats]
    # Approximate fit time in seconds on one core, to run fast models first and to decide on live refits.
    estimate_cost: Callable[[DataSummary, Params], float]
    build_script: Callable[[TrainingData, FittedModel], ScriptTemplate]
    tags: Tags = field(default_factory=Tags)
    # Maps a fit's parameters to those of a faster, similar fit, for resampling a large table.
    approximate_params: Callable[[Params], Params] | None = None
    # Returns the reason that the model cannot fit the data, as a sentence, or None if it can.
    get_incompatibility: Callable[[DataSummary, Params], str | None] = _accept_any_data
    get_search_space: Callable[[TrainingData, Params], Grid] = _get_empty_search_space
    batch_predictor: BatchPredictor | None = None
    # Model-specific outputs. They are computed lazily, so they may be slower than the fit.
    compute_outputs: Callable[[TrainingData, FittedModel, Task], Sequence[Output]] = _get_empty_outputs
    # (problem, fitted, confidence level, task)
    compute_coefficients: Callable[[TrainingData, FittedModel, float, Task], Coefficients] | None = None
    # (fitted, inputs, level, "mean" or "prediction") -> (lower, upper), or None without an exact interval.
    compute_interval: (
        Callable[
            [FittedModel, ModelInput, float, Literal["mean", "prediction"]],
            tuple[Floats, Floats] | None,
        ]
        | None
    ) = None
    # Returns closed-form leave-one-out predictions, or None if the parameters allow no closed form.
    predict_leave_one_out: Callable[[TrainingData, Params, Task], Floats | None] | None = None
    # The parameter values that a binary target requires, if `tags.target_types` includes it.
    binary_params: Params = field(default_factory=dict)
    # Returns fit statistics such as "r2", "deviance" and "loglik" (NaN if undefined), or None.
    compute_statistics: Callable[[TrainingData, FittedModel, Task], Mapping[str, float] | None] | None = None
    # Returns the weighted least-squares form for tests and influence, or None if the parameters allow none.
    linearize: Callable[[TrainingData, FittedModel, Task], Linearization | None] | None = None
    # For effects: returns new rows' link-scale predictions with their Jacobian and covariance, or None
    # if the fit has no covariance. With `linearize`, the default reads an `Estimate` of the columns of `x`
    # from the state (see `common/linear_link.py`). Models with neither get resampling intervals.
    predict_link: Callable[[FittedModel, ModelInput], LinkPrediction | None] | None = None
    # `predict_link` for a multiclass target: the probability of the class with this index.
    predict_class: Callable[[FittedModel, ModelInput, int], LinkPrediction] | None = None
    # Returns leverage and residuals per training row, for a model without `linearize`. None if it is exact.
    compute_influence: Callable[[TrainingData, FittedModel, Task], RowInfluence | None] | None = None
    # The coding of categories under the given complete parameters.
    get_coding_scheme: Callable[[Params], CodingScheme] = lambda params: "indicator"
    # For an unpenalized linear model: the relations among its columns, or None at full rank.
    # The first argument builds the training problem, which a fit of full rank seldom needs.
    find_aliasing: Callable[[Callable[[], TrainingData], FittedModel, Task], Aliasing | None] | None = None
    # Returns the model's name for a binary target under the complete parameters, or None to keep `name`.
    get_binary_name: Callable[[Params], str | None] = lambda params: None
    # The same, for a continuous target.
    get_continuous_name: Callable[[Params], str | None] = lambda params: None
    # For a model whose parameters name its columns: returns the terms to fit.
    # (explicit parameters, target, the request's terms, whether those are the default ones, prepared table)
    select_terms: Callable[[Params, str, Sequence[str], bool, Dataset], tuple[str, ...]] | None = None

    def __post_init__(self) -> None:
        if "binary" in self.tags.target_types and not self.has_param(POSITIVE_CLASS.name):
            object.__setattr__(self, "params", (*self.params, POSITIVE_CLASS))

    def get_display_name(self, target_type: TargetType, params: Params) -> str:
        if target_type == "survival" and self.family == "Baseline":
            return "Equal risk (baseline)"
        get_name = self.get_binary_name if target_type == "binary" else self.get_continuous_name
        return get_name(params) or self.name

    def has_standard_errors(self, params: Params) -> bool:
        """Return whether coefficients have standard errors or posterior SDs under the complete `params`."""
        if self.tags.has_equation:
            return False
        if self.linearize:
            return self.get_coding_scheme(params) == "treatment"
        return bool(self.compute_coefficients and self.compute_interval) and not self.tags.is_additive

    @property
    def has_optional_intercept(self) -> bool:
        return self.has_param("fit_intercept")

    @property
    def supports_robust_covariance(self) -> bool:
        return self.has_param("covariance")

    @property
    def iteration_limit_params(self) -> tuple[Param, ...]:
        """The parameters to increase if a fit does not converge."""
        return tuple(param for param in self.params if param.name in ("epochs", "max_iter", "max_trials"))

    def accepts_binary_target(self, params: Params) -> bool:
        """Return whether the model takes a binary target under the explicitly set `params`."""
        has_conflict = any(params.get(name, value) != value for name, value in self.binary_params.items())
        return "binary" in self.tags.target_types and not has_conflict

    def complete_params(self, user_params: Params) -> dict[str, Any]:
        return complete_params(self.params, user_params, self.name)

    def get_param(self, name: str) -> Param:
        return find_param(self.params, name, self.name)

    def has_param(self, name: str) -> bool:
        return any(param.name == name for param in self.params)
