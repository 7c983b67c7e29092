"""Generation of the script's `design` function, which builds the design matrix."""

from regstudio.data.formula.syntax import Call, Name, Node, collect_names
from regstudio.data.formula.terms import get_integer_argument
from regstudio.engine.preprocessing.design import Design
from regstudio.engine.preprocessing.encoding_plan import PERIOD_DAYS
from regstudio.engine.preprocessing.factor_encoder import FactorEncoder
from regstudio.engine.preprocessing.factors import get_factors, is_stateful_factor, unwrap_factor
from regstudio.engine.preprocessing.missing_values import MISSING_LEVEL
from regstudio.engine.run import Run
from regstudio.export.script.expressions import PandasTranslator, format_literal
from regstudio.export.script.steps import as_levels
from regstudio.models.spec import CodingScheme


def build_design_lines(run: Run, translator: PandasTranslator) -> list[str]:
    """Return the body of `design(data, train)`."""
    design, nodes = run.pipeline.design, get_factors(run.pipeline.terms)
    filled_names = dict(run.rows.filled_counts).keys()
    incomplete = {text for text, node in nodes.items() if not filled_names.isdisjoint(collect_names(node))}
    is_imputing = bool(incomplete) and design.missing_handling == "impute"
    if (
        not (is_imputing or run.request.instruments)
        and not run.pipeline.groupings
        and all(isinstance(node, Name) for node in nodes.values())
        and not any(encoder.known_levels or encoder.periods for encoder in design.encoders.values())
        and all(len(term.factors) == 1 for term in design.encoded_terms)
        and len(nodes) == len(design.encoded_terms)
    ):
        names = [translator.evaluate_column(node).name for node in nodes.values()]
        return [f"return to_floats(data[{format_literal(names)}])"]
    lines = ["columns = ["]
    for term in design.encoded_terms:
        blocks = [
            _format_factor(
                nodes[factor],
                design.encoders[factor],
                has_all_levels,
                # These models address columns by index, so every fold needs every level.
                None
                if run.spec.tags.is_additive or run.request.absorb or run.request.instruments
                else design.scheme,
                translator,
                factor in incomplete,
            )
            for factor, has_all_levels in zip(term.factors, term.full_rank, strict=True)
        ]
        if term.is_smooth:
            lines += [f"    {block}," for block in blocks]
            continue
        lines.append(f"    {_format_product(blocks)},")
    lines += _build_random_lines(run, translator)
    for name in run.request.instruments:
        code = translator.format_series(Name(name))
        if (column := run.table[name]).is_coded:
            code = f"encode_levels({as_levels(code, column)}, train, drop_first=True)"
        lines.append(f"    {code},  # An instrument.")
    return [*lines, "]", "return np.column_stack([to_floats(column) for column in columns])"]


def _build_random_lines(run: Run, translator: PandasTranslator) -> list[str]:
    """Return the list items that give each random term's group code, and then its design."""
    items = []
    for grouping in run.pipeline.groupings:
        for term, design in zip(grouping.terms, grouping.designs, strict=True):
            items.append(f"data.groupby({format_literal(list(term.columns))}, observed=True).ngroup()")
            items += ["np.ones(len(data))"] * term.has_intercept + _format_slopes(design, translator)
    return [f"    {item}," for item in items]


def _format_slopes(design: Design, translator: PandasTranslator) -> list[str]:
    nodes, items = get_factors([term.text for term in design.encoded_terms]), []
    for term in design.encoded_terms:
        blocks = [
            _format_factor(nodes[factor], design.encoders[factor], has_all_levels, None, translator, False)
            for factor, has_all_levels in zip(term.factors, term.full_rank, strict=True)
        ]
        items.append(_format_product(blocks))
    return items


def _format_product(blocks: list[str]) -> str:
    return blocks[0] if len(blocks) == 1 else f"build_interaction({', '.join(blocks)})"


def build_target_encoding_lines(run: Run, translator: PandasTranslator, y: str, weights: str) -> list[str]:
    """Return the lines that fill the target-encoded columns of X. `y` and `weights` are code."""
    design, nodes, lines = run.pipeline.design, get_factors(run.pipeline.terms), []
    for encoded_term, term in zip(design.encoded_terms, design.terms, strict=True):
        if design.encoders[factor := encoded_term.factors[0]].encoded_levels and not term.is_absorbed:
            inner = unwrap_factor(nodes[factor])
            values = as_levels(translator.format_series(inner), translator.evaluate_column(inner))
            lines.append(f"X[:, {term.columns[0]}] = encode_target({values}, train, {y}, {weights})")
    return lines


def _format_factor(
    node: Node,
    encoder: FactorEncoder,
    has_all_levels: bool,
    scheme: CodingScheme | None,
    translator: PandasTranslator,
    is_incomplete: bool,
) -> str:
    if encoder.is_absorbed:
        return f"pd.factorize({translator.format_series(unwrap_factor(node))})[0]"
    if encoder.encoded_levels:
        # The lines of `build_target_encoding_lines` fill this column, once the target is transformed.
        return "np.zeros(len(data))"
    inner = unwrap_factor(node)
    code = translator.format_series(inner)
    if encoder.levels:
        # Predictions under treatment coding are the same in any level order, and folds order by frequency.
        levels = "" if scheme == "treatment" else f", levels={format_literal(encoder.levels)}"
        values = as_levels(code, translator.evaluate_column(inner))
        if is_incomplete:
            values = f'({values}).astype("string").fillna({format_literal(MISSING_LEVEL)})'
        return f"encode_levels({values}, train, drop_first={not has_all_levels}{levels})"
    columns = f"impute_mean({code}, train)" if is_incomplete and encoder.fill_value is not None else code
    if isinstance(node, Call) and is_stateful_factor(node):
        rows = f"get_observed_rows({code}, train)" if is_incomplete else "train"
        if node.function == "spline":
            columns = f"build_spline_basis({columns}, {rows}, {get_integer_argument(node, 4)})"
        else:
            columns = f"apply_fitted_transform({columns}, {rows}, fit_{node.function})"
    if encoder.periods:
        columns = f"add_seasonal_columns({columns}, {[PERIOD_DAYS[name] for name in encoder.periods]})"
    return f"with_indicator({columns}, {code})" if encoder.has_indicator else columns
