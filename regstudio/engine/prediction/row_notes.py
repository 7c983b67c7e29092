"""Combines the notes on predicted rows into masks and the `note` column."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Mask
from regstudio.data.dataset import Column
from regstudio.data.formula.expressions import RowNote

_MAX_NOTES_PER_ROW = 4


def merge_block_notes(
    blocks: Sequence[slice], notes_by_block: Sequence[list[RowNote]], row_count: int
) -> list[RowNote]:
    masks: dict[str, Mask] = {}
    for rows, block_notes in zip(blocks, notes_by_block, strict=True):
        for note in block_notes:
            masks.setdefault(note.text, np.zeros(row_count, bool))[rows] |= note.rows
    return [RowNote(mask, text) for text, mask in masks.items()]


def build_note_column(notes: Sequence[RowNote], row_count: int) -> Column:
    """Return a text column of each row's joined notes. Rows with the same notes share a level."""
    codes, texts = np.zeros(row_count, np.int32), [list[str]()]
    for note in notes:
        rows = np.flatnonzero(note.rows)
        old_codes, inverse = np.unique(codes[rows], return_inverse=True)
        new_codes = old_codes.copy()
        for index, code in enumerate(old_codes):
            if len(texts[code]) <= _MAX_NOTES_PER_ROW:
                new_codes[index] = len(texts)
                texts.append(
                    [*texts[code], note.text if len(texts[code]) < _MAX_NOTES_PER_ROW else "and more"]
                )
        codes[rows] = new_codes[inverse]
    levels = ["; ".join(parts) for parts in texts]
    used_levels = tuple(dict.fromkeys(levels[code] for code in np.flatnonzero(np.bincount(codes)) if code))
    return Column(
        "note", "text", Column("", "text", codes, tuple(levels)).get_codes_in(used_levels), used_levels
    )


def combine_note_masks(notes: Sequence[RowNote], row_count: int) -> Mask:
    mask = np.zeros(row_count, bool)
    for note in notes:
        mask |= note.rows
    return mask
