import ast
import pickle
from pathlib import Path

import regstudio
from regstudio import InputError


def test_every_input_error_is_raised_with_a_code():
    uncoded = [
        f"{path.name}:{node.lineno}"
        for path in Path(regstudio.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "InputError" and not node.keywords
    ]
    assert uncoded == []


def test_the_code_survives_the_transfer_from_a_worker_process():
    error = pickle.loads(pickle.dumps(InputError("No rows.", code="too_few_rows")))
    assert (str(error), error.code) == ("No rows.", "too_few_rows")
