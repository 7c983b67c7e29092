import pytest

from regstudio.models.registry import list_general_model_ids


@pytest.fixture(params=list_general_model_ids())
def model(request):
    return request.param
