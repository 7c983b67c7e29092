"""RegStudio's models behind scikit-learn's estimator interface."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from regstudio import api
from regstudio.core import formatting
from regstudio.core.arrays import Floats
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.limits import MIN_ROWS
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.pandas_conversion import from_frame
from regstudio.data.readers import ReadOptions
from regstudio.engine.prediction.encoding import encode_rows, predict_encoded
from regstudio.engine.prediction.new_rows import add_series_columns
from regstudio.engine.run import Run
from regstudio.models.registry import DEFAULT_MODEL_ID
from regstudio.models.spec import Scale

_PARAMS_PREFIX = "params__"


class RegStudioRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn regressor that fits one of RegStudio's models.

    Every column of `X` is a predictor. A DataFrame's text and categorical columns need no encoder.
    It computes no cross-validation, checks or intervals.

    Parameters
    ----------
    model : str, default "ols"
        The model's id. `regstudio models` lists the ids and their parameters.
    params : dict, optional
        The model's parameters. In a parameter grid, "params__alpha" sets the entry "alpha".
    scale : {"auto", "standard", "robust", "none"}, default "auto"
        The scaling of predictors. "auto" depends on the model.
    random_state : int, default 42
        The random seed. None also selects 42.
    n_jobs : int, optional
        The number of threads, by default one per core. Results do not depend on it.

    Attributes
    ----------
    run_ : Result
        The fitted run, with its coefficients, report and a copy of the training data.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of str
        The column names, if `X` was a DataFrame whose column names are all strings.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from regstudio import RegStudioRegressor
    >>> X, y = [[x] for x in range(20)], [2 * x + 1 for x in range(20)]
    >>> RegStudioRegressor().fit(X, y).predict([[30]]).round(6)
    array([61.])
    >>> GridSearchCV(RegStudioRegressor("ridge"), {"params__alpha": [0.01, 100]}).fit(X, y).best_params_
    {'params__alpha': 0.01}
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL_ID,
        params: Params | None = None,
        *,
        scale: Scale = "auto",
        random_state: int | None = 42,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.params = params
        self.scale = scale
        self.random_state = random_state
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments, or entries of `params` as in `params__alpha=0.1`, and return self."""
        entries = {
            name.removeprefix(_PARAMS_PREFIX): params.pop(name)
            for name in list(params)
            if name.startswith(_PARAMS_PREFIX)
        }
        super().set_params(**params)
        if entries:
            self.params = {**(self.params or {}), **entries}
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The predictors, without missing values.
        y : array-like of shape (n_samples,)
            The numeric target.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative row weights, for the models that accept weights.

        Returns
        -------
        RegStudioRegressor
            This estimator, fitted.
        """
        frame = self._validate_predictors(X, reset=True)
        feature_count = len(frame.columns)
        target = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(frame, target)
        roles = {"target": target}
        if sample_weight is not None:
            roles["weight"] = _check_sample_weight(sample_weight, target, ensure_non_negative=True)
        # The reader renames duplicates, so columns are identified by index from here on.
        # An estimator cannot show the reader's notes, so no number may become missing.
        options = ReadOptions(keep_missing_codes=True)
        dataset = from_frame(pd.concat([frame, pd.DataFrame(roles)], axis=1), options=options)
        _require_complete(dataset)
        self.run_ = api.fit(
            api.Table(dataset),
            dataset.names[feature_count],
            model=self.model,
            features=dataset.names[:feature_count],
            weights=None if sample_weight is None else dataset.names[-1],
            params=self.params,
            scale=self.scale,
            seed=self.random_state,
            jobs=self.n_jobs,
            target_type="continuous",
            validation="kfold",
            cv=0,
        )
        for message in self.run_.warnings:
            warnings.warn(message, stacklevel=2)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the target.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns given to `fit`, in the same order. A level that was not in the training rows is
            replaced with the most frequent one, with a warning.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        check_is_fitted(self, "run_")
        frame, run = self._validate_predictors(X, reset=False), self.run_.run
        training_columns = run.dataset.columns[: self.n_features_in_]
        frame.columns = [column.name for column in training_columns]
        dataset = from_frame(frame, training_columns)
        _require_complete(dataset)
        dataset = Dataset(tuple(_replace_unseen_levels(column, run) for column in dataset.columns))
        with limit_blas_threads():
            return predict_encoded(
                run, encode_rows(run, add_series_columns(run, dataset)), Task(jobs=self.run_.jobs)
            )

    def _validate_predictors(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Return `X` as a new frame with a default index, in which text columns are categorical."""
        if not isinstance(X, pd.DataFrame):
            values = validate_data(
                self, X, reset=reset, dtype=np.float64, ensure_min_samples=MIN_ROWS if reset else 1
            )
            return pd.DataFrame(values).add_prefix("x")
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = X.reset_index(drop=True).infer_objects()
        # Otherwise the reader would infer each column's type from the labels in each fold.
        return frame.astype(dict.fromkeys(frame.select_dtypes(["object", "string"]).columns, "category"))


def _require_complete(dataset: Dataset) -> None:
    if names := [f"'{column.name}'" for column in dataset.columns if column.missing_count]:
        raise InputError(
            f"X contains NaN, infinite or unreadable values in {formatting.format_list(names)}. "
            "Drop those rows, or put an imputer before RegStudioRegressor.",
            code="invalid_value",
        )


def _replace_unseen_levels(column: Column, run: Run) -> Column:
    """Replace levels absent from the training rows with the most frequent one, since scorers reject NaN."""
    training_column = run.dataset[column.name]
    if not training_column.is_coded:
        return column
    levels = training_column.levels
    counts = np.bincount(training_column.values[run.rows.train], minlength=len(levels))
    codes, mode = column.get_codes_in(levels), int(counts.argmax())
    is_unseen = (codes < 0) | (counts[codes] == 0)
    if is_unseen.any():
        message = f"'{column.name}' has levels that were not in the training rows. They are predicted as "
        warnings.warn(f"{message}'{levels[mode]}', the most frequent level.", stacklevel=2)
    return replace(column, values=np.where(is_unseen, mode, codes).astype(np.int32), levels=levels)
