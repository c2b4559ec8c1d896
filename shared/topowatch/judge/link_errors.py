"""Faults that no inventory shows: error counters that rise, and a GPU's link that is slow under load."""

from collections.abc import Iterator

from msgspec import Struct, structs

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.problem import Problem, severity_of_drop
from topowatch.topology import Device, Nic, Topology
from topowatch.wire import LoadedLink, Rise

QUIET_SECONDS = 86400
MIN_CORRECTABLE = 100
"""In one cycle. Healthy links correct a few errors now and then."""
SLOW_CYCLES = 2
_ERRORS = {
    "link-down": "the port went down and came back",
    "pcie-correctable": "correctable PCIe errors",
    "pcie-nonfatal": "uncorrectable PCIe errors",
    "pcie-fatal": "fatal PCIe errors",
}


class Episode(Struct):
    since: float
    latest: float
    counts: dict[str, int] = {}


class SlowLink(Struct):
    since: float
    speed: float
    due: float
    cycles: int = 0


class LinkErrors(Struct, omit_defaults=True):
    """By slot."""

    ports: dict[str, Episode] = {}
    pcie: dict[str, Episode] = {}
    slow: dict[str, SlowLink] = {}

    def __bool__(self) -> bool:
        return bool(self.ports or self.pcie or self.slow)

    def note_rise(self, rise: Rise, scene: Scene, earlier: Topology, time: float) -> None:
        least = MIN_CORRECTABLE if rise.counter == "pcie-correctable" else 1
        if rise.by < least or rise.pci not in scene.tree.functions:
            return
        if rise.counter != "link-down":
            episodes, address = self.pcie, scene.tree.link_owners(scene.tree.lower_end(rise.pci))[0]
        elif _was_up(scene.topology, rise.pci) and _was_up(earlier, rise.pci):
            episodes, address = self.ports, rise.pci
        else:
            return
        episode = episodes.setdefault(scene.tree.slot(address), Episode(time, time))
        episode.latest = time
        episode.counts[rise.counter] = episode.counts.get(rise.counter, 0) + rise.by

    def note_load(self, loaded: LoadedLink, scene: Scene, time: float) -> None:
        chain = scene.tree.chain(loaded.pci)
        own = (f.link for f in chain if f.link and loaded.pci in scene.tree.link_owners(f.address))
        due = min((link.max_speed for link in own if link.max_speed), default=None)
        if not due or not loaded.speed:
            return
        slot = scene.tree.slot(loaded.pci)
        if loaded.speed >= due:
            self.slow.pop(slot, None)
        else:
            slow = self.slow.setdefault(slot, SlowLink(time, loaded.speed, due))
            slow.speed, slow.due, slow.cycles = loaded.speed, due, slow.cycles + 1

    def forget_quiet(self, time: float) -> None:
        self.ports, self.pcie = (
            {slot: episode for slot, episode in episodes.items() if time - episode.latest < QUIET_SECONDS}
            for episodes in (self.ports, self.pcie)
        )

    def problems(self, scene: Scene) -> Iterator[Problem]:
        devices = {scene.tree.slot(address): scene.device(address) for address in scene.tree.functions}
        for cause, episodes, step in ("flap", self.ports, advice.PORT), ("errors", self.pcie, advice.PCIE_LINK):
            yield from (_rising(cause, devices[slot], e, step) for slot, e in episodes.items() if slot in devices)
        for slot, slow in self.slow.items():
            if slot in devices and slow.cycles >= SLOW_CYCLES:
                yield _slow_under_load(devices[slot], slow)


def _was_up(topology: Topology, address: str) -> bool:
    """A port that was seen down is drift already; its counter would only keep a second finding open after repair."""
    nic = topology.device(address)
    return isinstance(nic, Nic) and any(port.state == "active" for port in nic.ports)


def _rising(cause: str, device: Device, episode: Episode, step: str) -> Problem:
    kinds = sorted(episode.counts)
    what = "; ".join(f"{_ERRORS[counter]} ({episode.counts[counter]:,} so far)" for counter in kinds)
    problem = fault(
        cause,
        "critical" if "pcie-fatal" in kinds else "warning",
        [device],
        what,
        expected="steady error counters",
        observed=f"rising {' and '.join(kinds)}",
        step=f"{step} This ends after a day without errors.",
    )
    return structs.replace(problem, since=episode.since)


def _slow_under_load(gpu: Device, slow: SlowLink) -> Problem:
    expected, observed = f"{slow.due:g} GT/s", f"{slow.speed:g} GT/s"
    what = f"PCIe link stays at {observed} of {expected} while the GPU works"
    severity = severity_of_drop(slow.speed / slow.due)
    problem = fault("slow", severity, [gpu], what, expected=expected, observed=observed, step=advice.PCIE_LINK)
    return structs.replace(problem, since=slow.since)
