"""Results as text for a terminal. Progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from regstudio.core import formatting
from regstudio.engine.run import Run
from regstudio.models.spec import ModelSpec
from regstudio.report.document import Field, Paragraph, Table
from regstudio.report.plain_text import format_blocks, replace_control_characters, wrap_text


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False, indent=1))


def print_warnings(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"Note: {replace_control_characters(message)}", file=sys.stderr)


def print_models(specs: Sequence[ModelSpec]) -> None:
    for spec in specs:
        print(f"{spec.id}: {spec.name} ({spec.family})")
        print(wrap_text(spec.description, indent=2))
        for param in spec.params:
            default = formatting.format_param_value(param.default)
            text = f"{param.name}={default}: {param.describe_valid_values()}. {param.help}"
            print(wrap_text(text, indent=4, hanging_indent=2))
        print()


def print_description(description: dict[str, Any]) -> None:
    statistics = ("missing", "mean", "min", "max")
    fields = (
        Field("Column", "text"),
        Field("Kind", "text"),
        *(Field(name.capitalize()) for name in statistics),
        Field("Left out", "text"),
    )
    rows = [
        (
            column["name"],
            column["kind"],
            *(column.get(name) for name in statistics),
            column.get("left_out") or "",
        )
        for column in description["columns"]
    ]
    table = Table("columns", formatting.format_count(description["rows"], "row"), fields, rows)
    print(format_blocks([table, *(Paragraph(note, "muted") for note in description["notes"])]))


def print_positive_class(run: Run) -> None:
    from regstudio.report.brief_summary import describe_positive_classes

    if text := format_blocks(describe_positive_classes([run])):
        print(text)
