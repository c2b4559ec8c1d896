from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from support.collectors import CollectorProcess
from support.postgres import running_cluster
from topowatch_cli.main import main
from topowatch_collector.store.database import default_url

settings.register_profile("topowatch", deadline=None)
settings.load_profile("topowatch")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a topowatch command in this process."""

    def run(*args):
        status = main([str(arg) for arg in args])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def postgres():
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database_url(request, tmp_path):
    """A fresh, empty database of each kind."""
    if request.param == "sqlite":
        return default_url(tmp_path)
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def collectors(tmp_path):
    """Makes collectors that run as processes once they are started, and ends them after the test."""
    made = []

    def make(**settings):
        made.append(CollectorProcess(tmp_path / f"collector{len(made)}", **settings))
        return made[-1]

    yield make
    for collector in made:
        collector.kill()


@pytest.fixture
def samples():
    return Path(__file__).parent.parent / "samples"
