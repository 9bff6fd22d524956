import pytest
from harness import Home, Model


@pytest.fixture
def model():
    server = Model()
    yield server
    server.close()


@pytest.fixture
def home(tmp_path, model):
    return Home(tmp_path, model.url)
