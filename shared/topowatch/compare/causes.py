"""Groups changed facts by their cause, and says whom to blame: a lost GPU is not fifteen changed paths."""

from collections import Counter, defaultdict
from typing import NamedTuple

from topowatch.compare.sheet import ABSENT, DEVICE, MACHINE, Sheet, changes_numa_mode, ends, pair
from topowatch.graph import components
from topowatch.pcitree import card_of
from topowatch.problem import Change


class Cause(NamedTuple):
    topic: str
    blamed: tuple[str, ...]
    """Subjects, which the sheets' labels name."""
    changes: tuple[Change, ...]


Key = tuple[str, str]
"""A topic, and the one place that tells two causes of that topic apart."""


def causes_of(changes: list[Change], before: Sheet, after: Sheet) -> list[Cause]:
    grouped: dict[Key, list[Change]] = defaultdict(list)
    blamed: dict[Key, set[str]] = defaultdict(set)
    grouping = _Grouping(changes, before, after)
    for change in changes:
        key, culprits = grouping.place(change)
        grouped[key].append(change)
        blamed[key].update(culprits)
    return [Cause(key[0], tuple(sorted(blamed[key])), tuple(members)) for key, members in grouped.items()]


class _Grouping:
    def __init__(self, changes: list[Change], before: Sheet, after: Sheet) -> None:
        self._before = before
        self._lost = {c.subject for c in changes if c.property == DEVICE and c.after == ABSENT}
        self._lost_switches = _switches_that_lost_all(before, self._lost) if self._lost else set()
        self._gone_gpus = {s: ("lost", self._lost_with(s)) for s in self._lost if before.devices[s] == "gpu"}
        self._gone_gpus |= {c.subject: ("listed", card_of(c.subject)) for c in changes if _is_unlisting(c, before)}
        self._replaced = {card_of(c.subject) for c in changes if c.property in ("id", DEVICE) and c.after != ABSENT}
        self._numa_mode_changed = any(map(changes_numa_mode, changes))
        self._links = _LinkBlame(changes, before, after)

    def place(self, change: Change) -> tuple[Key, list[str]]:
        subject, word = change.subject, change.property.partition(" ")[0]
        if "~" in subject:
            return self._links.place(subject)
        if subject in self._lost:
            place = self._lost_with(subject)
            return ("lost", place), [subject if place == (card_of(subject) or subject) else place]
        if word in ("sockets", "numa-nodes", "numa"):
            return ("numa", MACHINE), [] if self._numa_mode_changed else [subject]
        if word == "acs":
            return ("acs", MACHINE), [subject]
        if word == "links":
            return self._link_count(change)
        if subject == MACHINE:
            return (word, MACHINE), []
        return self._on_card(change, word)

    def _on_card(self, change: Change, word: str) -> tuple[Key, list[str]]:
        is_link = word in ("width", "speed", "max-speed")
        card = change.subject if is_link else card_of(change.subject) or change.subject
        if card in self._replaced:
            added = change.property == DEVICE and change.before == ABSENT
            return ("added" if added else "replaced", card), [] if is_link else [change.subject]
        if word in ("port", "rate"):
            return ("port", change.subject), [change.subject]
        return ("pcie" if is_link else word, card), [change.subject]

    def _lost_with(self, slot: str) -> str:
        """The highest switch that lost everything beneath it, else the card."""
        switches = (bridge for bridge, _ in _bridges_above(slot) if bridge in self._lost_switches)
        return next(switches, card_of(slot) or slot)

    def _link_count(self, change: Change) -> tuple[Key, list[str]]:
        """A GPU's own count also falls when the far end of a link is at fault."""
        if key := self._links.cause_of_count(change):
            return key, []
        led_to = {gone: int(self._before.get(pair(change.subject, gone), "links") or 0) for gone in self._gone_gpus}
        if sum(led_to.values()) == int(change.before) - int(change.after):
            return self._gone_gpus[max(sorted(led_to), key=led_to.__getitem__)], []
        return ("links", f"{change.before} to {change.after}"), [change.subject]


def _bridges_above(slot: str) -> list[tuple[str, str]]:
    """Highest first, each with the step down from it."""
    steps = slot.split("/")
    return [("/".join(steps[:depth]), steps[depth]) for depth in range(2, len(steps))]


def _switches_that_lost_all(before: Sheet, lost: set[str]) -> set[str]:
    cards: dict[str, set[str]] = defaultdict(set)
    serving = set()
    for slot in before.devices:
        for bridge, step in _bridges_above(slot):
            cards[bridge].add(card_of(step))
            if slot not in lost:
                serving.add(bridge)
    return {bridge for bridge, beneath in cards.items() if len(beneath) > 1} - serving


def _is_unlisting(change: Change, before: Sheet) -> bool:
    return change.property == "listed" and not change.after and before.devices.get(change.subject) == "gpu"


class _LinkBlame:
    """A changed pair is the fault of the end that changed more, and of both where they changed alike."""

    def __init__(self, changes: list[Change], before: Sheet, after: Sheet) -> None:
        self._before = before
        pairs = {change.subject: ends(change.subject) for change in changes if "~" in change.subject}
        recounted = {change.subject for change in changes if change.property == "links"}
        involved = Counter(end for both in pairs.values() for end in both)
        peers = before.devices.keys() & after.devices.keys()
        guilt = {
            gpu: (gpu in recounted, abs(_widest(before, gpu, peers) - _widest(after, gpu, peers)), count)
            for gpu, count in involved.items()
        }
        self._blamed = {
            subject: [end for end in both if guilt[end] == max(guilt[both[0]], guilt[both[1]])]
            for subject, both in pairs.items()
        }
        together = components((blamed[0], blamed[-1]) for blamed in self._blamed.values())
        self._key = {gpu: ("links", min(group)) for group in together for gpu in group}
        self._touching = {end: self._key[self._blamed[s][0]] for s, both in pairs.items() for end in both}

    def place(self, subject: str) -> tuple[Key, list[str]]:
        return self._key[self._blamed[subject][0]], self._blamed[subject]

    def cause_of_count(self, change: Change) -> Key | None:
        """Only in a mesh does a GPU lose links through its peer's fault. Behind a switch, all lead to every peer."""
        gpu = change.subject
        in_mesh = gpu in self._touching and _widest(self._before, gpu, set(self._before.devices)) < int(change.before)
        return self._touching[gpu] if in_mesh and gpu not in self._key else self._key.get(gpu)


def _widest(sheet: Sheet, gpu: str, peers: set[str]) -> int:
    """The most links that it has to any one peer: behind an NVSwitch, all that it has."""
    subjects = (pair(gpu, peer) for peer in peers)
    counts = (int(sheet.get(s, "links") or 1) for s in subjects if sheet.get(s, "direct") == "direct-link")
    return max(counts, default=0)
