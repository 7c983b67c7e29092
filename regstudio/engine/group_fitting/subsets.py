"""Splits a table and a request by the levels of `Request.by`."""

from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.data.conversion import to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import Step
from regstudio.engine.request import Request
from regstudio.models.tags import TargetType


def split_rows_by_level(column: Column) -> dict[str, Ints]:
    """Map each level that occurs in `column` to its ascending row indices. Missing values are omitted."""
    column = to_categorical(column)
    # NumPy sorts 16-bit integers by radix, in linear time.
    codes = (column.values + 1).astype(np.min_scalar_type(len(column.levels)))
    ends = np.cumsum(np.bincount(codes, minlength=len(column.levels) + 1))
    parts = np.split(np.argsort(codes, kind="stable"), ends[:-1])[1:]
    return {level: rows for level, rows in zip(column.levels, parts, strict=True) if len(rows)}


def take_subset(dataset: Dataset, rows: Ints) -> Dataset:
    return replace(dataset.take(rows), source=dataset.source)


def build_subset_request(request: Request, target_type: TargetType, rows: Ints) -> Request:
    """Return the request that fits `take_subset(dataset, rows)`. Every step keeps its index."""
    steps = tuple(_reindex_step(step, rows) if step.rows else step for step in request.steps)
    return replace(request, by=None, steps=steps, target_type=target_type)


def _reindex_step(step: Step, rows: Ints) -> Step:
    indices = np.flatnonzero(np.isin(rows, step.rows))
    # An exclusion of no rows has no effect.
    return replace(step, rows=tuple(indices.tolist())) if len(indices) else Step("exclude")
