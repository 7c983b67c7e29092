"""Functions that repeat table operations in exported scripts. A script gets a copy of those that it calls."""

from pathlib import Path

import numpy as np
import pandas as pd

# These come from script_helpers.py.
to_timestamps = to_days = None


def find_file(first_path, name):
    """Return the file `name` beside the first data file, or else in the working directory."""
    path = Path(first_path).parent / name
    return path if path.exists() else Path(name)


def append_rows(tables, source_column, source_labels):
    """Stack `tables`. A table that lacks `source_column` gets its label there."""
    if source_column:
        tables = [
            table if source_column in table else table.assign(**{source_column: label})
            for table, label in zip(tables, source_labels, strict=True)
        ]
    return pd.concat(tables, ignore_index=True)


def join_tables(left, right, keys, how):
    """Join in the order of `left`, then add the unmatched rows of `right`. A missing key matches nothing."""
    keyed = right.dropna(subset=keys)
    joined = left.merge(keyed, "left", keys, indicator="(matched)")
    matched_mask = joined.pop("(matched)") == "both"
    joined = joined if how in ("left", "outer") else joined[matched_mask]
    if how in ("right", "outer"):
        found = right[keys].merge(left[keys].dropna().drop_duplicates(), "left", keys, indicator="(matched)")
        joined = pd.concat([joined, right[(found["(matched)"] != "both").to_numpy()]])
    return joined.reset_index(drop=True)


def floor_dates(counts, frequency):
    return to_days(to_timestamps(counts).dt.to_period(frequency).dt.start_time).astype("Float64")


def group_rows(table, keys):
    return table.groupby(keys or np.zeros(len(table)), dropna=False)


def summarize_groups(groups, function):
    """Return `function` of each group. A group without values has no sum."""
    return groups.sum(min_count=1) if function == "sum" else groups.agg(function)


def aggregate_rows(table, keys, outputs):
    """`outputs` lists the column, the function and the new name of each summary."""
    groups = group_rows(table, keys)
    summaries = {name: summarize_groups(groups[column], function) for column, function, name in outputs}
    return pd.DataFrame(summaries).reset_index(drop=not keys)


def unpivot_columns(table, columns, names, names_to, values_to):
    """Stack `columns`. `names` holds the value of `names_to` for each."""
    kept = table.drop(columns=columns)
    parts = (
        kept.assign(**{names_to: name, values_to: table[column]})
        for column, name in zip(columns, names, strict=True)
    )
    return pd.concat(parts, ignore_index=True)


def pivot_column(table, keys, names, values_from, function):
    """Make a column for each label of the Series `names`."""
    rows = group_rows(table, keys).ngroup()
    wide = summarize_groups(table[values_from].groupby([rows, names.fillna("(missing)")]), function).unstack()
    return pd.concat([table[keys].groupby(rows).first(), wide], axis=1).reset_index(drop=True)


def recode_values(values, old_values, new_values):
    """Replace labels. "" stands for a missing value."""
    mapping = dict(zip(old_values, new_values, strict=True))
    recoded = values.fillna("").map(lambda value: mapping.get(value, value)).astype("string")
    return recoded.mask(recoded == "")


def bin_values(values, edges, bin_labels):
    return pd.cut(values.astype(float), [-np.inf, *edges, np.inf], right=False, labels=bin_labels)


def with_types(table, text_names):
    """Give every column a nullable type: text for `text_names`, and float for numbers and dates."""
    return table.astype({name: "string" if name in text_names else "Float64" for name in table})
