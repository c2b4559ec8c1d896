import httpx
import pytest

from support.collector_thread import CollectorThread
from support.waiting import PATIENCE_SECONDS
from topowatch_cli.demo.machines import H100, build, lose_nvlink


@pytest.fixture
def collector(tmp_path):
    """As behind a proxy, so that reading needs a sign-in. gpu001 has lost an NVLink, and gpu002 is healthy."""
    with CollectorThread(tmp_path, site_provides_tls=True) as running:
        running.report("gpu[001-002]", build(H100), age=600)
        running.report("gpu001", lose_nvlink(build(H100), "GPU5"))
        yield running


@pytest.fixture
def token(collector):
    return lambda role: collector.token_file(role).read_text().strip()


@pytest.fixture
def visitor(collector):
    with httpx.Client(base_url=collector.url, timeout=PATIENCE_SECONDS) as client:
        yield client


@pytest.fixture
def admin(visitor, token):
    visitor.post("/sign-in", data={"token": token("admin")})
    return visitor
