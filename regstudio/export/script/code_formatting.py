"""Helper collection, import generation and line wrapping for exported scripts."""

import ast
import io
import tokenize
from collections.abc import Iterable
from functools import cache

from regstudio.core.resources import get_resource_path

LINE_LENGTH = 110
_IMPORTS = {
    "argparse": "import argparse",
    **{
        name: f"import {name}"
        for name in ("bz2", "gzip", "io", "json", "lzma", "re", "sqlite3", "warnings", "zipfile", "zoneinfo")
    },
    "unicodedata": "import unicodedata",
    "reduce": "from functools import reduce",
    "Path": "from pathlib import Path",
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "pyreadstat": "import pyreadstat",
    "rdata": "import rdata",
    "lxml": "import lxml.html",
    "linalg": "from scipy import linalg",
    "optimize": "from scipy import optimize",
    "stats": "from scipy import stats",
    "metrics": "from sklearn import metrics",
    "model_selection": "from sklearn import model_selection",
}


@cache
def _load_helpers() -> dict[str, str]:
    paths = (get_resource_path("report", name) for name in ("script_helpers.py", "table_helpers.py"))
    source = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    lines = source.splitlines()
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return {node.name: "\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in functions}


def _find_names(code: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}


def collect_helpers(code: str) -> list[str]:
    used, pending = set[str](), _find_names(code)
    while pending:
        if (name := pending.pop()) in _load_helpers() and name not in used:
            used.add(name)
            pending |= _find_names(_load_helpers()[name])
    return [helper for name, helper in _load_helpers().items() if name in used]


def format_imports(code: str, extra_imports: Iterable[str]) -> str:
    names, module_imports, members = _find_names(code), [], dict[str, set[str]]()
    for line in dict.fromkeys([*(line for name, line in _IMPORTS.items() if name in names), *extra_imports]):
        if line.startswith("from "):
            module, imported = line.split(" import ")
            members.setdefault(module, set()).update(imported.split(", "))
        else:
            module_imports.append(line)
    return "\n".join(
        [
            *module_imports,
            *(
                f"{module} import {', '.join(sorted(member_names))}"
                for module, member_names in members.items()
            ),
        ]
    )


def wrap_code_line(line: str) -> str:
    """Wrap `line` after commas inside brackets if it exceeds `LINE_LENGTH`."""
    if len(line) <= LINE_LENGTH or line.lstrip().startswith("#"):
        return line
    code, depth, breaks = line.lstrip(), 0, []
    try:
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            if token.type == tokenize.OP:
                depth += (token.string in "([{") - (token.string in ")]}")
                breaks += [token.end[1]] * (token.string == "," and depth > 0)
    except tokenize.TokenError:
        return line
    indent = " " * (len(line) - len(code))
    lines = [indent]
    for start, end in zip([0, *breaks], [*breaks, len(code)], strict=True):
        if lines[-1].strip() and len(lines[-1]) + end - start > LINE_LENGTH:
            lines.append(f"{indent}    {code[start:end].lstrip()}")
        else:
            lines[-1] += code[start:end]
    return "\n".join(lines)
