"""What the tests' nodes are called, and what they report."""

import os
import tempfile
from unittest import mock

from support.machine import Machine
from topowatch.identity import node_id
from topowatch.inventory import Inventory, PcieLink, PciFunction, PciTree
from topowatch.wire import WIRE_VERSION, ProbeRound, Report, Sample, digest, encode_inventory
from topowatch_agent.host import Host
from topowatch_agent.runner import Runner
from topowatch_agent.sources import observe

SITE_KEY = b"a site key for tests, of 32 bytes or more"
_INVENTORIES = {}


def id_of(host):
    return node_id(SITE_KEY, host)


def report_of(host, seen, **fields):
    """The report, and the inventory's bytes that go with it."""
    body = encode_inventory(seen)
    defaults = {"epoch": "e" * 16, "interval": 300}
    return Report(version=WIRE_VERSION, node=id_of(host), inventory=digest(body), **defaults | fields), body


def inventory(**knobs):
    """What the agent reads on a simulated machine."""
    machine = Machine(**knobs)
    if repr(machine) not in _INVENTORIES:
        with tempfile.TemporaryDirectory() as folder:
            written = machine.write(folder)
            with mock.patch.dict(os.environ, PATH=str(written.bin)):
                _INVENTORIES[repr(machine)] = observe(Host(written.root, Runner(30, None))).inventory
    return _INVENTORIES[repr(machine)]


def two_gpus(width=16):
    link = PcieLink(width, 32, width, 32)
    gpus = tuple(PciFunction(f"0000:0{n}:00.0", "gpu", n, id="10de:2330", link=link) for n in range(2))
    return Inventory(pci=PciTree(gpus, roots=2))


def loopback(**gbps):
    samples = (Sample("ib-write", value, device=nic, port=1, nominal=388) for nic, value in gbps.items())
    return ProbeRound(tuple(samples), complete=True)
