from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from topowatch_cli.main import main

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


@pytest.fixture
def samples():
    return Path(__file__).parent.parent / "samples"
