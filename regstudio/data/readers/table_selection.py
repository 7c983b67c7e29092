"""Selects one of a file's named tables with the `sheet` option."""

from collections.abc import Sequence

from regstudio.core import formatting
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.notes import make_note
from regstudio.data.name_matching import match_names
from regstudio.data.readers.context import ReadContext


def select_table(names: Sequence[str], context: ReadContext, default: str | None = None) -> str:
    """Return the name that `context.options.sheet` requests, else `default`, else the first of `names`."""
    if not names:
        raise InputError(f"'{context.name}' contains no table with rows of data.", code="empty_table")
    if context.options.sheet is None:
        name = default or names[0]
        if len(names) > 1:
            others = formatting.format_list(f"'{other}'" for other in names if other != name)
            context.notes.append(
                make_note("sheet", t"Table '{name}' is read.", f"The file also has {others}", "--sheet")
            )
    else:
        requested = str(context.options.sheet)
        if not (name := match_names([requested], names).get(requested, "")):
            raise InputError(
                f"'{context.name}' has no table '{requested}'. {suggest_name(requested, names)}",
                code="unknown_name",
            )
    context.reader_metadata.update(sheet=name, sheets=list(names))
    return name
