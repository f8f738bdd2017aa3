import pytest


@pytest.fixture
def api(desk):
    return desk.admin
