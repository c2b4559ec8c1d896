import pytest

from support.probing import ONE_PORT, ProbedNode


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Makes a simulated node, with one active port unless `rates` says otherwise, and puts its tools on PATH."""

    def make(**knobs):
        made = ProbedNode(tmp_path, **{"rates": ONE_PORT, **knobs})
        monkeypatch.setenv("PATH", str(made.node.bin))
        return made

    return make
