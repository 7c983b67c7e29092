"""Translation of a linear model's prediction pipeline into rows of spreadsheet formulas.

In a formula, "{7}" is a placeholder for the cell of row 7 in the same case column. Each row also stores the
engine's values for the sample cases, as cached results for viewers that do not evaluate formulas.
"""

import math
from dataclasses import dataclass, replace
from itertools import batched, product
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import evaluate_expression
from regstudio.data.formula.syntax import Name, Node, collect_names, format_expression, parse_expression
from regstudio.data.steps import apply_steps, find_upstream_steps, replay_steps
from regstudio.data.steps.fitted_operations import POOLED
from regstudio.engine.estimability import get_aliasing
from regstudio.engine.prediction.history import get_series_columns
from regstudio.engine.preprocessing.factor_encoder import FactorEncoder
from regstudio.engine.preprocessing.factors import evaluate_factors, get_factors, unwrap_factor
from regstudio.engine.preprocessing.missing_values import MISSING_LEVEL
from regstudio.engine.run import Run
from regstudio.export import formulas
from regstudio.export.formulas import format_literal
from regstudio.export.workbook import UNIX_EPOCH
from regstudio.models.common.polynomial_terms import build_polynomial_columns, load_expansion
from regstudio.models.outputs import INTERCEPT
from regstudio.solvers.linear.families import LINKS

TEXT_SHEET = "Levels"
# Sample cases use these quantiles and the most frequent levels, so that they do not copy a data row.
CASE_QUANTILES = (0.5, 0.25, 0.75)
# Keeps a formula within Excel's limit of 8,192 characters.
_MAX_TERMS_PER_FORMULA = 100


@dataclass(frozen=True, eq=False)
class FormulaRow:
    role: Literal["input", "working", "term", "result"]
    # The values of the sample cases. `cases.name` is the row's label.
    cases: Column
    formula: str = ""
    coefficient: float = 0.0
    # Input rows only: the training values and, if categorical, the cell range that lists the levels.
    train_column: Column | None = None
    levels_range: str = ""


class CalculatorFormulas:
    """The formula rows of a run. Term rows are consecutive, and the last row is the prediction."""

    def __init__(self, run: Run, task: Task) -> None:
        self.run, self.steps, self._task = run, run.request.steps, task
        # For each column, the indices of the steps that create or modify its values.
        self._step_indices_by_column: dict[str, list[int]] = {}
        for step_index, step in enumerate(self.steps):
            if not (step.operation.edits_cells or step.operation.reorders_levels):
                self._step_indices_by_column.setdefault(step.output_column, []).append(step_index)
        self.rows: list[FormulaRow] = []
        # For an aliased design, the row whose absolute value exceeds 1 if a case is not estimable.
        self.estimability_index: int | None = None
        # The first column of TEXT_SHEET.
        self.texts: list[str] = []
        self._range_by_texts: dict[tuple[str, ...], str] = {}
        self._text_rows: dict[str, int] = {}
        self._row_index_cache: dict[tuple[str, int], int] = {}
        offset = (
            self._add_expression(parse_expression(run.request.offset), len(self.steps))
            if run.request.offset
            else None
        )
        self._add_results(self._add_terms(offset))

    def _add_row(
        self, role: Literal["working", "term", "result"], cases: Column, formula: str, coefficient: float = 0
    ) -> int:
        self.rows.append(FormulaRow(role, cases, formula, coefficient))
        return len(self.rows) - 1

    def _get_text_range(self, texts: tuple[str, ...]) -> str:
        if texts not in self._range_by_texts:
            first_row = len(self.texts) + 1
            self.texts += texts
            self._text_rows |= {text: row for row, text in enumerate(texts, first_row)}
            self._range_by_texts[texts] = f"{TEXT_SHEET}!$A${first_row}:$A${len(self.texts)}"
        return self._range_by_texts[texts]

    def _get_text_address(self, text: str) -> str:
        if text not in self._text_rows:
            self._get_text_range((text,))
        return f"{TEXT_SHEET}!$A${self._text_rows[text]}"

    def _format_membership_test(self, cell: str, texts: tuple[str, ...]) -> str:
        return f"SUMPRODUCT(1*EXACT({cell},{self._get_text_range(texts)}))>0"

    def _format_reference(self, index: int) -> str:
        """Return a reference to row `index`. An empty or mistyped input evaluates to #N/A, not to 0."""
        cell, kind = f"{{{index}}}", self.rows[index].cases.kind
        if self.rows[index].role != "input":
            return cell
        if self.rows[index].cases.is_coded:
            return f'IF({cell}="",NA(),{cell})'
        return f"IF(ISNUMBER({cell}),{cell}{f'-{UNIX_EPOCH}' * (kind == 'datetime')},NA())"

    def _resolve_column(self, name: str, stop_index: int) -> int:
        """Return the index of the row for column `name` before step `stop_index`, adding it if needed."""
        if step_indices := [
            step_index for step_index in self._step_indices_by_column.get(name, ()) if step_index < stop_index
        ]:
            step = self.steps[step_index := step_indices[-1]]
            if step.operation.renames_column:
                return self._resolve_column(step.column, step_index)
            if (step.column, step_index) not in self._row_index_cache:
                # A worksheet has no earlier periods, so a series term is an input.
                self._row_index_cache[step.column, step_index] = (
                    self._add_input(get_series_columns(self.run)[step.column])
                    if step.kind == "series"
                    else self._add_step(step_index)
                )
            return self._row_index_cache[step.column, step_index]
        column = self.run.dataset[name]
        if (column.name, -1) not in self._row_index_cache:
            self._row_index_cache[column.name, -1] = self._add_input(column)
        return self._row_index_cache[column.name, -1]

    def _add_input(self, column: Column) -> int:
        train_column = column.take(self.run.rows.train)
        valid_values = (
            train_column.values[~train_column.missing]
            if train_column.missing_count < len(train_column.values)
            else np.zeros(1, np.int32)
        )
        if column.is_coded:
            counts = np.bincount(valid_values)
            values = np.resize(
                np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)], len(CASE_QUANTILES)
            )
            levels_range = self._get_text_range(tuple(column.levels[code] for code in np.flatnonzero(counts)))
        else:
            values, levels_range = (
                np.quantile(valid_values, CASE_QUANTILES, method="nearest").astype(float),
                "",
            )
            if column.kind == "numeric":
                values = np.array(
                    [_round_case_value(value, float(valid_values.std())) for value in values.tolist()]
                )
        self.rows.append(
            FormulaRow(
                "input", replace(column, values=values), train_column=train_column, levels_range=levels_range
            )
        )
        return len(self.rows) - 1

    def _add_step(self, step_index: int) -> int:
        step = self.steps[step_index]
        if step.operation.computes_column:
            return self._add_expression(parse_expression(str(step.value)), step_index, step.column)
        if not step.operation.requires_fit:
            upstream_steps = find_upstream_steps(self.steps[: step_index + 1], [step.column])
            # Fitted parameters and the validity of computed columns also depend on the row filters.
            needs_filters = any(
                upstream.operation.computes_column or upstream.operation.requires_fit
                for upstream in upstream_steps
            )
            prepared = apply_steps(
                self.run.dataset, self.steps[: step_index + 1] if needs_filters else upstream_steps
            )
            return self._add_input(prepared.table[step.column])
        index = self._resolve_column(step.column, step_index)
        fitted_params = self.run.pipeline.fitted_params[str(step_index)]
        cell, input_column = self._format_reference(index), replace(self.rows[index].cases, name=step.column)
        output_table = replay_steps(Dataset((input_column,)), [step], {"0": fitted_params}, [step.column])[0]
        output_column = output_table.columns[0]
        if step.kind == "clip":
            suffix, formula = (
                "clipped",
                f"MIN(MAX({cell},{format_literal(fitted_params[0])}),{format_literal(fitted_params[1])})",
            )
        elif step.kind == "impute":
            fill_value = (
                self._get_text_address(fitted_params)
                if isinstance(fitted_params, str)
                else format_literal(fitted_params)
            )
            missing_test = f'{{{index}}}=""' if self.rows[index].role == "input" else f"ISERROR({cell})"
            suffix, formula = "filled in", f"IF({missing_test},{fill_value},{cell})"
        else:
            cell = _format_as_level(cell, input_column)
            suffix = "pooled"
            is_kept = self._format_membership_test(cell, tuple(fitted_params) or (POOLED,))
            formula = f"IF({is_kept},{cell},{self._get_text_address(POOLED)})"
        return self._add_row("working", replace(output_column, name=f"{step.column}, {suffix}"), formula)

    def _build_case_table(self, node: Node, stop_index: int) -> Dataset:
        columns = (
            replace(self.rows[self._resolve_column(name, stop_index)].cases, name=name)
            for name in collect_names(node)
        )
        return Dataset(tuple(columns) or (_make_numeric_column("", np.zeros(len(CASE_QUANTILES))),))

    def _add_expression(self, node: Node, stop_index: int, label: str = "") -> int:
        if isinstance(node, Name):
            return self._resolve_column(node.name, stop_index)
        table = self._build_case_table(node, stop_index)
        translator = formulas.FormulaTranslator(
            table,
            lambda name: self._format_reference(self._resolve_column(name, stop_index)),
            self._get_text_address,
        )
        cases = replace(evaluate_expression(node, table)[0], name=label or format_expression(node, str))
        return self._add_row("working", cases, translator.translate_node(node))

    def _encode_factor(self, node: Node, encoder: FactorEncoder) -> list[str]:
        """Return one formula per encoded column of the factor, including the reference level."""
        index = self._add_expression(unwrap_factor(node), len(self.steps))
        cell = self._format_reference(index)
        is_missing = f'({{{index}}}="")' if self.rows[index].role == "input" else f"ISNA({cell})"
        if encoder.levels:
            cell, cases = _format_as_level(cell, self.rows[index].cases), self.rows[index].cases
            if cases.kind == "datetime":
                cases = to_categorical(cases)
            if self.run.pipeline.design.accepts_missing and MISSING_LEVEL in encoder.levels:
                cell = f"IF({is_missing},{self._get_text_address(MISSING_LEVEL)},{cell})"
            formula = f"IF({self._format_membership_test(cell, encoder.levels)},{cell},NA())"
            checked_index = self._add_row(
                "working", replace(cases, name=f"{encoder.name}, if a known level"), formula
            )
            return [
                f"1*EXACT({{{checked_index}}},{self._get_text_address(level)})" for level in encoder.levels
            ]
        if encoder.fill_value is not None and encoder.has_indicator:
            cell = f"IF({is_missing},{format_literal(encoder.fill_value)},{cell})"
        if encoder.knots:
            columns = [f"({basis})" for basis in formulas.format_spline_basis(encoder.knots, cell)]
        else:
            columns = [
                f"({formulas.format_transform(encoder.transform, cell)})" if encoder.transform else cell
            ]
        return [*columns, f"IF({is_missing},1,0)"] if encoder.has_indicator else columns

    def _build_design(self) -> tuple[list[str], Floats]:
        design, factors = self.run.pipeline.design, get_factors(self.run.pipeline.terms)
        formulas_by_factor: dict[str, list[str]] = {}
        for text, node in factors.items():
            self._task.report_progress(len(formulas_by_factor) / len(factors))
            formulas_by_factor[text] = self._encode_factor(node, design.encoders[text])
        inputs = {
            text: evaluate_factors({text: node}, self._build_case_table(node, len(self.steps)))[0][text]
            for text, node in factors.items()
        }
        columns = []
        for term in design.encoded_terms:
            blocks = [
                formulas_by_factor[factor][1:]
                if design.encoders[factor].levels and not has_all_levels
                else formulas_by_factor[factor]
                for factor, has_all_levels in zip(term.factors, term.full_rank, strict=True)
            ]
            columns += ["*".join(parts[::-1]) for parts in product(*blocks[::-1])]
        return columns, design.build_matrix(inputs)

    def _add_terms(self, offset_index: int | None) -> list[int]:
        inference, names = self.run.inference, self.run.pipeline.design.names
        columns, x = self._build_design()
        if (scaling := inference.expansion_scaling) is not None:
            # In original units, high-degree terms suffer catastrophic cancellation.
            expanded = load_expansion(self.run.fitted, x)
            scaled_indices = [
                self._add_row(
                    "working",
                    _make_numeric_column(f"{name}, standardised", (values - center) / scale),
                    f"({column}-{format_literal(center)})/{format_literal(scale)}",
                )
                for name, column, values, center, scale in zip(names, columns, x.T, *scaling, strict=True)
            ]
            columns = [
                "*".join(f"{{{scaled_indices[index]}}}" for index in parts)
                for parts in expanded.monomials.factors[1:]
            ]
            names = tuple(
                f"{name}, standardised"
                for name in build_polynomial_columns(self.run.training_data, expanded).names
            )
            x = expanded[:]
        terms = [
            self._add_row(
                "term",
                _make_numeric_column(INTERCEPT, np.ones(len(CASE_QUANTILES))),
                "1",
                inference.intercept,
            )
        ]
        for name, column, values, coefficient in zip(names, columns, x.T, inference.slopes, strict=True):
            terms.append(self._add_row("term", _make_numeric_column(name, values), column, coefficient))
        if offset_index is not None:
            terms.append(
                self._add_row(
                    "term",
                    _make_numeric_column("Offset", self.rows[offset_index].cases.values),
                    self._format_reference(offset_index),
                    1,
                )
            )
        return terms

    def _add_estimability_check(self, terms: list[int]) -> int | None:
        """Add a row whose absolute value is at most 1 for an estimable case, and return its index.

        A single random linear combination of the aliasing relations tests all of them.
        """
        if (aliasing := get_aliasing(self.run, self._task)) is None:
            return None
        weights = np.random.default_rng(0).uniform(1, 2, len(aliasing.tolerances))
        weights /= weights.sum() * aliasing.tolerances
        coefficients = np.zeros(len(aliasing.shift))
        coefficients[~aliasing.independent_mask] = weights
        coefficients[aliasing.independent_mask] = -aliasing.slopes @ weights
        constant = -float(aliasing.intercepts @ weights)
        total, values = format_literal(constant), np.full(len(CASE_QUANTILES), constant)
        for batch in batched(np.flatnonzero(coefficients).tolist(), _MAX_TERMS_PER_FORMULA, strict=False):
            for column in batch:
                index, shift, coefficient = terms[column + 1], aliasing.shift[column], coefficients[column]
                total += f"+({{{index}}}-{format_literal(shift)})*{format_literal(coefficient)}"
                values = values + (self.rows[index].cases.values - shift) * coefficient
            cases = _make_numeric_column("Departure from estimable cases", values)
            total = f"{{{self._add_row('working', cases, total)}}}"
        return len(self.rows) - 1

    def _add_results(self, terms: list[int]) -> None:
        inference, link = self.run.inference, self.run.inference.link
        values = np.sum(
            [self.rows[index].coefficient * self.rows[index].cases.values for index in terms], axis=0
        )
        total = f"SUMPRODUCT({{coefficients}},{{{terms[0]}}}:{{{terms[-1]}}})"
        last_index = self._add_row("result", _make_numeric_column("Sum of coefficient × term", values), total)

        def add_result(label: str, formula: str, values: Floats) -> int:
            return self._add_row(
                "result", _make_numeric_column(label, values), formula.replace("{0}", f"{{{last_index}}}")
            )

        if (check_index := self._add_estimability_check(terms)) is not None:
            values = np.where(np.abs(self.rows[check_index].cases.values) <= 1, values, np.nan)
            last_index = add_result(
                "If estimable from the training rows", f"IF(ABS({{{check_index}}})<=1,{{0}},NA())", values
            )
            self.estimability_index = check_index
        if link != "identity":
            min_value = inference.min_linear_predictor
            argument = f"MAX({{0}},{format_literal(min_value)})" if np.isfinite(min_value) else "{0}"
            values = LINKS[link].mean(np.maximum(values, min_value))
            last_index = add_result(
                f"With the {link} link undone", formulas.INVERSE_LINKS[link].format(argument), values
            )
        if (bounds := inference.prediction_bounds) is not None:
            lower, upper = bounds
            values = np.clip(values, lower, upper)
            last_index = add_result(
                "Kept within the model's bounds",
                f"MIN(MAX({{0}},{format_literal(lower)}),{format_literal(upper)})",
                values,
            )
        pipeline = self.run.pipeline
        if transform := pipeline.target_transform:
            correction = pipeline.retransformation
            add_result(
                "Mean in the target's own units" if correction else "In the target's own units",
                formulas.format_retransformation(transform, correction, "{0}"),
                pipeline.retransform(values),
            )


def _make_numeric_column(label: str, values: Floats) -> Column:
    return Column(label, "numeric", np.array(values, float))


def _round_case_value(value: float, std: float) -> float:
    scale = min(abs(value), std)
    return round(value, max(0, 3 - math.floor(math.log10(scale)))) if scale else value


def _format_as_level(cell: str, column: Column) -> str:
    if column.kind != "datetime":
        return cell
    # TEXT's date codes are localized ("aaaa" in French), but its digit codes are not.
    year, month, day, hour, minute, second = (
        f'TEXT({function}({cell}+{UNIX_EPOCH}),"00")'
        for function in ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
    )
    return f'SUBSTITUTE({year}&"-"&{month}&"-"&{day}&" "&{hour}&":"&{minute}&":"&{second}," 00:00:00","")'
