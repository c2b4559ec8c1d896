"""Puts a cause into words, and weighs it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from topowatch import advice
from topowatch.compare.cache import sheet_cache
from topowatch.compare.causes import Cause
from topowatch.compare.sheet import ABSENT, DEVICE, Label, Sheet, ends
from topowatch.inventory import GPU_VENDORS
from topowatch.problem import Change, Problem, Severity, Value, severity_of_drop, signature_of
from topowatch.topology import CLASSES

Effect = Literal["critical", "warning", "harmless"]
"""What a change does to jobs. A harmless one is a warning too, unless it is a repair."""

ROLES = {"gpu": "GPU", "nic": "NIC", "nvswitch": "NVSwitch", "switch": "PCIe switch", ABSENT: "no device"}
FIRMWARE = "Compare the firmware settings with a like node's. Accept the change if it is meant."
NEXT_STEPS = {
    "added": "Accept the change if the device is meant to be there.",
    "replaced": "Accept the change if the other part is meant.",
    "pcie": advice.PCIE_LINK,
    "port": advice.PORT,
    "numa": FIRMWARE,
    "mesh": FIRMWARE,
    "acs": advice.ACS,
    "iommu": advice.IOMMU,
    "peer-memory": advice.PEER_MEMORY,
}
VENDORS_STEPS = {"lost": advice.lost_device, "listed": advice.driver, "links": advice.direct_link}


def _less_is(harm: Effect | None) -> Callable[[Value, Value], Effect]:
    """With no harm given, it depends on how much is left."""
    return lambda was, now: "harmless" if float(now) > float(was) else harm or severity_of_drop(float(now) / float(was))


def _later_is(harm: Effect, *best_first: Value) -> Callable[[Value, Value], Effect]:
    return lambda was, now: "harmless" if best_first.index(now) < best_first.index(was) else harm


def _device_effect(was: Value, now: Value) -> Effect:
    return "critical" if now == ABSENT else "harmless"


def _either(no: str, yes: str) -> Callable[[Value], str]:
    return lambda value: yes if value else no


class Meaning(NamedTuple):
    say: Callable[[Value], str]
    effect: Callable[[Value, Value], Effect] = lambda was, now: "harmless"
    """By default neither value is the better one."""


MEANINGS = {
    DEVICE: Meaning(lambda role: ROLES.get(str(role), str(role)), _device_effect),
    "id": Meaning("PCI id {}".format),
    "listed": Meaning(_either("unseen by its driver", "seen"), _less_is("critical")),
    "direct": Meaning(
        lambda kind: {"none": "not linked", "link-hop": "only indirectly linked"}.get(str(kind), "directly linked"),
        _later_is("critical", "direct-link", "link-hop", "none"),
    ),
    "links": Meaning(lambda count: f"{count} direct link{'' if count == 1 else 's'}", _less_is("critical")),
    "p2p": Meaning(_either("P2P refused", "P2P allowed"), _less_is("critical")),
    "class": Meaning(str, _later_is("warning", *CLASSES)),
    "width": Meaning("PCIe x{}".format, _less_is(None)),
    "speed": Meaning("PCIe at {:g} GT/s".format, _less_is(None)),
    "max-speed": Meaning("PCIe limited to {:g} GT/s".format, _less_is(None)),
    "port": Meaning(_either("down", "active"), _less_is("critical")),
    "rate": Meaning("at {:g} Gb/s".format, _less_is(None)),
    "sockets": Meaning("{} sockets".format, _less_is("critical")),
    "numa-nodes": Meaning("{} NUMA nodes".format),
    "numa": Meaning("NUMA node {}".format),
    "acs": Meaning(_either("ACS redirection off", "ACS redirection on"), _later_is("warning", False, True)),
    "iommu": Meaning("IOMMU {}".format, lambda was, now: "warning" if now == "translated" else "harmless"),
    "peer-memory": Meaning(_either("GPUDirect unavailable", "GPUDirect available"), _less_is("warning")),
    "mesh": Meaning("CPU mesh layout {}".format),
}
"""By the first word of a property, most telling first."""


def effect_of(change: Change) -> Effect:
    return MEANINGS[_word(change)].effect(change.before, change.after)


def worsens_nothing(problem: Problem) -> bool:
    return all(effect_of(change) == "harmless" for change in problem.changes)


@sheet_cache
def problem_of(
    kind: Literal["topology-drift", "topology-outlier"], cause: Cause, before: Sheet, after: Sheet
) -> Problem:
    labels = before.labels | after.labels
    blamed = [labels[subject] for subject in cause.blamed]
    names = (name for label in blamed for name in (_last_address(label) if cause.topic == "lost" else label.names))
    devices = tuple(sorted(set(names), key=lambda name: (len(name), name)))
    telling = _most_telling(cause)
    expected, observed = (_said(telling, side) for side in ("before", "after"))
    drifted = kind == "topology-drift"
    if cause.topic == "lost":
        summary = _loss(blamed, [labels[change.subject] for change in telling], drifted)
    else:
        who = f"{'PCIe switch ' if blamed[0].role == 'switch' else ''}{', '.join(devices)}: " if blamed else ""
        peers = _peers(cause, telling, labels, after)
        summary = f"{who}{observed}{peers}, {'was' if drifted else 'but in its cohort'} {_contrast(expected, observed)}"
    severity: Severity = "critical" if any(effect_of(change) == "critical" for change in cause.changes) else "warning"
    only_p2p = _word(telling[0]) == "p2p"
    return Problem(
        kind=kind,
        cause=" ".join((cause.topic, *cause.blamed)),
        severity=severity,
        devices=devices,
        summary=summary,
        expected=expected,
        observed=observed,
        next_step=advice.P2P if only_p2p else _next_step(cause, before),
        # A firmware setting is the same change whichever devices it moves.
        signature=signature_of(sorted(map(repr, cause.changes if cause.blamed else telling))),
        slots=cause.blamed,
        changes=cause.changes,
    )


def _next_step(cause: Cause, sheet: Sheet) -> str:
    if cause.topic not in VENDORS_STEPS:
        return NEXT_STEPS[cause.topic]
    ids = (str(sheet.get(slot, "id")) for slot in cause.blamed if sheet.get(slot, DEVICE) == "gpu")
    return VENDORS_STEPS[cause.topic](GPU_VENDORS.get(next(ids, "")[:4]))


def _word(change: Change) -> str:
    return change.property.partition(" ")[0]


def _last_address(label: Label) -> tuple[str, ...]:
    return (label.pci,) if label.pci else label.names


def _most_telling(cause: Cause) -> list[Change]:
    if cause.topic in ("pcie", "port"):
        trained = [change for change in cause.changes if change.property != "max-speed"]
        return trained or list(cause.changes)
    word = min(map(_word, cause.changes), key=list(MEANINGS).index)
    changes = [change for change in cause.changes if _word(change) == word]
    return [change for change in changes if "~" in change.subject] or changes


def _said(changes: list[Change], side: str) -> str:
    phrases = []
    for change in changes:
        word, _, port = change.property.partition(" ")
        phrases.append(f"{f'port {port} ' if port else ''}{MEANINGS[word].say(getattr(change, side))}")
    return " and ".join(dict.fromkeys(phrases))


def _contrast(expected: str, observed: str) -> str:
    """What was expected, without the words that the reader has just read: `PCIe x8, was x16`."""
    words, said = expected.split(), observed.split()
    while len(words) > 1 and words[:1] == said[:1]:
        words, said = words[1:], said[1:]
    return words[0] if words[0].isdigit() and words[1:] == said[1:] else " ".join(words)


def _loss(blamed: list[Label], lost: list[Label], drifted: bool) -> str:
    verb = "is gone" if drifted else "is missing, though its cohort has it"
    summary = f"the {ROLES[blamed[0].role]} at {', '.join(_last_address(blamed[0]))} {verb}"
    if blamed[0].role == "switch":
        # Their names have passed to other devices by now.
        return f"{summary} (with {', '.join(f'the {ROLES[label.role]} at {label.pci}' for label in lost)})"
    names = [name for label in lost for name in label.names if name != label.pci]
    return f"{summary} (known as {', '.join(names)})" if names else summary


def _peers(cause: Cause, changes: list[Change], labels: dict[str, Label], sheet: Sheet) -> str:
    """Whom the changed links lead to, unless that is most of the others."""
    peers = {end for change in changes if "~" in change.subject for end in ends(change.subject)} - set(cause.blamed)
    gpus = sum(role == "gpu" for role in sheet.devices.values())
    if not 0 < 2 * len(peers) <= gpus - len(cause.blamed):
        return ""
    return f" to {', '.join(sorted(labels[peer].names[0] for peer in peers))}"
