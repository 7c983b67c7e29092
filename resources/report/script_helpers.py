"""Functions for exported scripts. A script gets a copy of those that it calls, and of their imports."""

import argparse
import io
import json
import re
import sqlite3
import unicodedata
import warnings
import zoneinfo
from functools import reduce
from pathlib import Path

import lxml.html
import numpy as np
import pandas as pd
import rdata
from scipy import linalg, optimize, stats
from sklearn import metrics

# Each script defines these for itself.
DATA_FILE = REGSTUDIO_RMSE = REGSTUDIO_LOG_LOSS = REGSTUDIO_CONCORDANCE = SEED = analyse = None


def normalize_names(cells):
    """Normalize spacing and Unicode form, except in names that would become equal."""
    original = pd.Index(cells.columns.map(str))
    normalized = original.map(lambda name: " ".join(unicodedata.normalize("NFC", name).split()))
    return cells.set_axis(original.where(normalized.duplicated(keep=False), normalized), axis=1)


def read_bytes(source):
    if hasattr(source, "read"):
        return source.read()
    with open(source, "rb") as file:
        return file.read()


def format_delimited(rows):
    """Return a stream of `rows` as tab-separated text."""
    return io.StringIO(pd.DataFrame(rows, dtype=object).to_csv(sep="\t", header=False, index=False))


def read_html_rows(source, table_index, encoding):
    """Return the rows of one table. A cell repeats down its rowspan, and is blank across its colspan."""
    content = read_bytes(source).decode(encoding).encode()
    root = lxml.html.document_fromstring(content, lxml.html.HTMLParser(encoding="utf-8", huge_tree=True))
    for line_break in root.iter("br", "p", "div"):
        line_break.tail = f" {line_break.tail or ''}"
    rows = root.xpath("//table[tr|*/tr]")[table_index].xpath("tr|*/tr")
    grid = [{} for _ in rows]
    for row_index, row in enumerate(rows):
        index = 0
        for cell in row.iterchildren("td", "th"):
            while index in grid[row_index]:
                index += 1
            row_span, column_span = (max(1, int(cell.get(name) or 1)) for name in ("rowspan", "colspan"))
            texts = [" ".join(cell.text_content().split())] + [""] * (column_span - 1)
            for spanned_row in grid[row_index : row_index + row_span]:
                spanned_row.update(enumerate(texts, index))
    return [[row.get(index, "") for index in range(max(row, default=0) + 1)] for row in grid]


def load_json(source, keys, encoding):
    """Return the node at `keys` in a JSON or JSON Lines file."""
    text, documents, end = read_bytes(source).decode(encoding).lstrip("\ufeff"), [], 0
    while match := re.compile(r"\S").search(text, end):
        document, end = json.JSONDecoder().raw_decode(text, match.start())
        documents.append(document)
    return reduce(lambda node, key: node[key], keys, documents[0] if len(documents) == 1 else documents)


def flatten_json(node, orient):
    """Return `node` as a table, with one column per key of any nested objects."""
    if orient == "columns":
        node = pd.DataFrame(node).to_dict("records")
    elif orient == "split":
        node = [dict(zip(node["columns"], row, strict=True)) for row in node["data"]]
    elif orient == "index":
        node = [{"key": key, **record} for key, record in node.items()]
    return pd.json_normalize([node] if orient == "record" else [record or {} for record in node])


def read_sqlite_table(source, name):
    """Read table `name` through a read-only connection, or from memory if `source` is a stream."""
    if hasattr(source, "read"):
        connection, content = sqlite3.connect(":memory:"), bytearray(source.read())
        content[18:20] = b"\1\1"  # A database in memory cannot be in WAL mode.
        connection.deserialize(content)
    else:
        connection = sqlite3.connect(f"{Path(source).resolve().as_uri()}?mode=ro", uri=True)
    identifier = '"' + name.replace('"', '""') + '"'
    table = pd.read_sql(f"SELECT * FROM {identifier} NOT INDEXED", connection)
    connection.close()
    return table


def read_r_table(source, keys):
    """Return the data frame at `keys` in an RDS or RData file."""

    def unmask_floats(values):
        return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)

    def to_integers(values, _):
        return np.ma.masked_equal(values.view(np.int64), np.iinfo(np.int64).min).astype(float).filled(np.nan)

    def to_times(values, attributes):
        zone = str(next(iter(attributes.get("tzone", ())), ""))
        times = pd.to_datetime(unmask_floats(values), unit="s", utc=True)
        return times.tz_convert(zone if zone in zoneinfo.available_timezones() else "UTC").array

    def to_frame(columns, attributes):
        # R stores a scaled column as a matrix. Lists and wider matrices are omitted.
        vectors = {name: values for name, values in columns.items() if not isinstance(values, list | dict)}
        vectors = {
            name: np.ravel(x) if np.ndim(x) > 1 else x for name, x in vectors.items() if np.size(x) == len(x)
        }
        return rdata.conversion.dataframe_constructor(vectors, attributes)

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": to_frame,
        "Date": lambda values, _: pd.to_datetime(unmask_floats(values), unit="D").to_numpy(),
        "POSIXct": to_times,
        "difftime": lambda values, _: unmask_floats(values),
        "integer64": to_integers,
    }
    with warnings.catch_warnings(action="ignore"):
        try:
            parsed = rdata.parser.parse_data(read_bytes(source))
        except (ValueError, NotImplementedError) as error:
            raise SystemExit(
                f"rdata cannot parse this file ({error}). Save only the data frame in it."
            ) from None
        if (node := parsed.object).info.type.name == "LIST":
            # Convert only the requested object, because a workspace can also hold functions and models.
            while (node.tag.referenced_object or node.tag).value.value != keys[0].encode():
                node = node.value[1]
            parsed.object, keys = node.value[0], keys[1:]
        node = rdata.conversion.convert(parsed, constructor_dict=constructors)
    return reduce(lambda node, key: node[key], keys, node).rename_axis("row_name").reset_index()


def without_blank_rows(cells):
    return cells[cells.apply(lambda column: column.fillna("").astype(str).str.strip() != "").any(axis=1)]


def from_first_column(cells):
    """Drop the leading empty columns, and renumber the rest from 0."""
    cells = cells.iloc[:, (cells != "").any().argmax() :]
    return cells.set_axis(range(cells.shape[1]), axis=1)


def parse_numbers(cells, decimal=".", missing=()):
    """Parse formatted numbers, such as 1,234.5 and ($12) and 7 %. Other cells become missing."""
    pattern = re.compile(r"([^\d<>~.,]{0,5})([.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?)([^\d+]{0,13})")

    def parse_number(cell):
        if not isinstance(cell, str):
            return cell
        if not (parts := pattern.fullmatch(cell.strip())):
            return 0 if re.fullmatch(r"[$€£¥]\s*-", cell.strip()) else None
        value = pd.to_numeric(re.sub(rf"[^\deE+{decimal}-]", "", parts[2]).replace(",", "."), "coerce")
        negative = re.search("[-−–(]", parts[1] + parts[3])
        return (-value if negative else value) / (100 if "%" in parts[3] else 1)

    values = pd.to_numeric(cells, "coerce").astype(float) if decimal == "." else np.nan
    values = pd.Series(values, cells.index)
    values = values.fillna(cells[values.isna()].map(parse_number).astype(float))
    return values.mask(np.isinf(values) | values.isin(map(parse_number, missing))).astype("Float64")


def strip_flags(cells):
    """Remove the flags after numbers, as in 53 b, 53* and 53 (p)."""
    return cells.replace(
        r"(?<=[\d%])(\s[a-zEPR]{1,3}|\s?([*†‡]+|\([A-Za-z]\)|\[\w\w?\]))\s*$", "", regex=True
    )


def parse_magnitudes(cells, **options):
    """Parse numbers with a suffix for thousand, million, billion or trillion, as in 173.02K."""
    suffixes = cells.astype("string").str.lower().str.extract(r"\d\s?([kmbt])(?:l?n)?\s?[€£$]?\)?\s*$")[0]
    factors = suffixes.map({"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}).fillna(1.0)
    return parse_numbers(cells, **options) * factors


def parse_durations(cells, unit):
    """Parse durations and times of day, such as 46:00:00, 6:30 PM and 1h 30m, to numbers of `unit`."""
    sizes = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}

    def parse_seconds(cell):
        text = re.sub(r"^1900-01-(\d\d)", r"\1 days", str(cell).strip().lower())
        sign = -1 if text.startswith("-") else 1
        if re.fullmatch(r"-?\d+(\.\d+)?", text):
            return float(text) if unit == "seconds" or float(text) == 0 else np.nan
        clock = re.fullmatch(r"-?(?:(\d+)(?: days?,?)? \+?)?([\d:.,]+) ?(?:([ap])\.?m\.?)?", text)
        if not clock:
            amounts = re.findall(r"(\d+(?:[.,]\d+)?) ?([dhms])", re.sub(r"(?<=h\d\d)$", "m", text))
            total = sum(float(amount.replace(",", ".")) * sizes[letter] for amount, letter in amounts)
            return sign * total if amounts else np.nan
        fields = [pd.to_numeric(field.replace(",", "."), "coerce") for field in clock[2].split(":")]
        is_pair = len(fields) == 2 and not clock[1] and not clock[3]
        if is_pair and (unit in ("minutes", "seconds") or re.search("[.,]", clock[2])):
            fields.insert(0, 0)
        if clock[3]:
            fields[0] = fields[0] % 12 + 12 * (clock[3] == "p")
        seconds = sum(field * size for field, size in zip(fields, (3_600, 60, 1), strict=False))
        if any(field >= 60 for field in fields[-1 if is_pair else 1 :]):
            return np.nan
        return sign * int(clock[1] or 0) * 86_400 + seconds * (1 if "day" in text else sign)

    return cells.astype(object).map(parse_seconds).astype(float) / sizes[unit[0]]


def parse_checkboxes(cells, checked_text):
    return cells.mask(cells.str.casefold().isin([checked_text.casefold()]), "Yes").fillna("No")


def parse_labels(cells, missing=()):
    text = cells.map(lambda cell: f"{cell:.15g}" if isinstance(cell, float) else cell, na_action="ignore")
    text = text.astype("string").str.strip().str.normalize("NFC")
    return text.mask(text.isin(missing))


def parse_dates(cells, utc=False, **order):
    """Parse dates and times to days since 1970. A quarter or a month becomes its first day.

    A time with a zone keeps its clock time, unless `utc` is true.
    """
    if not utc:
        zone_pattern = r"(?i)(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?[+-]\d\d:?(?:\d\d)?\s*$"
        is_zoned = isinstance(cells.dtype, pd.DatetimeTZDtype)
        cells = cells.dt.tz_localize(None) if is_zoned else cells.replace(zone_pattern, r"\1", regex=True)
    for pattern, replacement in (
        (r"(?i)^(\d{4})[-/ :._]?Q(\d)$", r"\2Q\1"),
        (r"(?i)^Q(\d)[\W_]{0,2}(\d{4}|\d\d)$", r"\1Q\2"),
        *(
            (rf"(?i)^{q}Q[- ]?(\d+)$", rf"1 {name} \1")
            for q, name in enumerate(["Jan", "Apr", "Jul", "Oct"], 1)
        ),
        (r"(?i)^(\d{4})[- ]?M(\d\d?)$", r"\1-\2-01"),
        (r"^([^\W\d]{3,})-(\d\d)$", r"1 \1 \2"),
    ):
        cells = cells.replace(pattern, replacement, regex=True)
    standard = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    others = pd.to_datetime(cells[standard.isna()], format="mixed", errors="coerce", utc=True, **order)
    return to_days(standard.fillna(others).dt.tz_localize(None)).astype("Float64")


def repair_swapped_dates(cells, **order):
    """Parse dates, and swap day and month in those that a spreadsheet converted with the wrong order."""
    counts = parse_dates(cells, **order)
    swapped = pd.to_datetime(
        to_timestamps(counts).dt.strftime("%Y-%d-%m"), format="%Y-%m-%d", errors="coerce"
    )
    return (to_days(swapped) + counts % 1).fillna(counts)


def convert_stata_dates(counts, unit):
    """Convert Stata's counts of milliseconds, days, weeks, months, quarters or years to days since 1970."""
    if unit in "cCd":
        return counts // 1 / (1 if unit == "d" else 86_400_000) - 3653
    periods = counts.fillna(0).to_numpy(int) - 1960 * (unit == "y")
    months = periods // 52 * 12 if unit == "w" else periods * {"m": 1, "q": 3, "h": 6, "y": 12}[unit]
    month_starts = (np.datetime64("1960-01") + months).astype("datetime64[D]").astype(int)
    return counts * 0 + month_starts + periods % 52 * 7 * (unit == "w")


def to_floats(values):
    return values if isinstance(values, np.ndarray) else values.to_numpy(float, na_value=np.nan)


def to_days(timestamps):
    """Convert timestamps to days since 1970, so that they can be predictors."""
    return (timestamps - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1)


def to_timestamps(counts):
    return pd.to_datetime((counts * 86_400_000).round().astype(float), unit="ms")


def format_number_levels(values):
    return (values + 0.0).astype("string").str.removesuffix(".0")


def format_date_levels(counts):
    return (
        to_timestamps(counts).dt.strftime("%Y-%m-%d %H:%M:%S").astype("string").str.removesuffix(" 00:00:00")
    )


def select_values(test, yes, no, dtype):
    yes, no = (pd.Series(value, test.index, dtype) for value in (yes, no))
    return yes.where(test.fillna(False), no).mask(test.isna())


def pool_rare_levels(values, training_rows, min_count):
    counts = values[training_rows].value_counts()
    return values.where(values.isna() | values.isin(counts.index[counts >= min_count]), "(other)")


def encode_target(values, train, y, weights):
    """Return each row's shrunken level mean of y. Training rows get it from four of five inner folds."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    weights = np.ones(len(y)) if weights is None else weights / weights[weights > 0].mean()
    deviations = y - np.average(y, weights=weights)

    def sum_by_level(mask):
        return [
            np.bincount(codes[train], mask * part, codes.max() + 1)
            for part in (weights * deviations, weights)
        ]

    totals, sizes = sum_by_level(True)
    row_count, level_count, smoothing = np.count_nonzero(weights), np.count_nonzero(sizes), 1000
    if 1 < level_count < row_count:
        total_squares = weights @ deviations**2
        between_squares = np.sum(totals[sizes > 0] ** 2 / sizes[sizes > 0])
        within = max(total_squares - between_squares, 1e-9 * total_squares) / (row_count - level_count)
        between = (between_squares - (level_count - 1) * within) / (row_count - sizes @ sizes / row_count)
        smoothing = within / max(between, within / 1000) if within else 1
    encoded = (totals / (sizes + smoothing))[codes]
    folds = np.random.default_rng(SEED).integers(5, size=len(y))
    for fold in range(5):
        totals, sizes = sum_by_level(folds != fold)
        rows = train[folds == fold]
        encoded[rows] = (totals / (sizes + smoothing))[codes[rows]]
    return encoded


def add_seasonal_columns(dates, periods):
    """Return the dates in days, and their sine and cosine for each of `periods`, which are in days too."""
    dates = to_floats(dates)
    angles = [2 * np.pi * (dates % period) / period for period in periods]
    return np.column_stack([dates, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))])


def encode_levels(values, train, drop_first, levels=None):
    """Return one dummy column per level, by default the most frequent first.

    A level that is not in the rows `train` gets the mean of each column, and so the average effect.
    """
    if levels is None:
        codes, levels = pd.factorize(values.iloc[train])
        levels = levels[np.argsort(-np.bincount(codes), kind="stable")]
    dummies = (pd.Index(levels).get_indexer(values)[:, None] == np.arange(len(levels))).astype(float)
    proportions = dummies[train].mean(axis=0)
    dummies[dummies @ proportions == 0] = proportions
    return np.delete(dummies, np.argmax(proportions > 0), axis=1) if drop_first else dummies


def get_observed_rows(values, train):
    return train[~np.isnan(to_floats(values)[train])]


def impute_mean(values, train):
    """Replace each missing value by the mean of the rows `train`."""
    values, rows = to_floats(values), get_observed_rows(values, train)
    return np.where(np.isnan(values), values[rows].mean() if len(rows) else 0.0, values)


def with_indicator(columns, values):
    """Append a column that is 1 where `values` is missing."""
    return np.column_stack([columns, np.isnan(to_floats(values))])


def build_interaction(*blocks):
    """Return every product of one column from each block."""
    matrices = (np.column_stack([to_floats(block)]).astype(float) for block in blocks)
    return reduce(
        lambda left, right: np.hstack([left[:, :0], *(left * column[:, None] for column in right.T)]),
        matrices,
    )


def build_spline_basis(values, train, count):
    """Return a natural cubic spline basis, with knots at quantiles of the training rows."""
    values = to_floats(values)
    knots = np.unique(np.quantile(values[train], np.linspace(0, 1, count + 1)))
    x, scaled_knots = ((array - knots[0]) / np.ptp(knots) for array in (values, knots[:-1]))
    *inner, last = [
        (np.maximum(x - knot, 0) ** 3 - np.maximum(x - 1, 0) ** 3) / (1 - knot) for knot in scaled_knots
    ]
    return np.column_stack([x, *(term - last for term in inner)])


def apply_fitted_transform(values, train, fit_transform):
    forward, _ = fit_transform(to_floats(values)[train])
    return forward(to_floats(values))


def fit_scale(values):
    center, scale = values.mean(), values.std(ddof=1) or 1
    return lambda x: (x - center) / scale, lambda z: z * scale + center


def fit_robust(values):
    low, center, high = np.percentile(values, [25, 50, 75])
    scale = high - low or 1
    return lambda x: (x - center) / scale, lambda z: z * scale + center


def apply_boxcox(x, power):
    """Apply the Box-Cox transform."""
    return (x**power - 1) / power


def invert_boxcox(z, power):
    """Invert the Box-Cox transform."""
    return np.maximum(1 + power * z, 1e-12) ** (1 / power)


def fit_boxcox(values):
    """Return the Box-Cox transform of the values divided by their geometric mean, and its inverse."""
    scale = stats.gmean(values)
    power = optimize.fminbound(lambda power: -stats.boxcox_llf(power, values / scale), -2, 2, xtol=1e-7)
    return lambda x: apply_boxcox(x / scale, power), lambda z: scale * invert_boxcox(z, power)


def fit_yeojohnson(values):
    """Return the Yeo-Johnson transform and its inverse."""
    power = optimize.fminbound(lambda power: -stats.yeojohnson_llf(power, values), -2, 2, xtol=1e-7)
    return (
        lambda x: np.where(x >= 0, apply_boxcox(1 + abs(x), power), -apply_boxcox(1 + abs(x), 2 - power)),
        lambda z: np.where(z >= 0, invert_boxcox(abs(z), power) - 1, 1 - invert_boxcox(abs(z), 2 - power)),
    )


def sample_indices(row_count, max_count):
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(SEED).choice(row_count, max_count, replace=False, shuffle=False))


def fit_target_power(is_boxcox, X, y, weights, offset, has_intercept):
    """Return the Box-Cox or Yeo-Johnson transform that is likeliest given X, its inverse and its power."""
    indices = sample_indices(len(y), 20_000)
    X, y, offset = X[indices], y[indices], 0 if offset is None else offset[indices]
    root_weights = np.ones(len(y)) if weights is None else np.sqrt(weights[indices])
    if X.shape[1] > min(len(y) // 2, 500):
        marginal = (fit_boxcox if is_boxcox else fit_yeojohnson)(y)[0](y)
        scores = abs((marginal - marginal.mean()) @ (X - X.mean(axis=0))) / np.maximum(X.std(axis=0), 1e-300)
        X = X[:, np.argsort(-scores, kind="stable")[: min(len(y) // 10 + 1, 500)]]
    X = np.column_stack([np.ones(len(y)), X - X.mean(axis=0)]) if has_intercept else X
    basis = linalg.orth(root_weights[:, None] * X / np.maximum(np.linalg.norm(X, axis=0), 1e-300))
    scale = stats.gmean(y) if is_boxcox else 1
    mean_log = 0 if is_boxcox else np.mean(np.sign(y) * np.log1p(abs(y)))

    def apply_transform(values, power):
        return apply_boxcox(values / scale, power) if is_boxcox else stats.yeojohnson(values, power)

    def invert_transform(z):
        if is_boxcox:
            return scale * invert_boxcox(z, power)
        return np.where(z >= 0, invert_boxcox(abs(z), power) - 1, 1 - invert_boxcox(abs(z), 2 - power))

    def compute_loss(power):
        target = root_weights * (apply_transform(y, power) - offset)
        return np.log(np.linalg.norm(target - basis @ (basis.T @ target))) - power * mean_log

    power = optimize.fminbound(compute_loss, -min(2, 25 / max(mean_log, 1)), 2, xtol=1e-7)
    return lambda values: apply_transform(values, power), invert_transform, power


def predict_inner_folds(fit_model, X, y, weights, offset, keys):
    """Return row indices and their held-out predictions, from up to three folds of the keys."""
    codes = np.unique(keys, return_inverse=True)[1] if len(np.unique(keys)) >= 10 else np.arange(len(y))
    folds = np.random.RandomState(SEED).permutation(codes.max() + 1)[codes] % 3
    predicted = np.full(len(y), np.nan)
    for fold in np.unique(folds):
        train, test = folds != fold, folds == fold
        optional = [None if values is None else values[train] for values in (weights, offset)]
        model = fit_model(X[train], y[train], *optional)
        predicted[test] = model(X[test], None if offset is None else offset[test])
        if np.isfinite(predicted).sum() >= 5_000:
            break
    indices = np.flatnonzero(np.isfinite(predicted))
    return indices, predicted[indices]


def find_inliers(residuals):
    deviations = abs(residuals - np.median(residuals))
    return deviations <= 4 * 1.4826 * np.median(deviations)


def fit_retransformation(forward, inverse, y, predicted, weights, uses_smearing, shift):
    """Return the function from a prediction on the transformed scale to the mean in original units."""
    target = forward(y)
    residuals = target - np.clip(predicted, target.min(), target.max())
    residual_sd = np.sqrt(np.average(residuals**2, weights=weights)) if uses_smearing else 0

    def apply_smearing(z):
        return (inverse(z - residual_sd) + inverse(z + residual_sd)) / 2 + shift

    # The factor matches the totals, with less weight on the largest predictions.
    smeared = np.maximum(apply_smearing(predicted), 1e-150)
    cap = np.quantile(smeared, max(1 - max(10, np.sqrt(len(y)) / 2) / len(y), 0.5))
    weights = weights * np.minimum(1, cap / smeared)
    factor = weights @ (y + shift) / (weights @ smeared)
    return lambda z: factor * apply_smearing(z) - shift


def split_by_time(rows, keys, fraction):
    """Hold out the rows with the highest keys. Rows that share a key stay together."""
    held_out = keys >= np.sort(keys)[-int(np.ceil(fraction * len(rows)))]
    return rows[~held_out], rows[held_out]


def show_scores(split, observed, predicted, weights):
    r2 = metrics.r2_score(observed, predicted, sample_weight=weights)
    rmse = metrics.root_mean_squared_error(observed, predicted, sample_weight=weights)
    print(f"{split:>15}: R2 {r2:.4f}, RMSE {rmse:.6g} (RegStudio: {REGSTUDIO_RMSE[split]:.6g})")


def show_binary_scores(split, observed, predicted, weights):
    auc = metrics.roc_auc_score(observed, predicted, sample_weight=weights)
    loss = metrics.log_loss(observed, np.clip(predicted, 0, 1), sample_weight=weights, labels=[0, 1])
    print(f"{split:>15}: AUC {auc:.4f}, log loss {loss:.6g} (RegStudio: {REGSTUDIO_LOG_LOSS[split]:.6g})")


def show_survival_scores(split, observed, predicted, weights):
    """Print Harrell's concordance, from the events of up to about 5,000 evenly spaced rows."""
    times, events, strata = observed.T
    event_rows, concordant, total = np.flatnonzero(events), 0.0, 0.0
    for row in event_rows[:: 1 + len(event_rows) // 5_000]:
        is_later = (strata == strata[row]) & ((times > times[row]) | ((times == times[row]) & (events == 0)))
        pair_weights = weights[row] * weights[is_later]
        concordant += pair_weights @ (1 + np.sign(predicted[row] - predicted[is_later])) / 2
        total += pair_weights.sum()
    concordance = concordant / total if total else np.nan
    print(f"{split:>15}: concordance {concordance:.6g} (RegStudio: {REGSTUDIO_CONCORDANCE[split]:.6g})")


def encode_classes(labels, classes):
    return to_floats(labels.map({name: index for index, name in enumerate(classes)}))


def show_class_scores(split, observed, predicted, weights):
    accuracy = metrics.accuracy_score(observed, predicted.argmax(axis=1), sample_weight=weights)
    loss = metrics.log_loss(observed, predicted, sample_weight=weights, labels=range(predicted.shape[1]))
    print(
        f"{split:>15}: accuracy {accuracy:.4f}, log loss {loss:.6g} (RegStudio: "
        f"{REGSTUDIO_LOG_LOSS[split]:.6g})"
    )


def build_class_table(row_numbers, observed, predicted, classes):
    table = pd.DataFrame({"row": row_numbers, "actual": pd.Series(observed).map(dict(enumerate(classes)))})
    table["predicted_class"] = np.array(classes)[predicted.argmax(axis=1)]
    return table.join(pd.DataFrame(predicted, columns=[f"probability[{name}]" for name in classes]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_file", nargs="?", default=DATA_FILE)
    parser.add_argument("--output", help="a CSV file for the predictions")
    arguments = parser.parse_args()
    predictions = analyse(arguments.data_file)
    if arguments.output:
        predictions.to_csv(arguments.output, index=False)


def count_months(days):
    return (to_timestamps(days).dt.year * 12 + to_timestamps(days).dt.month - 1970 * 12 - 1).astype("Float64")


def count_open_days(days, weekday_mask):
    whole_days = np.floor(to_floats(days.fillna(0))).astype(int).astype("datetime64[D]")
    return days * 0 + np.busday_count("0001-01-01", whole_days, weekday_mask)


def lag_values(values, keys, keep, lag):
    """Return `values` from `lag` periods earlier. `keys` are any group columns, then the period index."""
    rows = pd.DataFrame(dict(enumerate(keys)))
    known = rows.assign(value=values)[keep].dropna()
    known[len(keys) - 1] += lag
    return rows.merge(known, how="left", on=list(rows.columns))["value"].set_axis(values.index)
