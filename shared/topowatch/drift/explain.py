"""Turns a node's alarms into problems, one for each cause."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from topowatch.drift.blame import SLOW, Place, Verdict
from topowatch.drift.series import SEVERE, Alarm, Series
from topowatch.drift.state import Track, Watch
from topowatch.problem import Change, Problem, signature_of
from topowatch.text import counted
from topowatch.topology import Topology

UNPLACED = "?"
"""Starts the slot of a device that the topology did not list when it was measured."""
WHOLE_NODE = "node"

_AGAINST: dict[Alarm, str] = {
    "drop": "its baseline",
    "flapping": "its baseline",
    "cohort": "like nodes",
    "nominal": "what its link should carry",
}
_NEXT_STEP = {
    "nic": "Check the NIC's PCIe width and speed, its temperature, and recent firmware, driver or BIOS changes.",
    "gpu": "Check the GPU's PCIe and direct links, its clocks, and recent driver, firmware or BIOS changes.",
    "node": "Look for stray processes, failed memory, and recent kernel or BIOS changes.",
    "pair": "Either end may be at fault. Run `topowatch probe pairs` on three or more nodes to tell which.",
}
_AT_PLACE: dict[Place, str] = {
    "adapter": "Its loopback is slow too, so look at the NIC and its PCIe link.",
    "cable": "Its loopback is fine, so look at the cable, the optics and the switch port.",
    "adapter-or-cable": "Probe its loopback: if slow, look at the NIC and PCIe; if fine, the cable and switch port.",
}


def problems(watch: Watch, topology: Topology, verdicts: Sequence[Verdict] = ()) -> list[Problem]:
    """One problem for each slow device. `verdicts` are this node's, from `blame`."""
    names = device_names(watch, topology)
    by_slot = {slot: verdict for verdict in verdicts if (slot := _slot(verdict, topology)) in names}
    alarmed = {
        key: track
        for key, track in watch.live().items()
        if track.series.alarm
        and all(slot in names for slot in track.slots)
        and not (track.partners and any(by_slot[s].place == "partner" for s in track.slots if s in by_slot))
    }
    found = {slots: _from_alarms(slots, tracks, names, topology) for slots, tracks in _causes(alarmed)}
    for slot, verdict in by_slot.items():
        accepted = watch.accepted_blame.get(slot)
        if verdict.place != "partner" and (accepted is None or verdict.observed < SLOW * accepted):
            found[(slot,)] = _from_verdict(slot, names[slot], verdict, found.get((slot,)))
    return sorted(found.values(), key=lambda problem: problem.cause)


def accept(watch: Watch, problem: Problem) -> None:
    """Makes what this problem observed the baseline of its series, and of no others."""
    for change in problem.changes:
        track = watch.tracks.get(change.subject)
        if change.property == "blame":
            watch.accepted_blame[change.subject] = float(change.after)
        elif track and track.series.alarm:
            track.series.accept()


def device_names(watch: Watch, topology: Topology) -> dict[str, str]:
    """By slot, the present name of each device that is not gone."""
    slots = {slot for track in watch.tracks.values() for slot in track.slots}
    names = {slot: slot.removeprefix(UNPLACED) for slot in slots if slot.startswith(UNPLACED)}
    return names | {device.slot: device.name for device in (*reversed(topology.nics), *topology.gpus)}


def _slot(verdict: Verdict, topology: Topology) -> str:
    device = topology.device(verdict.device)
    return verdict.slot or (device.slot if device else "")


def _causes(alarmed: dict[str, Track]) -> Iterator[tuple[tuple[str, ...], dict[str, Track]]]:
    """Groups series under the devices that they share: first one that is slow alone, then the one in most series."""
    if whole_node := {key: track for key, track in alarmed.items() if not track.slots}:
        yield (), whole_node
    left: dict[str, dict[str, Track]] = defaultdict(dict)
    for key, track in alarmed.items():
        for slot in track.slots:
            left[slot][key] = track
    alone = {track.slots[0] for track in alarmed.values() if len(track.slots) == 1}
    suspects = sorted((slot not in alone, -len(tracks), slot) for slot, tracks in left.items())
    while suspects:
        shared, minus_count, culprit = heapq.heappop(suspects)
        group = dict(left[culprit])
        if len(group) == -minus_count:
            for key, track in group.items():
                for slot in track.slots:
                    del left[slot][key]
            yield tuple(sorted(set.intersection(*(set(track.slots) for track in group.values())))), group
        elif group:
            heapq.heappush(suspects, (shared, -len(group), culprit))


def _figure(series: Series, level: float) -> str:
    return f"{series.convert(level):.4g} {'µs' if series.unit == 'usec' else 'Gb/s'}"


def _from_alarms(slots: tuple[str, ...], group: dict[str, Track], names: dict[str, str], topology: Topology) -> Problem:
    tracks = group.values()
    worst = min(tracks, key=lambda t: (not t.series.severe, t.series.unit, t.series.observed / t.series.expected))
    series, devices = worst.series, tuple(names[slot] for slot in slots)
    alarm = series.alarm or "drop"
    change = abs(series.convert(series.observed) / series.convert(series.expected) - 1)
    part = "node" if not slots else "gpu" if any(gpu.slot in slots for gpu in topology.gpus) else "nic"
    if all(track.partners for track in tracks):
        part = "pair"
    summary = (
        f"{' with '.join(devices) or 'the node'}: {worst.probe}{' to other nodes' if worst.partners else ''} "
        f"{'is time and again' if alarm == 'flapping' else 'is'} {change:.1%} "
        f"{'over' if series.unit == 'usec' else 'under'} {_AGAINST[alarm]}"
    )
    if others := sorted({track.probe for track in tracks} - {worst.probe}):
        summary += f"; also slow: {', '.join(others)}"
    return Problem(
        kind="bandwidth-drift",
        cause="~".join(slots) or WHOLE_NODE,
        severity="critical" if series.severe else "warning",
        devices=devices,
        summary=summary + ("; either end may be at fault" if part == "pair" else ""),
        expected=_figure(series, series.expected),
        observed=_figure(series, series.observed) + ("" if worst.pinned else ", measured unpinned"),
        next_step=_NEXT_STEP[part],
        # Neither slot nor size, so that a roll-out that slows every adapter of every node is one group.
        signature=signature_of("bandwidth-drift", part, alarm, series.severe),
        slots=slots,
        changes=tuple(_change(key, track.series) for key, track in group.items()),
        since=min(track.series.since for track in tracks),
    )


def _change(key: str, series: Series) -> Change:
    return Change(key, "baseline", series.convert(series.expected), series.convert(series.observed))


def _from_verdict(slot: str, name: str, verdict: Verdict, own: Problem | None) -> Problem:
    """The verdict, joined with what the adapter's own series say."""
    severe = verdict.observed < SEVERE * verdict.expected or (own is not None and own.severity == "critical")
    return Problem(
        kind="bandwidth-drift",
        cause=slot,
        severity="critical" if severe else "warning",
        devices=(name,),
        summary=f"{name}: {1 - verdict.observed / verdict.expected:.1%} slower with "
        f"{counted(verdict.partners, 'partner')} than they are with others",
        expected=f"{verdict.expected:.4g} Gb/s",
        observed=f"{verdict.observed:.4g} Gb/s",
        next_step=_AT_PLACE[verdict.place],
        signature=signature_of("bandwidth-drift", verdict.place, severe),
        slots=(slot,),
        changes=(Change(slot, "blame", verdict.expected, verdict.observed), *(own.changes if own else ())),
        since=min(verdict.since, own.since) if own and own.since is not None else verdict.since,
    )
