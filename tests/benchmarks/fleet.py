"""A simulated fleet: 8-NIC nodes of three models in cohorts of many sizes, with unlike names and some faults."""

import gzip
import random
import time
from functools import cache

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
CYCLES_PER_PROBE = 12
VERSIONS = Versions("0.1.0", "6.8.0-57-generic", "2.4.1", "570.133.20", "96.00.74.00.01", "28.43.2026")


class Fleet:
    def __init__(self, size, token, models=MODELS):
        self.size, self._token, self._models = size, token, models
        self._cycle, self._chance, self._sent = 0, random.Random(size), set()
        # A few large cohorts and a long tail.
        self._kinds = [(n % len(models), int(SPELLINGS * self._chance.random() ** 3)) for n in range(size)]

    @property
    def configurations(self):
        return len(self._sent)

    def cycle(self, *, probe_all=False, nodes=None):
        """One interval: the requests that bring a new inventory, which must go first, and the others.

        A twelfth of the nodes bring probe results, unless all do.
        """
        self._cycle += 1
        numbers = range(nodes or self.size)
        made = [self._request(n, probe_all or (n + self._cycle) % CYCLES_PER_PROBE == 0) for n in numbers]
        return [[one for is_first, one in made if is_first == first] for first in (True, False)]

    def _request(self, number, probed):
        lot, (model, spelling) = number * 0.618034 % 1, self._kinds[number]
        fault = number % 7 % len(FAULTS) if lot < FAULTY and self._cycle > 1 else None
        inventory, body, name = _configuration(self._models[model], spelling, fault)
        probes = self._probes(inventory, self._models[model], slow=lot > 1 - SLOW) if probed else None
        report = Report(
            WIRE_VERSION,
            node_name(number),
            epoch="e" * 16,
            sequence=self._cycle,
            time=time.time(),
            interval=3600,
            inventory=name,
            boot="b" * 16,
            versions=VERSIONS,
            probes=probes,
            jobs=self._jobs(number, inventory) if lot < BUSY else (),
        )
        bodies = {} if name in self._sent else {name: msgspec.Raw(body)}
        self._sent.add(name)
        batch = gzip.compress(msgspec.json.encode(Batch(time.time(), (report,), bodies)), 1)
        headers = {"Authorization": f"Bearer {self._token}", "Content_Encoding": "gzip"}
        return bool(bodies), request("POST", "/api/v1/reports", batch, **headers)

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

    def _jobs(self, number, inventory):
        """Two jobs, which are followed by others every six hours."""
        gpus = [function.address for function in inventory.pci.functions if function.role == "gpu"]
        first, half = 2 * (number * 1000 + (number + self._cycle) // 72), len(gpus) // 2
        shares = zip((gpus[:half], gpus[half:]), inventory.processors.sockets, strict=True)
        users = (tuple(GpuUser((gpu,), cpus) for gpu in own) for own, cpus in shares)
        return tuple(Job(str(first + index), "slurm", own) for index, own in enumerate(users) if own)


def node_name(number):
    return f"n-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


@cache
def _configuration(model, spelling, fault):
    inventory = machines.build(replace(model, name=f"{model.name} rev {spelling}"))
    inventory = inventory if fault is None else FAULTS[fault](inventory)
    body = encode_inventory(inventory)
    return inventory, body, digest(body)
