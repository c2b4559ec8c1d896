"""One simulated node: what its agent would report at each hour. The same node and hour give the same report."""

import random
from collections.abc import Iterator
from functools import cache
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from topowatch.classify import classify
from topowatch.identity import keyed_hash, node_id
from topowatch.inventory import Inventory
from topowatch.pcitree import Tree
from topowatch.sanitize import Gate, Identifiers
from topowatch.topology import Gpu
from topowatch.version import __version__
from topowatch.wire import WIRE_VERSION, ProbeRound, Report, Sample, Versions, digest, encode_inventory
from topowatch_agent.probes.rails import list_rails
from topowatch_cli.demo.jobs import FREE_HOUR, jobs_at
from topowatch_cli.demo.machines import Model, build
from topowatch_cli.demo.stories import DRIVER_UPDATE_HOUR, FIRST_HOUR, PAIRED, ROW, STORIES, Story

SITE_KEY = b"the site key of the simulated fleet, which is no secret"
PARAMETERS = "size=1048576 qps=2 mtu=4096"
_DRIVERS = {"10de": ("570.124.06", "570.133.20"), "1002": ("6.10.5", "6.12.12")}
_USUAL = Story(FIRST_HOUR)


def host_name(number: int) -> str:
    return f"gpu{number:03}"


class Hardware(NamedTuple):
    inventory: Inventory
    gpus: tuple[Gpu, ...]
    nominals: dict[str, float]
    """What each adapter with an active port should carry."""


class Node:
    def __init__(self, number: int) -> None:
        self.number, self.model = number, ROW[(number - 1) % len(ROW)]
        self.id = node_id(SITE_KEY, host_name(number))
        self.story = STORIES.get(number)
        self.inventories: dict[str, bytes] = {}
        self._digests: dict[bool, str] = {}
        self._gate = Gate(Identifiers(hosts=(host_name(number),)))
        self._sequence = count()
        self._probed_hour: int | None = None
        self._update_hour = DRIVER_UPDATE_HOUR + number % 12
        chance = random.Random(f"adapters {number}")
        self._levels = {nic: chance.gauss(0.98, 0.003) for nic in _hardware(self.model).nominals}

    def report(self, hour: int, time: float, interval: float) -> Report:
        """Through the sanitizer. An hour's first report holds its probes."""
        story = _story(self.number, hour)
        hardware = _hardware(self.model, self.number if story.damage else None)
        if (damaged := bool(story.damage)) not in self._digests:
            body = encode_inventory(self._gate.clean(hardware.inventory))
            self._digests[damaged] = digest(body)
            self.inventories[digest(body)] = body
        assert hardware.inventory.processors
        jobs = jobs_at(self.number, hour, hardware.gpus, hardware.inventory.processors.sockets)
        probes = None
        if hour != self._probed_hour:
            self._probed_hour = hour
            probes = ProbeRound(skipped="scheduler-job") if jobs else self._probe(hour, hardware, story)
        updated = hour >= self._update_hour
        boot = keyed_hash(SITE_KEY, "boot", f"{self.number} {updated} {story.reboot}")
        report = Report(
            version=WIRE_VERSION,
            node=self.id,
            epoch=boot,
            sequence=next(self._sequence),
            time=time,
            interval=interval,
            inventory=self._digests[damaged],
            boot=boot,
            cohort=f"simulated {self.model.name}",
            versions=Versions(
                agent=__version__,
                kernel="6.8.0-57-generic",
                bios=story.bios or "2.4.1",
                gpu_driver=_DRIVERS[self.model.gpu.pci_id[:4]][updated] if self.model.gpu else None,
                nic_firmware="28.43.2026",
            ),
            failures=story.failures,
            probes=probes,
            jobs=jobs,
        )
        return self._gate.clean(report)

    def _probe(self, hour: int, hardware: Hardware, story: Story) -> ProbeRound:
        chance = random.Random(f"probes {self.number} {hour}")

        def measure(nic: str, share: float) -> Sample:
            nominal = hardware.nominals[nic]
            harmless_dip = chance.uniform(0.92, 0.98) if chance.random() < 0.005 else 1
            gbps = nominal * self._levels[nic] * share * chance.gauss(1, 0.003) * harmless_dip
            return Sample("ib-write", round(gbps, 2), device=nic, port=1, parameters=PARAMETERS, nominal=nominal)

        samples = [measure(nic, story.slow_nic.get(nic, 1)) for nic in hardware.nominals]
        for partner in self._partners(hour):
            peer, cables = node_id(SITE_KEY, host_name(partner)), story.bad_cable | _story(partner, hour).bad_cable
            samples += [
                replace(measure(nic, cables.get(nic, 1)), peer=peer, peer_device=nic) for nic in hardware.nominals
            ]
        return ProbeRound(tuple(samples), complete=True)

    def _partners(self, hour: int) -> Iterator[int]:
        if self.number in PAIRED and hour % 24 == FREE_HOUR:
            for distance in (1, -1, len(PAIRED) // 2):
                yield PAIRED[(PAIRED.index(self.number) + distance) % len(PAIRED)]


def _story(number: int, hour: int) -> Story:
    story = STORIES.get(number, _USUAL)
    return story if story.since <= hour < story.until else _USUAL


@cache
def _hardware(model: Model, damaged_as: int | None = None) -> Hardware:
    inventory = build(model)
    if damaged_as and (damage := STORIES[damaged_as].damage):
        inventory = damage(inventory)
    topology, tree = classify(inventory, judge=False), Tree(inventory.pci)
    nominals = {rail.nic.name: rail.nominal(tree.chain(rail.nic.pci)) for rail in list_rails(topology)}
    return Hardware(inventory, topology.gpus, {nic: gbps for nic, gbps in nominals.items() if gbps})
