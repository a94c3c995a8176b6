import pytest


@pytest.fixture
def name(request):
    return f"rec-{abs(hash(request.node.nodeid))}"
