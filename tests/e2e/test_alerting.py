"""From a simulated node to a webhook, through the real agent, collector, Prometheus and Alertmanager."""

import json
import re
import shutil
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.certificates import certificate
from support.collector_thread import CollectorThread
from support.configs import agent_config
from support.machine import Machine
from support.prometheus import EXAMPLES, alertmanager, example, prometheus, query
from support.waiting import eventually

HOST = Machine().hostname


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.alerts += [(self.path, alert) for alert in body["alerts"]]
        self.send_response(200)
        self.end_headers()


def start_collector(stack, folder):
    certificate_file, key = certificate(folder, "collector")
    shutil.copy(certificate_file, folder / "topowatch-ca.pem")
    # As behind a proxy, so that reading from loopback needs the token too.
    settings = {"tls_cert_file": str(certificate_file), "tls_key_file": str(key), "site_provides_tls": True}
    collector = stack.enter_context(CollectorThread(folder, **settings))
    shutil.copy(collector.token_file("read"), folder / "topowatch-read.token")
    return collector


def start_alertmanager(stack, folder):
    """Its address, and the list that its notifications are added to."""
    webhook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Webhook))
    webhook.alerts = []
    threading.Thread(target=webhook.serve_forever, daemon=True).start()
    stack.callback(webhook.shutdown)
    config = example("alertmanager.yml")
    for route in config["route"]["routes"]:
        route.update(group_wait="1s", group_interval="1s")
    for receiver in config["receivers"]:
        receiver["webhook_configs"][0]["url"] = f"http://127.0.0.1:{webhook.server_port}/{receiver['name']}"
    return stack.enter_context(alertmanager(folder, config)).base_url.netloc.decode(), webhook.alerts


def start_prometheus(stack, folder, collector_url, alertmanager_address):
    rules = (EXAMPLES / "topowatch.rules.yml").read_text()
    (folder / "topowatch.rules.yml").write_text(re.sub(r"(for|interval): [15]m", r"\1: 1s", rules))
    config = example("prometheus.yml")
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [alertmanager_address]
    [job] = config["scrape_configs"]
    job.update(scrape_interval="2s", scrape_timeout="2s")
    job["static_configs"][0]["targets"] = [collector_url.removeprefix("https://")]
    return stack.enter_context(prometheus(folder, config))


@pytest.mark.slow
def test_a_fault_pages_once_with_the_hosts_name_and_resolves_on_repair(tmp_path, cli, monkeypatch):
    def report(machine):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(machine.write(tmp_path).bin))
            assert cli("agent", "once", "--config", agent).status == 0

    with ExitStack() as stack:
        collector = start_collector(stack, tmp_path)
        names = cli("names", "--site-key-file", collector.key_file, "--hosts", "larkspur-[040-049]", "--rules").out
        (tmp_path / "topowatch-names.yml").write_text(names.replace("interval: 1m", "interval: 1s"))
        address, notified = start_alertmanager(stack, tmp_path)
        client = start_prometheus(stack, tmp_path, collector.url, address)
        access = {"ca_file": "topowatch-ca.pem", "token_file": collector.token_file("agent")}
        agent = agent_config(tmp_path, Machine().write(tmp_path), collector.url, **access)
        report(Machine())
        eventually(lambda: query(client, "topowatch_node_info and on (node) topowatch_node_name"))
        report(Machine(widths={"gpu6": 8}))
        eventually(lambda: notified)
        assert len(query(client, 'topowatch_node_findings{severity="critical"}')) == 2
        report(Machine())
        eventually(lambda: notified[-1][1]["status"] == "resolved")

    assert [(path, alert["status"]) for path, alert in notified] == [("/pager", "firing"), ("/pager", "resolved")]
    alert, node = notified[0][1], cli("agent", "id", "--config", agent).out.strip()
    assert (alert["labels"]["alertname"], alert["labels"]["host"]) == ("TopowatchTopologyDrift", HOST)
    assert alert["annotations"]["description"] == f"{HOST}: GPU6 changed from the baseline."
    assert alert["annotations"]["page_url"] == f"https://collector.example.org:9473/nodes/{node}#host={HOST}"
