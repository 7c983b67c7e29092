"""The methods of a result for calibration and for fitted equations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from regstudio.api.options import parse_option
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.run import Run

if TYPE_CHECKING:
    from pandas import DataFrame

_GROUP_TEST_COLUMNS = ("parameters", "statistic", "df1", "df2", "p_value")


def serialize_group_tests(run: Run, task: Task) -> list[dict[str, Any]]:
    from regstudio.engine.inference.curves import compute_group_tests

    rows = (
        (", ".join(test.names), test.statistic, *test.df, test.p_value)
        for test in compute_group_tests(run, task)
    )
    return [dict(zip(_GROUP_TEST_COLUMNS, row, strict=True)) for row in rows]


def serialize_ranking(run: Run, task: Task) -> list[dict[str, Any]]:
    from regstudio.engine.inference.curves import rank_curves

    return [
        {
            "equation": entry.curve.id,
            "name": entry.curve.name,
            "parameter_count": entry.parameter_count,
            "aicc": entry.aicc,
            "sigma": entry.sigma,
            "note": entry.note,
        }
        for entry in rank_curves(run, task)
    ]


def serialize_curve(run: Run, task: Task) -> dict[str, Any]:
    """Return the keys that a fitted equation adds to a run's JSON."""
    from regstudio.engine.inference.curves import get_curve, is_curve_selected_by_aicc

    if not run.spec.tags.has_equation:
        return {}
    return {
        "equation": get_curve(run).format_equation(),
        "group_tests": serialize_group_tests(run, task),
        "curve_ranking": serialize_ranking(run, task) if is_curve_selected_by_aicc(run) else None,
    }


class CurveMethods:
    run: Run
    jobs: int

    def invert_prediction(
        self,
        values: float | Iterable[float],
        predictor: str | None = None,
        *,
        at: Mapping[str, object] | None = None,
        level: float = 0.95,
    ) -> DataFrame:
        """Read a predictor back from measured values of the target (calibration).

        Parameters
        ----------
        values : float or list of float
            The target's value in each sample.
        predictor : str, optional
            The numeric predictor to read back. It is required if the model has several.
        at : dict, optional
            The values of other predictors, such as a group. By default their typical values.
        level : float, default 0.95
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            A row per sample, with the columns value, estimate, lower, upper and note. A value outside the
            range of the curve over the training data has NaN and a note. An open interval end is infinite.

        Raises
        ------
        InputError
            If the prediction is not monotone in `predictor`, or an argument is invalid.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ RM")
        >>> run.invert_prediction([20, 30])["estimate"].round(2).tolist()
        [6.01, 7.11]
        """
        import pandas as pd

        from regstudio.engine.prediction.inversion import invert_prediction

        try:
            series = pd.Series(list(values) if isinstance(values, Iterator) else values).astype("Float64")
        except TypeError, ValueError:
            raise InputError("values must be a number or a list of numbers.", code="invalid_value") from None
        inversion = invert_prediction(
            self.run,
            series.to_numpy(float, na_value=np.nan),
            predictor and str(predictor),
            {str(name): str(value) for name, value in (at or {}).items()},
            parse_option("level", level),
            Task(jobs=self.jobs),
        )
        columns = {name: getattr(inversion, name) for name in ("estimate", "lower", "upper")}
        frame = pd.DataFrame({"value": inversion.values, **columns, "note": inversion.notes}, series.index)
        frame.attrs |= {"predictor": inversion.predictor, "at": dict(inversion.held_values)}
        return frame

    def rank_curves(self) -> DataFrame:
        """Fit every gallery curve to the rows of this `nonlinear` run, and rank the curves by AICc.

        Returns
        -------
        DataFrame
            A row per curve, best first, with the columns equation, name, parameter_count, aicc, sigma and
            note. A curve that cannot be ranked has NaN, and its note gives the reason.

        Raises
        ------
        InputError
            If the run has no equation, or one with several numeric predictors.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT", model="nonlinear", cv=0)
        >>> len(run.rank_curves())
        12
        """
        import pandas as pd

        return pd.DataFrame(serialize_ranking(self.run, Task(jobs=self.jobs)))

    def compute_group_tests(self) -> DataFrame:
        """Test whether the groups of this `nonlinear` run share all parameters, and then each one.

        Returns
        -------
        DataFrame
            A row per F test, with the columns parameters, statistic, df1, df2 and p_value. It is empty
            without a categorical predictor.

        Raises
        ------
        InputError
            If the run has no equation.

        Examples
        --------
        >>> import regstudio
        >>> formula, params = "MEDV ~ LSTAT + C(CHAS)", {"equation": "power"}
        >>> run = regstudio.fit("boston.csv", formula=formula, model="nonlinear", params=params)
        >>> run.compute_group_tests()["parameters"].tolist()
        ['Scale, Exponent', 'Scale', 'Exponent']
        """
        import pandas as pd

        return pd.DataFrame(
            serialize_group_tests(self.run, Task(jobs=self.jobs)), columns=_GROUP_TEST_COLUMNS
        )
