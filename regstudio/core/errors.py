"""The expected exceptions: invalid input and cancellation."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal

from regstudio.core.notes import Note

type ErrorCode = Literal[
    "ambiguous_data",
    "cannot_read_file",
    "cannot_write_file",
    "cluster_lost",
    "concurrent_modification",
    "constant_column",
    "damaged_file",
    "empty_table",
    "file_not_found",
    "incompatible_model",
    "internal_error",
    "invalid_formula",
    "invalid_grouping",
    "invalid_input",
    "invalid_offset",
    "invalid_option",
    "invalid_step",
    "invalid_value",
    "limit_exceeded",
    "missing_column",
    "missing_selection",
    "name_clash",
    "no_model_fitted",
    "non_finite_prediction",
    "numerical_failure",
    "out_of_memory",
    "protected_file",
    "target_as_predictor",
    "too_few_groups",
    "too_few_instruments",
    "too_few_rows",
    "unknown_name",
    "unsupported_format",
    "validation_failed",
    "wrong_column_type",
]


class InputError(ValueError):
    """A mistake in the data or the settings.

    The message names the cause and is shown to the user. `code` identifies the kind of mistake for programs.
    """

    def __init__(self, message: object = "", *, code: ErrorCode = "invalid_input") -> None:
        super().__init__(message)
        self.code = code

    def format_for_window(self) -> str:
        """Return the message without the command-line option that a `Note` may name."""
        message = self.args[0]
        return message.format_text(include_option=False) if isinstance(message, Note) else str(message)


class Cancelled(Exception):
    """The user stopped the task."""


def suggest_name(unknown_name: str, known_names: Iterable[str]) -> str:
    """Return an error hint that suggests the closest of `known_names`, or else lists the first 25."""
    names = list(known_names)
    names_by_folded = {name.casefold(): name for name in names}
    if matches := get_close_matches(unknown_name.casefold(), names_by_folded, n=1):
        return f"Did you mean '{names_by_folded[matches[0]]}'?"
    suffix = f" and {len(names) - 25:,} more" if len(names) > 25 else ""
    return f"Choose from: {', '.join(names[:25])}{suffix}."
