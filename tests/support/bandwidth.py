"""Simulated nodes that feed the bandwidth detector as the collector does."""

import msgspec

from topowatch.drift.watch import Norms, Watch, cohort_norms, problems, record
from topowatch.topology import Gpu, Nic, Topology
from topowatch.wire import Sample

HOUR = 3600


def topology(nics=("mlx5_0", "mlx5_1"), *, software=False):
    """A NIC named None is gone."""
    gpus = tuple(Gpu(name=f"GPU{n}", slot=f"1/0{n}.0", pci=f"0000:1{n}:00.0") for n in range(4))
    adapters = tuple(Nic(name=name, slot=f"0/0{n}.0", software=software) for n, name in enumerate(nics) if name)
    return Topology(1, (), gpus, adapters, (), (), ())


def write(value, device="mlx5_0", **fields):
    return Sample(**{"probe": "write", "value": value, "device": device, "port": 1, **fields})


class Watched:
    def __init__(self, **options):
        self.watch, self.topology, self.norms, self.time = Watch(), topology(**options), Norms(), 0.0

    def report(self, *samples, after=HOUR):
        self.time += after
        taken = record(self.watch, samples, self.topology, self.norms, self.time)
        self.watch = msgspec.msgpack.decode(msgspec.msgpack.encode(self.watch), type=Watch)
        return taken

    def measure(self, values, **fields):
        for value in values:
            self.report(write(value, **fields))
        return self.problems()

    def problems(self, verdicts=()):
        return problems(self.watch, self.topology, verdicts)


def run_cohort(nodes, values, cycles, **fields):
    """Each node measures its own value in each cycle, and then all learn the cohort's norms."""
    for _ in range(cycles):
        for node, value in zip(nodes, values, strict=True):
            node.report(write(value, **fields))
        stored = msgspec.msgpack.encode(cohort_norms(node.watch for node in nodes))
        for node in nodes:
            node.norms = msgspec.msgpack.decode(stored, type=Norms)
