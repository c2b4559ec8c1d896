"""A simulated fleet: 8-NIC nodes of three models in cohorts of many sizes, with unlike names and some faults."""

import gzip
import random
import time
from functools import cache, lru_cache

import msgspec
from msgspec.structs import replace

from benchmarks.load import request
from topowatch.wire import (
    WIRE_VERSION,
    Batch,
    GpuUser,
    Job,
    ProbeRound,
    Report,
    Sample,
    Versions,
    digest,
    encode_inventory,
)
from topowatch_cli.demo import machines

MODELS = (machines.H100, machines.MI300X, replace(machines.A100_PCIE, nics=8))
SPELLINGS = 100
"""Of each model's firmware-given name. Each makes an inventory of its own, and a cohort."""
FAULTS = (
    lambda inventory: machines.narrow_link(inventory, "GPU6"),
    lambda inventory: machines.port_down(inventory, "mlx5_2"),
    lambda inventory: machines.lose_device(inventory, "GPU1"),
)
FAULTY, SLOW, BUSY = 0.02, 0.01, 0.7
CYCLES_PER_PROBE, CYCLES_PER_JOB = 12, 72
UNHURRIED = 3600
"""An interval in which no node goes stale while another part of a run is timed."""
VERSIONS = Versions("0.1.0", "6.8.0-57-generic", "2.4.1", "570.133.20", "96.00.74.00.01", "28.43.2026")


class Fleet:
    def __init__(self, size, token):
        self.size, self._token = size, token
        self._cycle, self._chance, self._sent = 0, random.Random(size), set()
        # A few large cohorts and a long tail.
        self._kinds = [(n % len(MODELS), int(SPELLINGS * self._chance.random() ** 3)) for n in range(size)]

    @property
    def configurations(self):
        return len(self._sent)

    def cycle(self, *, probe_all=False, nodes=None):
        """One interval: the requests that bring a new inventory, which must go first, and the others.

        A twelfth of the nodes bring probe results, unless all do.
        """
        self._cycle += 1
        made = [self._request(number, probe_all) for number in range(nodes or self.size)]
        return [[one for is_first, one in made if is_first == first] for first in (True, False)]

    def backlog(self, number, count, interval):
        """The next reports of one node, made over the time that has just passed."""
        cycles, now = range(self._cycle + 1, self._cycle + 1 + count), time.time()
        return [
            self._report(number, cycle, False, now - (cycles[-1] - cycle) * interval, interval)[0] for cycle in cycles
        ]

    def _request(self, number, probe_all):
        report, body = self._report(number, self._cycle, probe_all, time.time(), UNHURRIED)
        bodies = {} if report.inventory in self._sent else {report.inventory: msgspec.Raw(body)}
        self._sent.add(report.inventory)
        batch = gzip.compress(msgspec.json.encode(Batch(time.time(), (report,), bodies)), 1)
        headers = {"Authorization": f"Bearer {self._token}", "Content_Encoding": "gzip"}
        return bool(bodies), request("POST", "/api/v1/reports", batch, **headers)

    def _report(self, number, cycle, probe_all, when, interval):
        lot, (model, spelling) = number * 0.618034 % 1, self._kinds[number]
        fault = number % 7 % len(FAULTS) if lot < FAULTY and cycle > 1 else None
        inventory, body, name = _configuration(MODELS[model], spelling, fault)
        probed = probe_all or (number + cycle) % CYCLES_PER_PROBE == 0
        report = Report(
            WIRE_VERSION,
            node_name(number),
            epoch="e" * 16,
            sequence=cycle,
            time=when,
            interval=interval,
            inventory=name,
            boot="b" * 16,
            versions=VERSIONS,
            probes=self._probes(inventory, MODELS[model], slow=lot > 1 - SLOW) if probed else None,
            jobs=_jobs(number * 1000 + (number + cycle) // CYCLES_PER_JOB, MODELS[model], fault) if lot < BUSY else (),
        )
        return report, body

    def _probes(self, inventory, model, *, slow):
        nominal = 0.97 * model.nic_gbps
        samples = (
            Sample(
                "ib-write",
                round(nominal * self._chance.gauss(0.99, 0.003) * (0.5 if slow and not index else 1), 2),
                device=adapter.name,
                port=1,
                parameters="size=1048576 qps=2 mtu=4096",
                nominal=nominal,
            )
            for index, adapter in enumerate(inventory.adapters)
            if adapter.ports[0].state == "active"
        )
        return ProbeRound(tuple(samples), complete=True)


@lru_cache(1024)
def _jobs(serial, model, fault):
    """Two jobs, each with a process for each GPU of one socket."""
    inventory = _configuration(model, 0, fault)[0]
    gpus = [function.address for function in inventory.pci.functions if function.role == "gpu"]
    shares = zip((gpus[: len(gpus) // 2], gpus[len(gpus) // 2 :]), inventory.processors.sockets, strict=True)
    users = (tuple(GpuUser((gpu,), cpus) for gpu in own) for own, cpus in shares)
    return tuple(Job(str(2 * serial + index), "slurm", own) for index, own in enumerate(users))


def node_name(number):
    return f"n-{(number + 1) * 0x9E3779B97F4A7C15 % 2**64:016x}"


@cache
def _configuration(model, spelling, fault):
    inventory = machines.build(replace(model, name=f"{model.name} rev {spelling}"))
    inventory = inventory if fault is None else FAULTS[fault](inventory)
    body = encode_inventory(inventory)
    return inventory, body, digest(body)
