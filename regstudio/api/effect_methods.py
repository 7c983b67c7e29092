"""The methods of a `Result` that compute effects, tests and influence measures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

from regstudio.api.options import parse_option
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.run import Run

if TYPE_CHECKING:
    from pandas import DataFrame

Names = str | Sequence[str] | None
Scale = Literal["response", "link"]


class EffectMethods:
    run: Run
    jobs: int

    def list_findings(self, count: int = 3) -> list[dict[str, Any]]:
        """Return the largest effects as sentences, each with the comparisons that it states.

        Parameters
        ----------
        count : int, default 3
            The maximum number of findings, one per predictor. At most 30 predictors are ranked.

        Returns
        -------
        list of dict
            Largest first, with the keys predictor, text, moderator and changes. A change has the keys from,
            to, group (the moderator's value), mean_from, mean_to, difference, ci_low and ci_high.
            A run with `by` has up to `count` findings per group, each with the key level.

        Raises
        ------
        InputError
            If `count` is not a positive integer.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> run.list_findings()[0]["text"]
        'For each increase of 10 in LSTAT, expect MEDV to be 9.5 lower.'
        """
        from regstudio.api.finding_records import serialize_finding
        from regstudio.engine.groups.group_runs import map_groups
        from regstudio.report.findings import list_findings

        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"count must be a positive integer, not {count!r}.", code="invalid_option")
        task = Task(jobs=self.jobs)
        if self.run.groups:
            findings = map_groups(self.run, lambda run: list_findings(run, task, int(count)), task)
            return [
                {"level": level, **serialize_finding(stated)}
                for level in findings
                for stated in findings[level]
            ]
        return list(map(serialize_finding, list_findings(self.run, task, int(count))))

    def compute_marginal_means(
        self,
        term: str,
        by: Names = None,
        *,
        at: Mapping[str, Any] | None = None,
        adjust: Literal["tukey", "holm", "none"] = "tukey",
        scale: Scale = "response",
        level: float | None = None,
    ) -> DataFrame:
        """Return the adjusted mean at each level of a predictor.

        Other numbers are held at their means, and the levels of other categories are weighted equally.

        Parameters
        ----------
        term : str
            The predictor's column. A number is evaluated at up to three typical values.
        by : str or list of str, optional
            Predictors for each of whose levels the table is repeated.
        at : dict, optional
            One value or several per predictor, such as ``{"bmi": [25, 35]}``. Several values of a
            predictor other than `term` add it to `by`.
        adjust : {"tukey", "holm", "none"}, default "tukey"
            The adjustment of the comparisons behind the letters.
        scale : {"response", "link"}, default "response"
            The target's units (or a probability), or the scale of the fit.
        level : float, optional
            The coverage of the intervals. By default the run's.

        Returns
        -------
        DataFrame
            The columns level, estimate, se, ci_low, ci_high, df, interval and note, then letters for 2 to
            30 levels, and one column per `by`. Levels that share a letter do not differ significantly.

        Raises
        ------
        InputError
            If a predictor, a value or an option is invalid.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> run.compute_marginal_means("LSTAT", at={"LSTAT": 10})["estimate"].round(2).tolist()
        [25.05]
        """
        from regstudio.api.effect_frames import build_effect_frame
        from regstudio.engine import effects

        task, options = Task(jobs=self.jobs), _parse_options(self.run, by, at, scale, level)

        def build_frame(run: Run) -> DataFrame:
            means, letters = effects.compute_marginal_means(run, term, task, **options), None
            if effects.can_assign_letters(means):
                contrasts = effects.compute_contrasts(run, term, task, adjust=adjust, **options)
                letters = effects.compute_letters(means, contrasts)
            return build_effect_frame(means, letters)

        return self._stack_frames(build_frame)

    def compute_contrasts(
        self,
        term: str,
        by: Names = None,
        adjust: Literal["tukey", "holm", "none"] = "tukey",
        *,
        control: object = None,
        at: Mapping[str, Any] | None = None,
        scale: Scale = "response",
        level: float | None = None,
    ) -> DataFrame:
        """Return the differences between adjusted means.

        Parameters
        ----------
        term, by, at, scale, level
            As in `compute_marginal_means`.
        adjust : {"tukey", "holm", "none"}, default "tukey"
            The adjustment of p-values and intervals, within each group of `by`.
        control : optional
            The level that each other is compared with. By default all pairs are compared.

        Returns
        -------
        DataFrame
            The columns contrast ("south - north", later level first), estimate, se, p_value, ci_low,
            ci_high, df, interval and note, and one column per `by`.

        Raises
        ------
        InputError
            If a predictor, a value or an option is invalid.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ CHAS * RM")
        >>> run.compute_contrasts("CHAS", at={"RM": [6, 7]})["contrast"].tolist()
        ['1 - 0', '1 - 0']
        """
        from regstudio.api.effect_frames import build_effect_frame
        from regstudio.engine.effects import compute_contrasts

        task, options = Task(jobs=self.jobs), _parse_options(self.run, by, at, scale, level)
        return self._stack_frames(
            lambda run: build_effect_frame(
                compute_contrasts(run, term, task, control=control, adjust=adjust, **options)
            )
        )

    def compute_slopes(
        self,
        term: str,
        by: Names = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: Scale = "response",
        level: float | None = None,
    ) -> DataFrame:
        """Return the change in the adjusted mean per unit of a numeric predictor.

        Parameters
        ----------
        term, by, at, scale, level
            As in `compute_marginal_means`. The slope is taken at the mean of `term`, unless `at` names it.

        Returns
        -------
        DataFrame
            The columns level, estimate, se, p_value, ci_low, ci_high, df, interval and note. The level is
            that of `by`, or without `by` the value of `term`.

        Raises
        ------
        InputError
            If `term` is categorical, or a predictor, a value or an option is invalid.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> run.compute_slopes("LSTAT")["estimate"].round(2).tolist()
        [-0.95]
        """
        from regstudio.api.effect_frames import build_effect_frame
        from regstudio.engine.effects import compute_slopes

        options = _parse_options(self.run, by, at, scale, level)
        frame = self._stack_frames(
            lambda run: build_effect_frame(compute_slopes(run, term, Task(jobs=self.jobs), **options))
        )
        if self.run.groups and by and not options["by"]:
            frame.insert(frame.shape[1], term, frame["level"], allow_duplicates=True)
            frame["level"] = frame.iloc[:, 0]
        return frame

    def compute_marginal_effects(self, terms: Names = None, *, level: float | None = None) -> DataFrame:
        """Return average marginal effects: changes in the target's units, averaged over the training rows.

        Parameters
        ----------
        terms : str or list of str, optional
            The predictors. By default all.
        level : float, optional
            The coverage of the intervals. By default the run's.

        Returns
        -------
        DataFrame
            The columns term, contrast, estimate, se, p_value, ci_low, ci_high, df, interval and note. The
            contrast is "slope" for a number, and compares each level of a category with the first.

        Raises
        ------
        InputError
            If a predictor or `level` is invalid.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> run.compute_marginal_effects()["estimate"].round(2).tolist()
        [-0.95]
        """
        from regstudio.api.effect_frames import build_average_effects_frame
        from regstudio.engine.effects import compute_average_effects

        names, task = [terms] if isinstance(terms, str) else terms, Task(jobs=self.jobs)
        return self._stack_frames(
            lambda run: build_average_effects_frame(
                compute_average_effects(run, task, terms=names, level=parse_option("level", level))
            )
        )

    def _stack_frames(self, build_frame: Callable[[Run], DataFrame]) -> DataFrame:
        from regstudio.api.effect_frames import stack_frames

        return stack_frames(self.run, build_frame, Task(jobs=self.jobs))

    def compute_anova(self, other: EffectMethods | None = None, *, type: int = 2) -> DataFrame:
        """Test each term, or test this run against a nested one.

        Parameters
        ----------
        other : Result, optional
            A run on the same rows, with a subset or a superset of this run's terms.
        type : {2, 3}, default 2
            Type 2 adjusts a term for all others but the interactions that contain it. Type 3 adjusts for
            those too, with categories coded to sum to zero.

        Returns
        -------
        DataFrame
            The columns term, df, df_residual, statistic, p_value and test ("F" or "chi2"), with sum_sq or
            deviance for classical term tests. Against `other`, one row tests all added terms.

        Raises
        ------
        InputError
            If the model has no p-values, or the runs are not nested.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> run.compute_anova()["statistic"].round(1).tolist()
        [601.6]
        """
        from regstudio.api.effect_frames import build_nested_test_frame, build_term_tests_frame

        if other is None:
            return build_term_tests_frame(self.run, type, Task(jobs=self.jobs))
        if not isinstance(other, EffectMethods):
            raise InputError(f"other must be a result of fit, not {other!r}.", code="invalid_option")
        return build_nested_test_frame(self.run, other.run, Task(jobs=self.jobs))

    def get_influence(self) -> DataFrame:
        """Return the influence measures of each training row.

        Returns
        -------
        DataFrame
            The columns row (counted from 1), leverage, residual (in the target's units),
            standardized_residual, studentized_residual and cooks_distance, indexed by the row's 0-based
            position. Under frequency weights they describe one of the row's cases.

        Raises
        ------
        InputError
            If the model is neither least squares nor a generalised linear model.

        Examples
        --------
        >>> import regstudio
        >>> run = regstudio.fit("boston.csv", formula="MEDV ~ LSTAT")
        >>> int(run.get_influence()["leverage"].idxmax()) + 1
        375
        """
        from regstudio.api.effect_frames import build_influence_frame

        return build_influence_frame(self.run, Task(jobs=self.jobs))


def _parse_options(
    run: Run, by: Names, at: Mapping[str, Any] | None, scale: Scale, level: float | None
) -> dict[str, Any]:
    if at is not None and not isinstance(at, Mapping):
        raise InputError(
            f"at must map predictors to values, as in {{'bmi': [25, 35]}}, not {at!r}.", code="invalid_option"
        )
    if run.groups and by is not None:
        # The tables of a run with groups are always split by that column.
        by = [name for name in ([by] if isinstance(by, str) else by) if name != run.request.by]
    return {"by": by, "at": at, "scale": scale, "level": parse_option("level", level)}
