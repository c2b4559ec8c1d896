"""`agent run` and `agent once` as real processes, on a simulated node."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from support.configs import agent_config
from support.inbox import Inbox
from support.machine import Machine
from support.standins import SLEEP
from support.waiting import eventually
from topowatch_agent.probes.control import request_round


class Site:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.inbox = folder, stack, Inbox()
        self.node = Machine(tool="absent").write(folder)
        self.url = stack.enter_context(self.inbox.listening())
        self.systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.systemd.bind("")
        self.systemd.settimeout(60)
        self.configure()

    def configure(self, **settings):
        self.config = agent_config(self.folder, self.node, self.url, **settings)

    def start(self, action):
        variables = {"PATH": str(self.node.bin), "NOTIFY_SOCKET": "@" + self.systemd.getsockname()[1:].decode()}
        command = [sys.executable, "-m", "topowatch_cli", "agent", action, "--config", self.config]
        process = self.stack.enter_context(subprocess.Popen(command, env=os.environ | variables))
        self.stack.callback(process.terminate)
        return process

    def hang_the_tool(self):
        """Gives a function that tells the hung tool's process id, once there is one."""
        record = self.folder / "pid"
        self.node.tools.script("nvidia-smi", "*", f"echo $$ > {record}; exec {SLEEP} 120")
        return lambda: record.exists() and record.read_text().strip()


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def test_the_service_reports_tells_systemd_takes_requests_and_stays_small(site):
    site.configure(interval_seconds=86400, **{"probes.interval_seconds": 30 * 86400})
    service = site.start("run")
    assert [site.systemd.recv(99), site.systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    eventually(lambda: site.inbox.reports)
    request_round(str(site.folder / "run"))
    eventually(lambda: len(site.inbox.reports) == 2)
    assert [report.probes is not None for report in site.inbox.reports] == [False, True]
    loaded = Path(f"/proc/{service.pid}/maps").read_text()
    assert ("msgspec" in loaded, "_ssl" in loaded) == (False, False)
    service.terminate()
    assert service.wait(60) == 0


def test_sigterm_ends_the_worker_and_its_tool(site):
    tool_pid = site.hang_the_tool()
    service = site.start("run")
    tool = eventually(tool_pid)
    service.terminate()
    assert (service.wait(60), Path("/proc", tool).exists()) == (0, False)


@pytest.mark.slow
def test_a_worker_that_hangs_is_killed_and_cycles_go_on(site):
    site.configure(interval_seconds=0.1, cycle_timeout_seconds=5)
    tool_pid = site.hang_the_tool()
    site.start("run")
    tool = eventually(tool_pid)
    worker = int(Path("/proc", tool, "stat").read_text().split()[3])
    os.kill(worker, signal.SIGSTOP)
    (site.node.bin / "nvidia-smi").unlink()
    eventually(lambda: site.inbox.reports)
    assert not Path(f"/proc/{worker}").exists()


@pytest.mark.slow
def test_an_outage_is_made_up_for_in_order(site):
    site.configure(interval_seconds=0.1)
    site.inbox.reply = httpx.Response(503, headers={"Retry-After": "1"})
    site.start("run")
    eventually(lambda: len(site.inbox.requests) >= 2)
    site.inbox.reply = None
    eventually(lambda: len(site.inbox.reports) >= 4)
    assert [report.sequence for report in site.inbox.reports[:4]] == [1, 2, 3, 4]


def test_cycles_started_together_each_get_their_own_number(site):
    assert [cycle.wait(60) for cycle in [site.start("once") for _ in range(3)]] == [0, 0, 0]
    assert [report.sequence for report in site.inbox.reports] == [1, 2, 3]


@pytest.mark.slow
def test_sigkill_at_any_moment_loses_no_spooled_report_and_reuses_no_number(site):
    spool, spooled = site.folder / "state/spool", set()
    site.start("once").wait(60)
    for number in range(40):
        site.configure(cohort=str(number))
        position, cycle = (spool / "position.json").read_bytes(), site.start("once")
        while cycle.poll() is None and (spool / "position.json").read_bytes() == position:
            pass
        time.sleep(random.uniform(0, 0.2) ** 2)
        cycle.kill()
        cycle.wait()
        if any(f'"cohort":"{number}"' in path.read_text() for path in spool.glob("*.report")):
            spooled.add(str(number))
    site.configure(cohort="last")
    assert site.start("once").wait(60) == 0
    numbered = {(report.epoch, report.sequence, report.cohort) for report in site.inbox.reports}
    assert spooled
    assert spooled <= {cohort for *_, cohort in numbered}
    assert len({place[:2] for place in numbered}) == len(numbered)
    assert not [*spool.glob("*.refused"), *spool.glob(".draft-*")]
