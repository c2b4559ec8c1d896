"""The custom probe with the real iperf3, between two network namespaces that a throttled veth pair joins."""

import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import pytest

from support.probing import ProbedNode
from topowatch_agent.probes.config import CustomProbe

IP, TC, IPERF3 = (shutil.which(tool) for tool in ("ip", "tc", "iperf3"))

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 or not (IP and TC and IPERF3), reason="needs root, iproute2 and iperf3"),
]


def run(tool, arguments):
    subprocess.run([tool, *arguments.split()], check=True)


@pytest.fixture
def near():
    """The namespace from which 192.0.2.2, an iperf3 server, is reached through `wire`."""
    near, far = (f"topowatch-{uuid.uuid4().hex[:8]}" for _ in range(2))
    with ExitStack() as stack:
        for name in (near, far):
            if subprocess.run([IP, "netns", "add", name], check=False).returncode:
                pytest.skip("network namespaces cannot be made here")
            stack.callback(run, IP, f"netns delete {name}")
        run(IP, f"-n {near} link add wire type veth peer name wire netns {far}")
        for number, name in enumerate((near, far), 1):
            run(IP, f"-n {name} address add 192.0.2.{number}/24 dev wire")
            run(IP, f"-n {name} link set wire up")
        command = [IP, "netns", "exec", far, IPERF3, "--server", "--forceflush"]
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        next(line for line in server.stdout if "Server listening" in line)
        yield near


def test_a_throttled_link_shows_in_one_series_that_holds_no_address(near, tmp_path, monkeypatch):
    probed = ProbedNode(tmp_path)
    monkeypatch.setenv("PATH", str(probed.node.bin))
    command = (IP, "netns", "exec", near, IPERF3, "--client", "192.0.2.2", "--time", "2", "--json")
    for mbits in (100, 20):
        run(TC, f"-n {near} qdisc replace dev wire root tbf rate {mbits}mbit burst 64k latency 50ms")
        (sample,) = probed.probe(run=(), custom=(CustomProbe("uplink", command, "iperf3"),)).samples
        assert (sample.probe, sample.parameters) == ("custom", "uplink tcp")
        assert 0.3 * mbits < sample.value * 1000 < 1.1 * mbits
