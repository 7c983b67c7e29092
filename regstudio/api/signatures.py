"""Keyword options in `help()` and `inspect.signature`, from the TypedDict that type checkers read."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, get_args

# numpydoc puts "Other Parameters" before this section, which every decorated function has.
_RAISES_HEADING = "Raises\n------\n"


def document_options[Function: Callable[..., Any]](
    options_type: type, defaults: object = None
) -> Callable[[Function], Function]:
    """Return a decorator that lists the keys of `options_type` in place of a function's `**options`.

    Each key is declared as `Annotated[type, description]`. Its default is the attribute of the same name on
    `defaults`, else None. Only the signature and the docstring change; the function is not wrapped.
    """
    keywords, entries = [], []
    for name, annotation in options_type.__annotations__.items():
        value_type, description = get_args(annotation)
        default = getattr(defaults, name, None)
        keywords.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=value_type)
        )
        type_name = inspect.formatannotation(value_type).replace("collections.abc.", "")
        entries += [f"{name} : {type_name}", textwrap.indent(textwrap.fill(description, 100), "    ")]
    section = "\n".join(["Other Parameters", "----------------", *entries, "", ""])

    def decorate_function(function: Function) -> Function:
        signature = inspect.signature(function)
        named = [entry for entry in signature.parameters.values() if entry.kind is not entry.VAR_KEYWORD]
        vars(function)["__signature__"] = signature.replace(parameters=[*named, *keywords])
        function.__doc__ = (inspect.getdoc(function) or "").replace(
            _RAISES_HEADING, section + _RAISES_HEADING
        )
        return function

    return decorate_function
