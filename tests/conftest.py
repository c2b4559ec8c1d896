import os
import re
import signal
import uuid
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from support.collector_process import CollectorProcess
from support.postgres import running_cluster
from support.programs import CHECKOUT
from topowatch_agent.worker import STOP_SIGNALS
from topowatch_cli import naming, onnode, remote
from topowatch_cli.main import main
from topowatch_collector.store.database import default_url

settings.register_profile("topowatch", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("topowatch")

# What a site, a job, systemd or a terminal sets, and topowatch reads.
OUTSIDE_VARIABLES = re.compile(
    r"(TOPOWATCH|SLURMD?|CUDA|NVIDIA|ROCR|HIP|OMPI|OMP|MPI|MV2|PALS|UCX|NCCL|LOCAL|WATCHDOG)_.*"
    r"|(STATE|RUNTIME|CREDENTIALS)_DIRECTORY|NOTIFY_SOCKET|(NO|FORCE)_COLOR|COLUMNS|SUDO_USER"
)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def _no_outside_variables():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(filter(OUTSIDE_VARIABLES.fullmatch, os.environ)):
            patch.delenv(name)
        # A proxy stays, since some tests install packages.
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or "localhost"
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, f"127.0.0.1,{direct}")
        yield


@pytest.fixture(autouse=True)
def _no_outside_files(tmp_path_factory, monkeypatch):
    """An agent or a collector that really runs here is neither read nor written over."""
    own = tmp_path_factory.getbasetemp() / "defaults" / uuid.uuid4().hex
    monkeypatch.setenv("TOPOWATCH_RUNTIME_DIR", str(own / "run"))
    monkeypatch.setenv("XDG_STATE_HOME", str(own / "state"))
    monkeypatch.setattr(naming, "SITE_KEY_FILE", str(own / "site.key"))
    monkeypatch.setattr(onnode, "DEFAULT_PATH", str(own / "agent.toml"))
    monkeypatch.setattr(remote, "SERVICE_STATE_DIR", own / "service")


@pytest.fixture
def cli(capsys):
    """Runs a topowatch command in this process."""

    def run(*args):
        status = main([str(arg) for arg in args])
        return Outcome(status, *capsys.readouterr())

    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Writes each machine once, for the tests that only read it: writing one costs more than observing it."""
    nodes = {}

    def write(machine):
        if repr(machine) not in nodes:
            nodes[repr(machine)] = machine.write(tmp_path_factory.mktemp("machine"))
        return nodes[repr(machine)]

    return write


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
    return CHECKOUT / "samples"
