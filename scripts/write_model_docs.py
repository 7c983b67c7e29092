"""Write docs/models.md from the registry. A test fails while it is out of date."""

import sys
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OUTPUT_PATH = ROOT / "docs" / "models.md"
INTRODUCTION = """\
# Models

<!-- Written by scripts/write_model_docs.py from the models' own declarations. -->

A parameter named as in scikit-learn means what it means there, and applies to the target as it is. Defaults
do not depend on units: "auto" is worked out from the training rows, and the run shows the value it took.

With `scale` at `auto`, penalised models standardise the predictors. Models that work with distances, and the
neural network, also pull in values that lie more than half the span of the central 98 % beyond it, so
that a few extreme rows cannot squeeze the rest together. Coefficients are in the columns' own units.

Where an exact fit would be too slow, the kernel and local models approximate, and the run says so.
"""


def render_page() -> str:
    from regstudio.core.formatting import format_param_value
    from regstudio.models.registry import list_models

    lines = [INTRODUCTION]
    for family, specs in groupby(list_models(), lambda spec: spec.family):
        lines.append(f"## {family}\n")
        for spec in specs:
            role_support = [("weights", spec.tags.supports_weights), ("an offset", spec.tags.supports_offset)]
            roles = " and ".join(role for role, is_supported in role_support if is_supported)
            lines.append(
                f"### {spec.name}: `{spec.id}`\n\n{spec.description}{roles and f' It takes {roles}.'}\n"
            )
            lines.append(f"**Objective.** {spec.objective}\n")
            rows = [
                f"| `{param.name}` | {format_param_value(param.default)} | "
                f"{param.describe_valid_values()} | {param.help} |"
                for param in spec.params
            ]
            lines += (
                ["| Parameter | Default | Values | Meaning |", "|---|---|---|---|", *rows, ""] if rows else []
            )
    return "\n".join(lines)


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    OUTPUT_PATH.write_text(render_page(), encoding="utf-8")
