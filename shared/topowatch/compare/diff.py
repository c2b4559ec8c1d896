"""The facts that two sheets both know and that differ."""

from topowatch.compare.sheet import ABSENT, DEVICE, UNDECIDED, Sheet, ends
from topowatch.problem import Change, Value


def changes_between(before: Sheet, after: Sheet) -> list[Change]:
    unshared = before.devices.keys() ^ after.devices.keys()
    changes = [
        Change(slot, DEVICE, was, after.devices.get(slot, ABSENT))
        for slot in sorted(unshared)
        if (was := before.devices.get(slot, ABSENT)) != UNDECIDED
    ]
    for subject in sorted(before.facts.keys() & after.facts.keys()):
        old, new = before.facts[subject], after.facts[subject]
        if old != new and unshared.isdisjoint(ends(subject)):
            differing = [name for name in sorted(old.keys() & new.keys()) if old[name] != new[name]]
            if "links" in differing and _follows_its_ends(subject, before, after):
                differing.remove("links")
            changes += [Change(subject, name, old[name], new[name]) for name in differing if _counts(name, old, new)]
    return changes


def _follows_its_ends(subject: str, before: Sheet, after: Sheet) -> bool:
    """Behind a switch or on a bridge a pair has the links of its weaker end, and the ends' own counts tell which."""
    counted = [end for end in ends(subject) if None not in (before.get(end, "links"), after.get(end, "links"))]
    return len(counted) == 2 and after.get(subject, "links") == min(int(after.facts[end]["links"]) for end in counted)


def _counts(name: str, old: dict[str, Value], new: dict[str, Value]) -> bool:
    """A figure that was last seen while its link was up says nothing once the link is down."""
    word, _, port = name.partition(" ")
    if word == "rate":
        return all(side.get(f"port {port}") for side in (old, new))
    if name in ("links", "class") and "direct" in old:
        return all(side.get("direct") == ("direct-link" if name == "links" else "none") for side in (old, new))
    return old[name] != UNDECIDED
