"""The keyword options of the public functions: each one's name, type and description."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, TypedDict

from regstudio.core.params import Params
from regstudio.data.readers.options import HELP
from regstudio.engine.request import Metric, NaAction, Retransform, Scheme, Selection, TargetTypeOption
from regstudio.models.spec import Scale
from regstudio.report.options import Paper

Progress = Callable[[float, str], None]


class Options(TypedDict, total=False):
    """The options of `fit` and `compare`. None selects an option's default."""

    features: Annotated[
        Sequence[str] | None,
        "The predictors. By default every column but identifiers, free text and constants.",
    ]
    formula: Annotated[str | None, 'The target and the terms, as in "log(y) ~ a * b". Replaces `features`.']
    categorical: Annotated[
        Mapping[str, object] | Sequence[str] | None,
        "Columns to treat as categories, or a dict from each to its reference level (None for the first).",
    ]
    weights: Annotated[str | None, "The column of row weights. Rows of weight 0 are dropped."]
    frequency: Annotated[str | None, "The column with the number of cases that each row represents."]
    offset: Annotated[str | None, "The column that is added to the linear predictor with coefficient 1."]
    event: Annotated[
        str | None, "The event indicator. The target is then a time, censored where it is 0 or false."
    ]
    event_value: Annotated[
        object,
        'The value of `event` that marks the event. By default 1, true, 2 of 1/2, or a label such as "dead".',
    ]
    strata: Annotated[
        Sequence[str] | str | None, "With `event`, the columns whose values each get a baseline hazard."
    ]
    group: Annotated[str | None, "The column whose groups of rows are never split between folds."]
    time: Annotated[str | None, "The column that orders the rows for validation in time order."]
    absorb: Annotated[Sequence[str] | None, "The columns whose levels get fixed effects, in any number."]
    cluster: Annotated[Sequence[str] | None, "One or two columns to cluster standard errors by."]
    endogenous: Annotated[Sequence[str] | None, "The predictors to instrument in two-stage least squares."]
    instruments: Annotated[Sequence[str] | None, "The excluded instruments of the `endogenous` predictors."]
    by: Annotated[str | None, "The column for each of whose levels a separate model is fitted."]
    exclude: Annotated[Iterable[int] | None, "The numbers of the rows to drop, counted from 1."]
    filter: Annotated[str | None, 'The condition that a row must meet, as in "age >= 18".']
    na_action: Annotated[
        NaAction | None,
        'For rows with a missing predictor: "drop" omits them, "keep" fits and predicts them, '
        '"multiple" also pools the coefficients over multiple imputations. The default, '
        '"auto", is "drop" for a model with p-values that is fitted alone, and otherwise "keep".',
    ]
    levels: Annotated[
        Mapping[str, Sequence[object]] | None,
        'The order of a category, lowest first, as in {"grade": ["C", "B", "A"]}. It makes a target ordered.',
    ]
    impute: Annotated[Mapping[str, str] | None, 'The imputation method by column, as in {"age": "median"}.']
    pool: Annotated[Mapping[str, int] | None, "By column, the row count below which levels are merged."]
    clip: Annotated[Mapping[str, float] | None, "By column, the percentage of values to clip at each end."]
    compute: Annotated[Mapping[str, str] | None, 'Expressions for new columns, as in {"area": "w * h"}.']
    select: Annotated[Selection | None, "The term selection method. By default all terms are kept."]
    best_k: Annotated[int | None, 'The number of terms to keep. Implies `select="best_k"`.']
    scale: Annotated[Scale | None, 'The scaling of predictors. The default, "auto", depends on the model.']
    retransform: Annotated[
        Retransform | None, 'What the prediction of a transformed target estimates. By default "mean".'
    ]
    target_type: Annotated[
        TargetTypeOption | None,
        'By default "auto": binary for two labels, booleans or 0/1, ordered or category for more labels. '
        '"count" selects a Poisson or negative binomial model.',
    ]
    metric: Annotated[
        Metric | None, 'The metric for tuning and ranking: by default "rmse", or "log_loss" for classes.'
    ]
    threshold: Annotated[
        float | None, "The lowest probability that predicts the positive class, by default 0.5."
    ]
    params: Annotated[Params | None, 'Model parameters, as in {"alpha": 0.1}. `regstudio models` lists them.']
    tune: Annotated[bool | None, "Whether to search the parameters that `params` omits. By default False."]
    grid: Annotated[
        Mapping[str, Iterable[object]] | None, "The values to search, by parameter. Implies `tune=True`."
    ]
    time_limit: Annotated[
        float | None, "The limit in seconds on each search or ensemble. Implies `tune=True`."
    ]
    validation: Annotated[
        Scheme | None,
        "The cross-validation scheme. By default the one that `group`, `time` or `repeats` implies, "
        'else "auto": "time" for a series and "kfold" otherwise.',
    ]
    cv: Annotated[int | None, "The number of folds, by default 5. 0 disables cross-validation."]
    repeats: Annotated[int | None, 'The number of repetitions of the scheme "repeated", by default 3.']
    test_size: Annotated[float | None, "The fraction of rows to hold out as a test set, by default 0."]
    level: Annotated[float | None, "The level of confidence intervals, by default 0.95."]
    seed: Annotated[int | None, "The random seed of the splits and the model, by default 42."]
    jobs: Annotated[
        int | None, "The number of threads, by default one per core. Results do not depend on it."
    ]
    scheduler: Annotated[str | None, "The address of a Dask scheduler. By default all work is local."]
    progress: Annotated[Progress | None, "Called with the completed fraction and a message."]


class LoadOptions(TypedDict, total=False):
    """The options of `load`, which are the fields of `ReadOptions`."""

    sheet: Annotated[str | None, HELP["sheet"]]
    encoding: Annotated[str | None, HELP["encoding"]]
    separator: Annotated[str | None, HELP["separator"]]
    decimal: Annotated[str | None, HELP["decimal"]]
    header_row: Annotated[int | None, HELP["header_row"]]
    date_order: Annotated[str | None, HELP["date_order"]]
    missing: Annotated[str | float | Sequence[str | float], HELP["missing"]]
    kinds: Annotated[Mapping[str, str], HELP["kinds"]]
    keep_totals: Annotated[bool, HELP["keep_totals"]]
    header_row_count: Annotated[int | None, HELP["header_row_count"]]
    row_names: Annotated[bool | None, HELP["row_names"]]
    single_table: Annotated[bool, HELP["single_table"]]
    ignore_merged_cells: Annotated[bool, HELP["ignore_merged_cells"]]
    skip_hidden_rows: Annotated[bool, HELP["skip_hidden_rows"]]
    missing_codes: Annotated[Mapping[str, float | Sequence[float]], HELP["missing_codes"]]
    keep_missing_codes: Annotated[bool, HELP["keep_missing_codes"]]
    duration_format: Annotated[str | None, HELP["duration_format"]]
    swapped_dates: Annotated[str | None, HELP["swapped_dates"]]
    time_zone: Annotated[str | None, HELP["time_zone"]]


class ReportOptions(TypedDict, total=False):
    """The options of `report`, which are fields of `ReportChoices`."""

    title: Annotated[str, "The title. By default it names the target."]
    author: Annotated[str, "The author's name."]
    notes: Annotated[str, 'The text of the section "notes".']
    sections: Annotated[Sequence[str] | None, 'The section ids, as in ["summary"]. None includes all.']
    paper: Annotated[Paper, "The paper size."]
    raw_rows: Annotated[bool, "Whether to include tables and labels that show rows of the data."]
    local_paths: Annotated[bool, "Whether to include the data file's full path."]
    row_sheets: Annotated[bool, "Whether an Excel report includes each row's prediction and residual."]
    brief: Annotated[bool, "Whether to write the two-page brief instead of the sections."]
