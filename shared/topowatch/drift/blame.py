"""Which end of a slow node-to-node pair is at fault."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median
from typing import Literal, NamedTuple

from msgspec import Struct

from topowatch.drift.norms import MIN_NODES
from topowatch.drift.state import DAY, Track, Watch

SLOW = 0.9
MIN_PARTNERS = 2
RUN_SECONDS = 600
"""Results that arrive this close together belong to one run."""

Place = Literal["adapter", "cable", "adapter-or-cable", "partner"]
"""`adapter`: its loopback is slow too. `cable`: that is fine. `partner`: this end is slow only with a guilty one."""


class Verdict(Struct, frozen=True):
    device: str
    slot: str | None
    """None where the adapter has only ever received."""
    place: Place
    expected: float
    observed: float
    partners: int
    since: float


class End(NamedTuple):
    node: str
    device: str


class Result(NamedTuple):
    gbps: float
    time: float


Pairs = dict[End, dict[End, Result]]


def blame(watches: Mapping[str, Watch]) -> dict[str, tuple[Verdict, ...]]:
    """By node id, the verdicts on its adapters. A node with none is left out."""
    tracks: dict[End, list[Track]] = defaultdict(list)
    for node, watch in watches.items():
        for track in watch.live().values():
            if track.device and track.series.unit == "gbps":
                tracks[End(node, track.device)].append(track)
    verdicts: dict[End, Verdict] = {}
    for pairs in _pairs_by_probe(tracks):
        for end, verdict in _judge(pairs, tracks):
            if end not in verdicts or verdicts[end].place == "partner":
                verdicts[end] = verdict
    by_node: dict[str, tuple[Verdict, ...]] = {}
    for end in sorted(verdicts):
        by_node[end.node] = (*by_node.get(end.node, ()), verdicts[end])
    return by_node


def _pairs_by_probe(tracks: Mapping[End, list[Track]]) -> list[Pairs]:
    """For each probe and its parameters, each pair's slower direction in its latest run, under both its ends."""
    probes: dict[tuple[str, str], Pairs] = defaultdict(lambda: defaultdict(dict))
    for end, own in tracks.items():
        for track in own:
            for node, sent in track.partners.items():
                pairs, partner = probes[track.probe, track.parameters], End(node, sent.device or end.device)
                result = Result(sent.level, sent.time)
                other = pairs[end].get(partner, result)
                same_run = abs(result.time - other.time) <= RUN_SECONDS
                chosen = min(result, other) if same_run else max(result, other, key=lambda r: r.time)
                pairs[end][partner] = pairs[partner][end] = chosen
    return [probes[probe] for probe in sorted(probes)]


def _judge(pairs: Pairs, tracks: Mapping[End, list[Track]]) -> Iterator[tuple[End, Verdict]]:
    able = _abilities(pairs, tracks)
    slow = {
        end: {partner: r for partner, r in results.items() if r.gbps < SLOW * min(able[end], able[partner])}
        for end, results in pairs.items()
    }
    last_fine = {
        end: max(times)
        for end, results in pairs.items()
        if (times := [r.time for partner, r in results.items() if partner not in slow[end]])
    }
    guilty = set()
    for end, results in slow.items():
        # An end that was fine with someone in the same run has a slow path, not a slow port.
        after = last_fine[end] + RUN_SECONDS if end in last_fine else -1.0
        evidence = {p: r for p, r in results.items() if p in last_fine and after < r.time < last_fine[p] + DAY}
        if len({partner.node for partner in evidence}) >= MIN_PARTNERS:
            guilty.add(end)
            own = tracks.get(end, [])
            yield (
                end,
                _verdict(
                    end, own, _place(own, max(r.time for r in evidence.values())), able[end], list(evidence.values())
                ),
            )
    for end, results in slow.items():
        if results and end not in guilty and guilty.issuperset(results):
            yield end, _verdict(end, tracks.get(end, []), "partner", able[end], list(results.values()))


def _abilities(pairs: Pairs, tracks: Mapping[End, list[Track]]) -> dict[End, float]:
    """What each end should reach: the usual best result of ends whose links should carry the same.

    One bad end spoils half the pairs of four nodes, but nobody else's best.
    """
    nominals = {end: min((t.nominal for t in tracks.get(end, ()) if t.nominal), default=math.inf) for end in pairs}
    bests: dict[float, list[float]] = defaultdict(list)
    for end, results in pairs.items():
        bests[nominals[end]].append(max(result.gbps for result in results.values()))
    overall = median(best for like in bests.values() for best in like)
    usual = {rate: median(like) if len(like) >= MIN_NODES else min(overall, rate) for rate, like in bests.items()}
    return {end: usual[rate] for end, rate in nominals.items()}


def _place(own: list[Track], time: float) -> Place:
    loopback = [t.series for t in own if not t.partners and len(t.slots) == 1 and t.time > time - DAY]
    if not loopback:
        return "adapter-or-cable"
    slow = any(s.low and (s.alarm or s.severe_run or s.behind_run or s.ratio < SLOW) for s in loopback)
    return "adapter" if slow else "cable"


def _verdict(end: End, own: list[Track], place: Place, expected: float, results: list[Result]) -> Verdict:
    slot = own[0].slots[0] if own else None
    observed = median(result.gbps for result in results)
    return Verdict(end.device, slot, place, expected, observed, len(results), min(result.time for result in results))
