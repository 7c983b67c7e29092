"""Resolves a request against a dataset: row selection, splits and the training data of each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats, Ints, selects_all_rows
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Dataset
from regstudio.data.formula.expressions import RowNote, evaluate_expression, get_numeric_values
from regstudio.data.formula.syntax import parse_expression
from regstudio.data.formula.terms import has_smooth_terms
from regstudio.data.steps import PreparedTable, apply_steps
from regstudio.engine.default_predictors import find_target_equivalents, get_terms
from regstudio.engine.fold_plan import build_explicit_plan
from regstudio.engine.metrics import (
    Scores,
    compute_binary_scores,
    compute_multiclass_scores,
    compute_scores,
    compute_survival_scores,
)
from regstudio.engine.preprocessing.classes import find_reference_class, validate_training_classes
from regstudio.engine.preprocessing.design import (
    Design,
    add_fill_values,
    compute_level_statistics,
    fit_design,
    fit_level_effects,
)
from regstudio.engine.preprocessing.encoding_plan import EncodingPlan, build_encoding_plan
from regstudio.engine.preprocessing.factors import (
    FactorValues,
    evaluate_factors,
    find_main_effect_factors,
    get_factors,
    is_stateful_factor,
)
from regstudio.engine.preprocessing.feature_selection import as_least_squares, select_terms
from regstudio.engine.preprocessing.level_coding import get_validation_scheme
from regstudio.engine.preprocessing.missing_values import MissingHandling, add_missing_levels
from regstudio.engine.preprocessing.model_compatibility import get_incompatibility
from regstudio.engine.preprocessing.panel_roles import (
    add_panel_roles,
    format_level_terms,
    list_role_terms,
    validate_groupings,
)
from regstudio.engine.preprocessing.pipeline import Pipeline
from regstudio.engine.preprocessing.random_design import fit_grouping_encoders, get_random_factors
from regstudio.engine.preprocessing.request_validation import resolve_request, validate_magnitudes
from regstudio.engine.preprocessing.survival import read_censored_times
from regstudio.engine.preprocessing.target import get_target_type, read_target
from regstudio.engine.preprocessing.target_power import MAX_POWER_ROWS, POWER_TRANSFORMS, fit_target_power
from regstudio.engine.preprocessing.transforms import STATEFUL_TRANSFORMS, Transform
from regstudio.engine.request import Request, get_request_model, has_intercept, resolve_na_action
from regstudio.engine.row_split import RowSplit, build_row_split, read_times
from regstudio.engine.sampling import sample_indices
from regstudio.engine.scorers import get_scorer
from regstudio.models.panel.variants import supports_absorption
from regstudio.models.random_block import RandomBlocks
from regstudio.models.spec import CodingScheme, DataSummary, ModelInput, TrainingData
from regstudio.models.tags import MULTICLASS_TYPES


@dataclass(frozen=True, eq=False)
class FoldData:
    """One fold's training data and test matrix `x`, encoded by a pipeline fitted to its training rows."""

    pipeline: Pipeline
    training_data: TrainingData
    x: Floats
    offset: Floats | None
    random: RandomBlocks = ()

    @property
    def test_input(self) -> ModelInput:
        return ModelInput(
            self.x,
            names=self.training_data.names,
            terms=self.training_data.terms,
            offset=self.offset,
            random=self.random,
        )


class FitContext:
    """A request resolved against a dataset. The constructor raises InputError if the request is invalid."""

    def __init__(self, dataset: Dataset, request: Request, rows: RowSplit | None = None) -> None:
        self.dataset = dataset
        self.spec = get_request_model(request)
        self.params = self.spec.complete_params(request.params)
        prepared = apply_steps(dataset, request.steps)
        self._table, self.step_params = prepared.table, prepared.fitted_params
        has_default_terms = request.terms is None
        self.request = request = resolve_request(request, prepared)
        # Columns excluded from the default predictors because they would leak the target.
        self.target_equivalents = (
            find_target_equivalents(request, prepared.table) if has_default_terms else []
        )
        self.terms = get_terms(request, prepared.table)
        self._absorbed_terms = format_level_terms(request.absorb) if supports_absorption(self.spec) else ()
        self._factors = get_factors((*self.terms, *list_role_terms(request)))
        self.terms += self._absorbed_terms
        if self.spec.tags.has_random_effects or not self.terms:
            self._factors = {**self._factors, **get_random_factors(request.random_terms)}
        self._missing_handling: MissingHandling = "reject"
        if resolve_na_action(request) != "drop":
            self._missing_handling = "native" if self.spec.tags.allow_nan else "impute"
        self._inputs, invalid_notes = self._evaluate_factors(prepared.table)
        self._has_stateful_steps = any(step.operation.requires_fit for step in request.steps)
        self.weights = get_numeric_values(self._table[request.weights]) if request.weights else None
        self.groups = to_categorical(self._table[request.group]).values if request.group else None
        self.rows = rows or build_row_split(prepared, request, invalid_notes, self.groups)
        validate_groupings(request, self._inputs, self.rows.train)
        self.fold_plan = self.rows.fold_plan or build_explicit_plan(request)
        self.times = read_times(self._table, self.fold_plan)
        self._is_fitted_on_train = selects_all_rows(self.rows.train, self.rows.total_count)
        used = np.concatenate([self.rows.train, self.rows.test]) if len(self.rows.test) else self.rows.train
        # Per row of the dataset. None unless the target is a censored time.
        self.outcome = read_censored_times(self._table, request, used) if request.event else None
        self.observed, self.classes = read_target(self._table[request.target], used, request)
        validate_magnitudes(self.observed[used, None], [request.target])
        self.target_type = get_target_type(self.classes, request)
        self.is_multiclass = self.target_type in MULTICLASS_TYPES
        # The shape of one row's prediction.
        self.prediction_shape = (len(self.classes),) if self.is_multiclass else ()
        if self.is_multiclass:
            validate_training_classes(self.observed[self.rows.train], self.classes, request.target)
        self.scorer = get_scorer(self.target_type, request.metric)
        if self.classes:
            self.request = replace(request, params={**self.spec.binary_params, **request.params})
            self.params = self.spec.complete_params(self.request.params)
        if self.classes and request.target_transform:
            raise InputError(
                f"'{request.target}' has {'several' if self.is_multiclass else 'two'} classes, "
                f"so it cannot be transformed. Take away {request.target_transform}().",
                code="incompatible_model",
            )

    @property
    def has_stateful_preprocessing(self) -> bool:
        """Whether preprocessing fits anything per fold besides the set of categorical levels."""
        return (
            self._has_stateful_steps
            or self.request.selection != "none"
            or self.request.target_transform in STATEFUL_TRANSFORMS
            or any(map(is_stateful_factor, self._factors.values()))
            or bool(self.encoding_plan.target_encoded)
        )

    @cached_property
    def encoding_plan(self) -> EncodingPlan:
        # Runs from project formats 1 and 2 are refitted with the encoding that they were saved with.
        if self.rows.fold_plan is None:
            return EncodingPlan()
        columns = {text: self._inputs[text] for text in find_main_effect_factors(self.terms)}
        scheme = self.spec.get_coding_scheme(self.params)
        plan = build_encoding_plan(self.spec, scheme, columns, self.rows.train, self._absorbed_terms)
        # Target encoding would average censored times. The baseline never reads its columns.
        if self.outcome and plan.target_encoded and self.spec.family != "Baseline":
            raise InputError(
                f"'{columns[plan.target_encoded[0]].name}' has too many levels for a hazard ratio each. "
                "Use it as strata, pool its rare levels, or remove it.",
                code="limit_exceeded",
            )
        return plan

    @property
    def prepared_table(self) -> Dataset:
        """The table after the steps, fitted to all rows. Use it only for decisions that precede the split."""
        return self._table

    @cached_property
    def training_table(self) -> Dataset:
        return self._prepare_table(self.rows.train)[0].table

    @cached_property
    def data_summary(self) -> DataSummary:
        observed = self.observed[self.rows.train]
        target_range = np.array([observed.min(), observed.max()])
        offset, task = self._evaluate_offset(self._table), Task(jobs=1)
        transform = self._fit_target_transform(
            self.training_design, self._inputs, offset, self.rows.train, task
        )
        if transform:
            target_range = transform.transform(target_range)
        return DataSummary(
            len(observed), len(self.training_design.names), float(target_range[0]), float(target_range[1])
        )

    def validate_model(self) -> None:
        """Raise InputError if the model cannot fit the request. `build_fold` assumes that it can."""
        spec = self.spec
        if reason := get_incompatibility(spec, self.params, self.request, self.data_summary):
            raise InputError(reason, code="incompatible_model")
        if has_smooth_terms(self.terms) and not (spec.tags.is_additive or spec.family == "Baseline"):
            if spec.tags.has_random_effects:
                raise InputError(
                    f"{spec.name} cannot fit s() terms. Use spline(x, 4).", code="incompatible_model"
                )
            raise InputError(
                f"{spec.name} cannot fit s() terms. Choose the additive model (gam), or use spline(x, 4).",
                code="incompatible_model",
            )

    def get_weights(self, rows: Ints) -> Floats | None:
        return None if self.weights is None else self.weights[rows]

    def score_rows(self, rows: Ints, predicted: Floats, task: Task | None = None) -> Scores:
        """Return the scores of `predicted`, whose axis of rows corresponds to the dataset indices `rows`."""
        if self.outcome:
            return compute_survival_scores(self.outcome.take_rows(rows), predicted, task or Task(jobs=1))
        observed, weights = self.observed[rows], self.get_weights(rows)
        if self.is_multiclass:
            return compute_multiclass_scores(observed, predicted, weights)
        if self.target_type == "binary":
            return compute_binary_scores(observed, predicted, weights, self.request.threshold)
        return compute_scores(observed, predicted, weights)

    def get_scored_targets(self, rows: Ints) -> Floats:
        """Return the `observed` argument of `Scorer.compute_losses` for the dataset indices `rows`."""
        if not self.outcome:
            return self.observed[rows]
        outcome = self.outcome.take_rows(rows)
        strata = np.zeros(len(rows)) if outcome.strata is None else outcome.strata
        return np.column_stack([outcome.times, outcome.events, strata])

    def get_split_keys(self, rows: Ints) -> tuple[Ints | None, Floats | None]:
        """Return the group codes and the times of `rows`, each None if there is no such column."""
        groups = None if self.groups is None else self.groups[rows]
        return groups, None if self.times is None else self.times[rows]

    def build_fold(
        self,
        train_indices: Ints,
        test_indices: Ints,
        task: Task | None = None,
        buffer: Floats | None = None,
        *,
        params: Params | None = None,
        for_validation: bool = False,
    ) -> FoldData:
        """Fit the pipeline to the rows `train_indices`, and encode those and the rows `test_indices`.

        Both are ascending indices into the dataset. The matrices may be views of `buffer`, valid until it
        is reused. `params` are those of the subsequent fit, by default `self.params`.
        `for_validation` selects the coding scheme of a validation fold even for the full training set.
        """
        task = task or Task(jobs=1)
        prepared, inputs = self._prepare_table(train_indices)
        scheme = self.spec.get_coding_scheme(params or self.params)
        if for_validation or train_indices is not self.rows.train:
            scheme = get_validation_scheme(scheme)
        method = self.request.selection
        # "best_k" tests each term alone, so an interaction needs an indicator column for every cell.
        selection_scheme: CodingScheme = "indicator" if method == "best_k" else "frequency"
        if method == "none":
            design = self._get_design(inputs, train_indices, scheme)
        else:
            design = self._fit_imputing_design(inputs, train_indices, selection_scheme)
        offset = self._evaluate_offset(prepared.table)
        transform = self._fit_target_transform(design, inputs, offset, train_indices, task.without_progress())
        pipeline = Pipeline(prepared.fitted_params, design, transform)
        if self.spec.tags.has_random_effects:
            groupings = fit_grouping_encoders(self.request.random_terms, inputs, train_indices)
            pipeline = replace(pipeline, groupings=groupings)
        pipeline, data = self._build_data(pipeline, inputs, offset, train_indices, task, buffer)
        if train_indices is self.rows.train:
            validate_magnitudes(data.x, data.names)
        if method != "none":
            working_data = as_least_squares(data, self.spec, self.params, method, task.without_progress())
            selected = select_terms(working_data, method, self.request.best_k, task)
            terms = [self.terms[index] for index in selected]
            pipeline = replace(pipeline, design=self._fit_design(terms, inputs, train_indices, scheme))
            pipeline, data = self._build_data(pipeline, inputs, offset, train_indices, task, buffer)
        if train_indices is self.rows.train:
            pipeline = replace(pipeline, design=add_fill_values(pipeline.design, inputs, train_indices))
        x = pipeline.design.build_matrix(
            inputs, test_indices, task, None if buffer is None else buffer[data.x.size :]
        )
        random = pipeline.build_random_blocks(inputs, test_indices)
        return FoldData(pipeline, data, x, None if offset is None else offset[test_indices], random)

    def build_training_data(self, pipeline: Pipeline) -> TrainingData:
        """Encode the training rows with `pipeline`, which was previously fitted to them."""
        prepared, inputs = self._prepare_table(self.rows.train)
        return self._build_data(
            pipeline, inputs, self._evaluate_offset(prepared.table), self.rows.train, Task(jobs=1)
        )[1]

    def find_unseen_test_levels(self, pipeline: Pipeline) -> list[RowNote]:
        """Return a note per category with an unseen level, with a mask over the test rows."""
        notes = pipeline.design.find_unseen_levels(self._prepare_table(self.rows.train)[1])
        return [replace(note, rows=mask) for note in notes if (mask := note.rows[self.rows.test]).any()]

    def _prepare_table(self, train_indices: Ints) -> tuple[PreparedTable, FactorValues]:
        if not self._has_stateful_steps or (train_indices is self.rows.train and self._is_fitted_on_train):
            prepared = PreparedTable(self._table, np.ones(0, bool), fitted_params=self.step_params)
            return prepared, self._inputs
        prepared = apply_steps(self.dataset, self.request.steps, train_indices)
        inputs, invalid_notes = self._evaluate_factors(prepared.table)
        used = np.zeros(self.rows.total_count, bool)
        used[self.rows.train] = used[self.rows.test] = True
        for note in invalid_notes:
            note.raise_if_used(used)
        return prepared, inputs

    def _evaluate_factors(self, table: Dataset) -> tuple[FactorValues, list[RowNote]]:
        inputs, invalid_notes = evaluate_factors(self._factors, table)
        return inputs if self._missing_handling == "reject" else add_missing_levels(inputs), invalid_notes

    @cached_property
    def training_design(self) -> Design:
        scheme = self.spec.get_coding_scheme(self.params)
        return self._fit_design(self.terms, self._inputs, self.rows.train, scheme)

    def _get_design(self, inputs: FactorValues, train_indices: Ints, scheme: CodingScheme) -> Design:
        has_same_rows = train_indices is self.rows.train and inputs is self._inputs
        if (has_same_rows and scheme == self.training_design.scheme) or self.training_design.is_stateless:
            return self.training_design
        return self._fit_design(self.terms, inputs, train_indices, scheme)

    def _fit_design(
        self, terms: Sequence[str], inputs: FactorValues, rows: Ints, scheme: CodingScheme
    ) -> Design:
        return fit_design(
            terms,
            inputs,
            rows,
            has_intercept(self.request),
            scheme,
            self._missing_handling,
            self.encoding_plan,
        )

    def _fit_imputing_design(self, inputs: FactorValues, rows: Ints, scheme: CodingScheme) -> Design:
        """Return a design without NaN, for the least-squares fits that precede the model's own."""
        if self._missing_handling != "native":
            return self._get_design(inputs, rows, scheme)
        return fit_design(
            self.terms, inputs, rows, has_intercept(self.request), scheme, "impute", self.encoding_plan
        )

    def _fit_target_transform(
        self, design: Design, inputs: FactorValues, offset: Floats | None, rows: Ints, task: Task
    ) -> Transform | None:
        name = self.request.target_transform
        if name not in POWER_TRANSFORMS:
            return Transform(name) if name else None
        if design.missing_handling == "native":
            design = self._fit_imputing_design(inputs, rows, "frequency")
        rows = rows[sample_indices(len(rows), MAX_POWER_ROWS, self.request.seed)]
        x, offset = design.build_matrix(inputs, rows, task), None if offset is None else offset[rows]
        validate_magnitudes(x, design.names)
        return fit_target_power(
            name, x, self.observed[rows], self.get_weights(rows), offset, has_intercept(self.request), task
        )

    def _evaluate_offset(self, table: Dataset) -> Floats | None:
        text = self.request.offset
        return get_numeric_values(evaluate_expression(parse_expression(text), table)[0]) if text else None

    def _build_data(
        self,
        pipeline: Pipeline,
        inputs: FactorValues,
        offset: Floats | None,
        rows: Ints,
        task: Task,
        buffer: Floats | None = None,
    ) -> tuple[Pipeline, TrainingData]:
        """Return `pipeline` with its level effects fitted to `rows`, and the encoded `rows`."""
        design, y, (groups, times) = pipeline.design, self.observed[rows], self.get_split_keys(rows)
        y = pipeline.target_transform.transform(y) if pipeline.target_transform else y
        outcome = self.outcome.take_rows(rows) if self.outcome else None
        statistics = compute_level_statistics(design, inputs, rows, y, self.get_weights(rows))
        # A training row's own target must not enter its encoding, or the model would learn to read it back.
        cross_fitted = {text: values.cross_fit(self.request.seed) for text, values in statistics.items()}
        data = TrainingData(
            design.build_matrix(inputs, rows, task, buffer, cross_fitted),
            y,
            names=design.names,
            terms=design.terms,
            weights=self.get_weights(rows),
            offset=None if offset is None else offset[rows],
            random=pipeline.build_random_blocks(inputs, rows),
            groups=groups,
            times=times,
            scale=self.request.scale,
            seed=self.request.seed,
            target_type=self.target_type,
            events=outcome.events if outcome else None,
            strata=outcome.strata if outcome else None,
            classes=self.classes if self.is_multiclass else (),
            reference_class=find_reference_class(self._table[self.request.target], self.classes),
        )
        data = add_panel_roles(data, self.request, design, inputs, rows)
        return replace(pipeline, design=fit_level_effects(design, statistics)), data
