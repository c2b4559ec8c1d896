import httpx
import pytest

from support.collector_thread import CollectorThread
from support.waiting import PATIENCE_SECONDS
from topowatch.errors import ConfigError
from topowatch_collector.config import CollectorConfig
from topowatch_collector.web.api import ENDPOINTS
from topowatch_collector.web.server import Server

READABLE = "/metrics", "/api/v1/findings", "/api/v1/openapi.json"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with CollectorThread(tmp_path_factory.mktemp("access")) as running:
        yield running


@pytest.fixture(scope="module")
def http(collector):
    with httpx.Client(base_url=collector.url, timeout=PATIENCE_SECONDS) as client:
        yield client


def bearer(collector, role):
    return {"Authorization": f"Bearer {collector.token_file(role).read_text().strip()}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9473"}, 200),
        ({"Host": "[::1]:9473"}, 200),
        ({"Host": "rebound.example"}, 401),
        ({"Host": "localhost.rebound.example"}, 401),
        ({"Host": "127.0.0.1.rebound.example"}, 401),
        ({"Host": "["}, 401),
        ({"X-Forwarded-For": "127.0.0.1"}, 401),
        ({"Forwarded": "for=192.0.2.1"}, 401),
        ({"Via": "1.1 proxy"}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": b"Bearer \xff\xfe"}, 401),
    ],
)
def test_only_a_direct_local_request_reads_without_a_token(collector, http, headers, status):
    assert {http.get(path, headers=headers).status_code for path in READABLE} == {status}
    assert {http.get(path, headers=headers | bearer(collector, "read")).status_code for path in READABLE} == {200}


def test_the_agent_token_only_sends(collector, http):
    for endpoint in ENDPOINTS:
        assert http.request(endpoint.method, endpoint.path, headers=bearer(collector, "agent")).status_code == 403
    assert http.get("/metrics", headers=bearer(collector, "agent")).status_code == 403


def test_only_the_admin_token_acts_and_only_the_agents_sends(collector, http):
    for endpoint in (endpoint for endpoint in ENDPOINTS if endpoint.method == "POST"):
        assert [http.post(endpoint.path, headers=h).status_code for h in ({}, bearer(collector, "read"))] == [401, 403]
    for headers in {}, bearer(collector, "read"), bearer(collector, "admin"):
        assert http.post("/api/v1/reports", headers=headers).status_code == 401


def test_behind_a_proxy_even_loopback_needs_a_token(tmp_path):
    with CollectorThread(tmp_path, site_provides_tls=True) as proxied:
        assert [
            httpx.get(proxied.url + path, timeout=PATIENCE_SECONDS).status_code for path in ("/metrics", "/-/healthy")
        ] == [401, 200]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"listen": "192.0.2.1:9473"}, "needs TLS"),
        ({"listen": "127.0.0.1"}, "not HOST:PORT"),
        ({"tls_key_file": __file__}, "needs tls_cert_file"),
        ({"tls_cert_file": __file__}, "not a PEM certificate"),
        ({"listen": "127.0.0.1:0", "database": "mysql:///site"}, "PostgreSQL or a SQLite file"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_served(tmp_path, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        Server(tmp_path, CollectorConfig(**settings))
