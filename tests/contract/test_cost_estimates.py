from regstudio.models.registry import list_models
from regstudio.models.spec import DataSummary


def test_cost_is_estimated_despite_an_invalid_text_parameter():
    """The window estimates the cost of every draft, before a fit validates it."""
    summary = DataSummary(100, 3, 1.0, 9.0)
    for spec in list_models():
        for param in (param for param in spec.params if param.kind == "text"):
            params = spec.complete_params({}) | {param.name: "R&D `"}
            assert spec.estimate_cost(summary, params) >= 0, (spec.id, param.name)
