"""Collectors as real processes on loopback, and nodes that deliver to them with the agent's own spool and client."""

import json
import re
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import msgspec
from sqlalchemy import select

from topowatch.identity import node_id
from topowatch.inventory import Inventory, PcieLink, PciFunction, PciTree
from topowatch.wire import WIRE_VERSION, ProbeRound, Report, Sample, digest, encode_inventory
from topowatch_agent.config import AgentConfig
from topowatch_agent.delivery import Delivery
from topowatch_agent.spool import Spool
from topowatch_collector.store import schema
from topowatch_collector.store.database import Database, default_url

PROGRAM = Path(sys.executable).with_name("topowatch")
PATIENCE_SECONDS = 90


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return result


class CollectorProcess:
    """It comes back on the same port. `wrapper` is a command that runs it, such as one that sets limits."""

    def __init__(self, folder, *, wrapper=(), **settings):
        folder.mkdir(exist_ok=True)
        self.state_dir, self.config, self._log = folder / "state", folder / "collector.toml", folder / "log"
        self.database = settings.get("database") or default_url(self.state_dir)
        self._wrapper, self.url, self.process = wrapper, "http://127.0.0.1:0", None
        self.configure(**settings)

    def configure(self, **settings):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in {"state_dir": "state", **settings}.items())
        self.config.write_text("".join(lines))

    def start(self):
        listen = self.url.partition("//")[2]
        command = [*self._wrapper, PROGRAM, "collector", "serve", "--config", self.config, "--listen", listen]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log)
        eventually(lambda: "listening on" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.url = re.search(r"listening on (\S+)", self.log())[1]
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return self._log.read_text()

    def token(self, role):
        return (self.state_dir / f"{role}.token").read_text().strip()

    def get(self, path, **query):
        return httpx.get(f"{self.url}/api/v1/{path}", params=query, timeout=PATIENCE_SECONDS).raise_for_status().json()

    def status(self, path):
        return httpx.get(f"{self.url}/{path}", timeout=PATIENCE_SECONDS).status_code

    def metric(self, name):
        text = httpx.get(f"{self.url}/metrics", timeout=PATIENCE_SECONDS).text
        return float(re.search(rf"(?m)^{re.escape(name)} (.*)", text)[1])

    def passed(self):
        """Waits for a whole fleet pass that began after now."""
        name = "topowatch_fleet_pass_timestamp_seconds"
        for _ in range(2):
            last = self.metric(name)
            eventually(lambda last=last: self.metric(name) > last)

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


def two_gpus(width=16):
    link = PcieLink(width, 32, width, 32)
    gpus = tuple(PciFunction(f"0000:0{n}:00.0", "gpu", n, id="10de:2330", link=link) for n in range(2))
    return Inventory(pci=PciTree(gpus, roots=2))


class Node:
    """Each report carries its number as a measurement, so the store shows what was taken, and in what order."""

    def __init__(self, folder, name, *collectors):
        self.id, self.spool_dir, self.numbers = node_id(b"k" * 32, name), folder / name, []
        self.acknowledged = 0
        self.config = AgentConfig(
            collector=tuple(collector.url for collector in collectors),
            token_file=str(collectors[0].state_dir / "agent.token"),
        )

    @property
    def spool(self):
        return Spool(self.spool_dir, 2**30)

    def report(self, seen=None, **fields):
        self.numbers.append(len(self.numbers) + 1)
        body = encode_inventory(seen or two_gpus())
        probes = ProbeRound((Sample("count", self.numbers[-1]),))
        defaults = {"epoch": "e" * 16, "sequence": self.numbers[-1], "time": time.time(), "interval": 300}
        return Report(WIRE_VERSION, self.id, inventory=digest(body), probes=probes, **defaults | fields), body

    def observe(self, seen=None, **fields):
        return self.spool.add(*self.report(seen, **fields))

    def deliver(self):
        delivery = Delivery(self.spool)
        delivery.attempt(self.config)
        self.acknowledged += len(delivery.committed)
        return delivery


@contextmanager
def reporting(nodes):
    """Each node reports as fast as it can meanwhile, and afterwards delivers what is left."""
    stop = threading.Event()

    def work(node):
        while not stop.is_set():
            if len(node.spool.names()) < 20:
                node.observe()
            if not node.deliver().drained:
                stop.wait(0.05)
        eventually(lambda: node.deliver().drained)

    with ThreadPoolExecutor(len(nodes)) as pool:
        working = [pool.submit(work, node) for node in nodes]
        try:
            yield
        finally:
            stop.set()
    for result in working:
        result.result()


def progress(nodes, reports=3):
    """Waits until each node has had some more of its reports acknowledged."""
    goals = {node: node.acknowledged + reports for node in nodes}
    eventually(lambda: all(node.acknowledged >= goal for node, goal in goals.items()))


def sent_numbers(nodes):
    return {node.id: node.numbers for node in nodes}


def token_files(state_dir):
    return {path.name: path.read_text().strip() for path in state_dir.glob("*.token")}


def rows(database_url, query):
    with closing(Database(database_url)) as database, database.reading() as connection:
        return connection.execute(query).all()


def stored_numbers(database_url):
    """By node, in the order in which they were committed."""
    numbers, samples = defaultdict(list), schema.samples.c
    for node, body in rows(database_url, select(samples.node, samples.body).order_by(samples.id)):
        numbers[node] += msgspec.msgpack.decode(body).values()
    return dict(numbers)
