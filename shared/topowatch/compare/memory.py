"""What is remembered of a node from one report to the next: its last known facts, and its baseline."""

from topowatch.compare.cache import sheet_cache
from topowatch.compare.relabel import aligned
from topowatch.compare.sheet import Sheet, ends


@sheet_cache
def last_known(known: Sheet, seen: Sheet) -> Sheet:
    """What was just seen, and for everything that could not be seen, what was known before."""
    if known.contents.roots is None and seen.contents.roots is not None:
        return seen
    if seen.contents.roots is None and known.contents.roots is not None:
        return known
    seen = aligned(known, seen)
    # A GPU that no PCI tree holds is seen by its vendor's tool alone, and is not lost when that tool is silent.
    tool_spoke = any(role == "gpu" for role in seen.devices.values())
    gone = {slot for slot in known.devices.keys() - seen.devices.keys() if "/" in slot or tool_spoke}
    remembered = {subject: facts for subject, facts in known.facts.items() if gone.isdisjoint(ends(subject))}
    facts = remembered | {subject: remembered.get(subject, {}) | facts for subject, facts in seen.facts.items()}
    return known.replace(facts=facts, labels=known.labels | seen.labels, virtual=seen.contents.virtual)


@sheet_cache
def with_gaps_filled(baseline: Sheet, known: Sheet) -> Sheet:
    """A baseline learns a fact the first time that it is known. It never takes in a new device, nor a new value."""
    if baseline.contents.roots is None and known.contents.roots is not None:
        return known
    added = known.devices.keys() - baseline.devices.keys() if baseline.devices or baseline.contents.roots else set()
    learnt = {
        subject: facts | baseline.facts.get(subject, {})
        for subject, facts in known.facts.items()
        if added.isdisjoint(ends(subject))
    }
    filled = baseline.replace(facts=baseline.facts | learnt, labels=known.labels | baseline.labels)
    return baseline if filled.facts == baseline.facts else filled
