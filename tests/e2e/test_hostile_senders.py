"""The largest and the worst input, against a collector under a cap on memory and CPU time; and TLS."""

import gzip
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import msgspec
import pytest
from msgspec.structs import replace

from support.certificates import certificate
from support.configs import agent_config
from support.machine import Machine
from support.outsized import address, outsized, rings
from support.programs import PROGRAM, installed
from support.spooling import SpoolingNode, progress, reporting, sent_numbers
from support.stored import stored_numbers
from support.waiting import PATIENCE_SECONDS
from topowatch.inventory import Processors
from topowatch.wire import MAX_BATCH_REPORTS, MAX_BODY_BYTES, Batch, GpuUser, Job, ProbeRound, Sample, digest
from topowatch_agent.client import Client

pytestmark = pytest.mark.slow
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def collector(collectors):
    return collectors(wrapper=[installed("prlimit"), f"--data={600 * 2**20}", "--cpu=60"]).start()


@pytest.fixture
def post(collector):
    headers = {"Authorization": f"Bearer {collector.token('agent')}"}
    with httpx.Client(headers=headers, timeout=PATIENCE_SECONDS) as client:
        yield lambda body, headers=None: client.post(f"{collector.url}/api/v1/reports", content=body, headers=headers)


def test_what_is_past_a_limit_is_refused_with_its_cause(collector, post, tmp_path):
    report, _ = SpoolingNode(tmp_path, "a", collector).report()

    def with_inventory(body):
        return msgspec.json.encode(
            Batch(0, (replace(report, inventory=digest(body)),), {digest(body): msgspec.Raw(body)})
        )

    deep = b"[" * 10**6 + b"]" * 10**6
    for body, headers, status, cause in (
        (bytes(MAX_BODY_BYTES + 1), None, 413, "over 8,388,608 bytes"),
        (iter([bytes(2**20)] * 9), None, 413, "over 8,388,608 bytes"),
        (gzip.compress(bytes(700 * 2**20), 1), GZIP, 413, "over 8,388,608 bytes"),
        (gzip.compress(b"{}")[:-3], GZIP, 400, "cut short"),
        (b"{}", {"Content-Encoding": "br"}, 415, "plain or gzip"),
        (b'{"more":' + deep + b"}", None, 400, "recursion"),
        (with_inventory(b'{"more":' + deep + b"}"), None, 400, "recursion"),
        (msgspec.json.encode(Batch(0, (report,) * (MAX_BATCH_REPORTS + 1))), None, 400, "length <= 500"),
        (msgspec.json.encode(Batch(0, (replace(report, version=2),))), None, 426, "wire version 2"),
        (msgspec.json.encode(Batch(0, (replace(report, cohort="\0"),))), None, 422, "NUL"),
        (with_inventory(msgspec.json.encode(outsized(129, 1))), None, 422, "length <= 128"),
        (with_inventory(msgspec.json.encode(outsized(1, 1, depth=40))), None, 422, "over 32 deep"),
        (with_inventory(msgspec.json.encode(outsized(1, 1, nvswitches=4000))), None, 422, "4,000 NVSwitches"),
    ):
        answer = post(body, headers)
        assert (answer.status_code, cause in answer.text) == (status, True), answer.text
    assert collector.get("nodes")["nodes"] == []
    assert "Traceback" not in collector.log()


def test_the_largest_and_most_symmetric_nodes_are_judged_while_others_report(collector, tmp_path):
    others = [SpoolingNode(tmp_path, f"node{n}", collector) for n in range(2)]
    stories = {
        "narrow": [outsized(), outsized(width=8)],
        "rewired": [outsized(joined=rings(128)), outsized(joined=rings(4))],
        "emptied": [outsized(nvswitches=64, depth=31), outsized(1, 0, depth=31)],
    }
    with reporting(others), Client(collector.url, collector.token("agent")) as client:
        for name, inventories in stories.items():
            node = SpoolingNode(tmp_path, name, collector)
            for report, body in map(node.report, inventories):
                client.send([report], lambda _, body=body: body)
            assert collector.get("findings", node=node.id, kind="topology-drift", limit=1)["findings"]
    assert stored_numbers(collector.database).items() >= sent_numbers(others).items()


def test_the_costliest_reports_are_judged(collector, tmp_path):
    def jobs(count, gpus):
        user = GpuUser(tuple(address(2 + 2 * n) for n in range(gpus)), "0-3")
        return tuple(Job(str(n), "slurm", (user,)) for n in range(count))

    node = SpoolingNode(tmp_path, "a", collector)
    sockets = Processors((",".join(["0-16383"] * 1000),) * 500)
    irregular = replace(outsized(32, 4, joined=lambda a, b: (a * b + a + b) % 7 < 3), processors=sockets)
    slow_devices = ProbeRound(tuple(Sample("probe", 1, device=f"d{n}", nominal=400) for n in range(4096)))
    with Client(collector.url, collector.token("agent")) as client:
        for held in jobs(512, 16), jobs(200, 12), jobs(64, 14):
            report, body = node.report(irregular, jobs=held)
            client.send([replace(report, probes=slow_devices)], lambda _, body=body: body)
    assert len(collector.get("findings", kind="bandwidth-drift", limit=5000)["findings"]) == 4096


def test_slow_connections_and_gzip_bombs_do_not_keep_reports_out(collector, post, tmp_path):
    node, bomb = SpoolingNode(tmp_path, "a", collector), gzip.compress(b" " * MAX_BODY_BYTES)
    head = f"POST /api/v1/reports HTTP/1.1\r\nAuthorization: Bearer {collector.token('agent')}\r\n"
    with ExitStack() as stack, reporting([node]), ThreadPoolExecutor(100) as pool:
        progress([node])
        for number in range(500):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(collector.url).port)))
            slow.sendall(f"{head}Content-Length: {MAX_BODY_BYTES}\r\n\r\n".encode())
            slow.sendall(bytes(MAX_BODY_BYTES - 1 if number < 100 else 1))
        statuses = {answer.status_code for answer in pool.map(lambda _: post(bomb, GZIP), range(100))}
        progress([node])
    assert statuses == {400}
    assert stored_numbers(collector.database) == sent_numbers([node])
    assert collector.peak_mib() < 250


def test_tls_with_a_site_ca_and_no_token_in_any_log(collectors, tmp_path):
    for authority in "ca", "other":
        certificate(tmp_path, authority)
    certificate(tmp_path, "server", signed_by="ca")
    collector = collectors(tls_cert_file="../server.crt", tls_key_file="../server.key").start()
    machine = Machine(tool="absent").write(tmp_path)

    def once(ca_file, role):
        token_file = str(collector.state_dir / f"{role}.token")
        config = agent_config(tmp_path, machine, collector.url, ca_file=ca_file, token_file=token_file)
        command = [PROGRAM, "agent", "once", "--config", config]
        return subprocess.run(command, env={"PATH": str(machine.bin)}, capture_output=True, text=True)

    untrusted, wrong_role, fine = once("other.crt", "agent"), once("ca.crt", "admin"), once("ca.crt", "agent")
    assert [run.returncode for run in (untrusted, wrong_role, fine)] == [1, 1, 0]
    assert "CERTIFICATE_VERIFY_FAILED" in untrusted.stderr and "HTTP 401" in wrong_role.stderr
    with pytest.raises(httpx.TransportError):
        httpx.get(collector.url.replace("https", "http"))
    logs = collector.log() + "".join(run.stdout + run.stderr for run in (untrusted, wrong_role, fine))
    assert not any(collector.token(role) in logs for role in ("agent", "read", "admin"))
