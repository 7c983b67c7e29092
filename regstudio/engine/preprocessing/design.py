"""Builds the design matrix from formula terms and a prepared table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, product

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array, Floats, Ints, selects_all_rows
from regstudio.core.task import Task
from regstudio.data.formula.expressions import RowNote, get_numeric_values
from regstudio.data.formula.terms import parse_smooth_term
from regstudio.engine.preprocessing.encoding_plan import EncodingPlan
from regstudio.engine.preprocessing.factor_encoder import (
    FactorEncoder,
    create_absorbed_encoder,
    create_target_encoder,
    fit_encoder,
    fit_incomplete_encoder,
)
from regstudio.engine.preprocessing.factors import FactorValues, get_factors, map_term_factors
from regstudio.engine.preprocessing.missing_values import MissingHandling
from regstudio.engine.preprocessing.smooth_layout import build_smooth_layout
from regstudio.engine.preprocessing.target_encoding import LevelStatistics
from regstudio.models.common.mean_imputation import compute_fill_value
from regstudio.models.spec import CodingScheme
from regstudio.models.term import Term

_BATCH_SIZE = 2**17


@dataclass(frozen=True, slots=True)
class EncodedTerm:
    # The expression text of the term, as in the request, and of its factors.
    text: str
    factors: tuple[str, ...]
    # Per factor, whether the reference level gets a column because no lower-order term spans it, as in R.
    full_rank: tuple[bool, ...]

    @property
    def is_smooth(self) -> bool:
        """Whether the term is `s()`, whose columns are those of its factors and not their products."""
        return parse_smooth_term(self.text) is not None


@dataclass(frozen=True, eq=False)
class Design:
    encoders: Mapping[str, FactorEncoder]
    encoded_terms: tuple[EncodedTerm, ...]
    # None in runs saved in formats 1 and 2, which gave every model treatment contrasts.
    scheme: CodingScheme | None = None
    missing_handling: MissingHandling = "reject"

    @property
    def accepts_missing(self) -> bool:
        return self.missing_handling != "reject"

    @property
    def names(self) -> tuple[str, ...]:
        return self._layout[0]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self._layout[1]

    @cached_property
    def is_stateless(self) -> bool:
        """Whether no encoder has fitted state, so that the design is valid for any training rows."""
        return all(encoder.is_identity for encoder in self.encoders.values())

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """`names` without the absorbed factors, which come last."""
        return self.names[: len(self.names) - sum(encoder.is_absorbed for encoder in self.encoders.values())]

    @property
    def has_levels(self) -> bool:
        return any(encoder.levels for encoder in self.encoders.values())

    def build_matrix(
        self,
        inputs: FactorValues,
        rows: Ints | None = None,
        task: Task | None = None,
        buffer: Floats | None = None,
        cross_fitted: Mapping[str, Floats] | None = None,
    ) -> Floats:
        """Return the read-only, column-major design matrix of `rows` (ascending indices, by default all).

        An unseen level gets the training mean of each dummy column. The matrix is a view of the start of
        `buffer`, if that is large enough. `cross_fitted` replaces the columns of target-encoded factors.
        """
        row_count = next(iter(inputs.values())).row_count
        if rows is not None and selects_all_rows(rows, row_count):
            rows = None
        shape = (row_count if rows is None else len(rows), len(self.names))
        cell_count = math.prod(shape)
        x = (
            allocate_matrix_buffer(cell_count)
            if buffer is None or len(buffer) < cell_count
            else buffer[:cell_count]
        ).reshape(shape, order="F")

        for text, encoder in self.encoders.items():
            if encoder.is_absorbed:
                # Recoding costs a pass over the levels, which is too much to repeat for each block.
                codes = inputs[text].get_codes_in(encoder.encoded_levels)
                inputs = {**inputs, text: replace(inputs[text], values=codes, levels=encoder.encoded_levels)}

        def fill_block(start: int, task: Task) -> None:
            block = slice(start, start + _BATCH_SIZE)
            # `validate_magnitudes` later rejects an overflowed product, naming its column.
            with np.errstate(over="ignore", invalid="ignore"):
                for index, values in enumerate(
                    self._iter_columns(inputs, block if rows is None else rows[block])
                ):
                    x[block, index] = values

        (task.without_progress() if task else Task(jobs=1)).map(fill_block, range(0, len(x), _BATCH_SIZE))
        if cross_fitted:
            for encoded_term, term in zip(self.encoded_terms, self.terms, strict=True):
                if encoded_term.factors[0] in cross_fitted:
                    x[:, term.columns[0]] = cross_fitted[encoded_term.factors[0]]
        x.flags.writeable = False
        return x

    def find_unseen_levels(self, inputs: FactorValues, is_absorbed: bool | None = None) -> list[RowNote]:
        """Return a note per category. Unless None, `is_absorbed` selects the absorbed ones or the rest."""
        return [
            RowNote(
                (inputs[factor].get_codes_in(encoder.known_levels) < 0) & ~inputs[factor].missing,
                f"'{encoder.name}' has a level that was not seen in training",
            )
            for factor, encoder in self.encoders.items()
            if encoder.known_levels and is_absorbed in (None, encoder.is_absorbed)
        ]

    def _iter_columns(self, inputs: FactorValues, rows: Ints | slice) -> Iterator[Array]:
        for term in self.encoded_terms:
            if len(term.factors) == 1 and self.encoders[term.factors[0]].is_identity:
                yield self.encoders[term.factors[0]].impute_values(inputs[term.factors[0]], rows)
                continue
            blocks = [
                self.encoders[factor].encode_column(inputs[factor], rows, full_rank)
                for factor, full_rank in zip(term.factors, term.full_rank, strict=True)
            ]
            if term.is_smooth:
                yield from chain.from_iterable(blocks)
                continue
            for combination in product(*blocks[::-1]):
                yield reduce(np.multiply, combination)

    @cached_property
    def _layout(self) -> tuple[tuple[str, ...], tuple[Term, ...]]:
        names: list[str] = []
        terms = []
        for term in self.encoded_terms:
            if smooth := parse_smooth_term(term.text):
                encoders = [self.encoders[factor] for factor in term.factors]
                factor_columns = {encoder.name: encoder.get_column_names(True) for encoder in encoders}
                smooth_names, smooth_term = build_smooth_layout(
                    smooth, factor_columns, bool(encoders[-1].levels), len(names)
                )
                names += smooth_names
                terms.append(smooth_term)
                continue
            if len(term.factors) == 1 and (single_encoder := self.encoders[term.factors[0]]).is_identity:
                terms.append(Term(single_encoder.name, (len(names),), (single_encoder.name,)))
                names.append(single_encoder.name)
                continue
            encoders = [self.encoders[factor] for factor in term.factors]
            labels = [
                encoder.get_column_names(full_rank)
                for encoder, full_rank in zip(encoders, term.full_rank, strict=True)
            ]
            start, end = len(names), len(names) + math.prod(map(len, labels))
            limits.require_within_limit(
                end, limits.MAX_EXPANDED_TERMS, "model columns", "Pool rare levels, or use fewer terms."
            )
            names += [":".join(combination[::-1]) for combination in product(*labels[::-1])]
            factors = tuple(encoder.name for encoder in encoders)
            is_categorical = any(encoder.levels for encoder in encoders)
            if encoders[0].is_absorbed:
                terms.append(Term(factors[0], (start,), factors, absorbed_levels=encoders[0].encoded_levels))
                continue
            levels = encoders[0].levels if len(encoders) == 1 else ()
            terms.append(Term(":".join(factors), tuple(range(start, end)), factors, is_categorical, levels))
        return tuple(names), tuple(terms)


def allocate_matrix_buffer(cell_count: int) -> Floats:
    limits.require_memory(8 * cell_count, "This model's matrix", "Use fewer predictors, or pool rare levels.")
    return np.empty(cell_count)


def fit_design(
    terms: Sequence[str],
    inputs: FactorValues,
    rows: Ints,
    intercept: bool,
    scheme: CodingScheme,
    missing_handling: MissingHandling = "reject",
    plan: EncodingPlan | None = None,
) -> Design:
    """Fit the encoders to `rows`. A categorical factor of `inputs` must have no missing value in them.

    The level effects of `plan.target_encoded` are 0 until `fit_level_effects` is called.
    """
    plan = plan or EncodingPlan()
    encoders = {
        text: create_absorbed_encoder(node, inputs[text], rows)
        if text in plan.absorbed
        else create_target_encoder(node, inputs[text], rows)
        if text in plan.target_encoded
        else fit_incomplete_encoder(node, inputs[text], rows, missing_handling)
        if missing_handling != "reject" and not inputs[text].is_coded and inputs[text].missing_count
        else fit_encoder(node, inputs[text], rows, scheme)
        for text, node in get_factors(terms).items()
    }
    for text in plan.periods.keys() & encoders.keys():
        encoders[text] = replace(encoders[text], periods=plan.periods[text])
    factor_texts = [(term,) if term in encoders else tuple(map_term_factors(term)) for term in terms]
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    if any(encoder.levels for encoder in encoders.values()):
        spanned.update(map(frozenset, factor_texts))
    encoded_terms = []
    for term, factors in zip(terms, factor_texts, strict=True):
        if smooth := parse_smooth_term(term):
            for factor in factors[: len(smooth.variables)]:
                get_numeric_values(inputs[factor])
            encoded_terms.append(EncodedTerm(term, factors, (True,) * len(factors)))
            continue
        if not any(encoders[factor].levels for factor in factors):
            encoded_terms.append(EncodedTerm(term, factors, (False,) * len(factors)))
            continue
        full_rank = tuple(frozenset(factors) - {factor} not in spanned for factor in factors)
        if scheme == "indicator" and (len(factors) > 1 or len(encoders[factors[0]].levels) > 2):
            # A two-level main effect keeps one column, since the other would only double its weight.
            full_rank = (True,) * len(factors)
        if len(factors) == 1:
            spanned.add(frozenset())
        # A category with one level has no contrast; its constant column lets the model name it as aliased.
        single_level_flags = (len(encoders[factor].levels) == 1 for factor in factors)
        encoded_terms.append(
            EncodedTerm(term, factors, tuple(map(any, zip(full_rank, single_level_flags, strict=True))))
        )
    return Design(encoders, tuple(encoded_terms), scheme, missing_handling)


def compute_level_statistics(
    design: Design, inputs: FactorValues, rows: Ints, y: Floats, weights: Floats | None
) -> dict[str, LevelStatistics]:
    """Return the statistics of each target-encoded factor. `y` and `weights` are those of `rows`."""
    return {
        text: LevelStatistics(inputs[text].get_codes_in(levels)[rows], y, weights, len(levels))
        for text, encoder in design.encoders.items()
        if (levels := encoder.encoded_levels) and not encoder.is_absorbed
    }


def fit_level_effects(design: Design, statistics: Mapping[str, LevelStatistics]) -> Design:
    encoders = {
        text: replace(design.encoders[text], level_effects=tuple(values.compute_effects().tolist()))
        for text, values in statistics.items()
    }
    return replace(design, encoders={**design.encoders, **encoders}) if encoders else design


def add_fill_values(design: Design, inputs: FactorValues, rows: Ints) -> Design:
    """Return `design` with a `fill_value` for complete numeric factors too, which only new rows can need."""
    if design.missing_handling != "impute":
        return design
    encoders = dict(design.encoders)
    for text, encoder in design.encoders.items():
        if encoder.fill_value is None and not (column := inputs[text]).is_coded:
            values = column.values if selects_all_rows(rows, column.row_count) else column.values[rows]
            encoders[text] = replace(encoder, fill_value=compute_fill_value(values))
    return replace(design, encoders=encoders)
