import pytest

from tests.monitor.life import Life


@pytest.fixture
def life(api):
    return Life(api)
