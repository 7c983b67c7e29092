"""The reproducibility section: data source, settings, seed and library versions."""

import platform
from contextlib import suppress
from functools import cache
from importlib import metadata

from regstudio.core import formatting
from regstudio.core.formatting import format_file_name
from regstudio.core.version import VERSION
from regstudio.engine.request import get_role_values, resolve_na_action
from regstudio.engine.roles import ROLES
from regstudio.engine.run import Run
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.scores import describe_validation, list_applicable_params
from regstudio.report.table_origin import list_file_details

_LIBRARIES = {"numpy": "NumPy", "scipy": "SciPy", "numba": "Numba", "lightgbm": "LightGBM"}


def build_reproducibility_blocks(run: Run, local_paths: bool) -> list[Block]:
    source, request = run.dataset.source, run.request
    params = run.spec.complete_params(run.refit_params)
    active_params = {param.name: params[param.name] for param in list_applicable_params(run)}
    if request.cluster and "covariance" in active_params and not run.groups:
        # The role overrides the parameter's default.
        active_params["covariance"] = run.inference.covariance_type
    search_text = None
    if run.search:
        count_text = formatting.format_count(len(run.search.candidates), "candidate")
        search_text = f"{count_text}, of which the above is the best"
    rows = (
        ("Data", source.name),
        ("Path", format_file_name(source.path) if local_paths and source.path else None),
        ("SHA-256 of the file", source.sha256),
        *list_file_details(run.dataset, local_paths),
        ("Reading options", _format_key_values(dict(source.options))),
        ("Model", f"{run.spec.name} ({run.spec.id})"),
        ("Settings", _format_key_values(active_params)),
        *((role.label, ", ".join(get_role_values(request, role))) for role in ROLES),
        ("Event value", request.event_value),
        ("Threshold", str(request.threshold) if run.target_type == "binary" else None),
        ("Search", search_text),
        ("Retransformation", request.target_transform and request.retransform),
        ("Incomplete rows", resolve_na_action(request)),
        ("Scaling", request.scale),
        ("Validation", describe_validation(run)),
        (
            "Test set",
            formatting.format_percent(request.validation.test_size) if len(run.rows.test) else "none",
        ),
        ("Confidence level", f"{100 * request.level:g} %"),
        ("Seed", str(request.seed)),
        ("Report made with", _format_versions()),
    )
    fields = (Field("Item", "text"), Field("Value", "text"))
    return [
        Paragraph("The same data, preparation and settings give the same results, on any number of cores."),
        Table(
            "repeating", "Repeating the analysis", fields, [(name, value) for name, value in rows if value]
        ),
    ]


def _format_key_values(values: dict[str, object]) -> str:
    """Format `values` as "name = value" pairs. Floats are not rounded, since that would change the fit."""
    return ", ".join(
        f"{name} = {value if isinstance(value, float) else formatting.format_param_value(value)}"
        for name, value in values.items()
    )


@cache
def _format_versions() -> str:
    versions = [f"RegStudio {VERSION}", f"Python {platform.python_version()}"]
    for package, name in _LIBRARIES.items():
        # A bundled app may not carry its libraries' metadata.
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(package)}")
    return ", ".join(versions)
