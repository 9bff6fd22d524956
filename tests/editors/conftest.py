import pytest
from harness import Home, Model
from vscode import running_vscode


@pytest.fixture
def model():
    server = Model()
    yield server
    server.close()


@pytest.fixture
def home(tmp_path, model):
    return Home(tmp_path, model.url)


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    """A module's tests share one VS Code window, because opening it is the slow part."""
    with running_vscode(tmp_path_factory.mktemp("vscode")) as code:
        yield code


@pytest.fixture
def code(window, tmp_path):
    window.reset()
    yield window
    window.page.screenshot(path=tmp_path / "last-screen.png")
    # pytest shows this only after a failure.
    print(window.log()[-2000:])


@pytest.fixture
def start_agent():
    started = []

    def start(kind, home):
        started.append(agent := kind(home))
        agent.read_tools()
        return agent

    yield start
    for agent in started:
        agent.close()
