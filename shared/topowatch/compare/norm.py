"""A cohort's norm: what two thirds of its baselines agree on, fact by fact."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from topowatch.compare.relabel import aligned
from topowatch.compare.sheet import DEVICE, UNDECIDED, Facts, Label, Sheet
from topowatch.problem import Value

QUORUM = 3


def norm_of(baselines: Mapping[Sheet, int]) -> Sheet | None:
    """From each distinct baseline and how many nodes have it."""
    voters = {sheet: count for sheet, count in baselines.items() if sheet.contents.roots is not None or sheet.devices}
    nodes = sum(voters.values())
    if nodes < QUORUM:
        return None
    ranked = sorted(voters, key=lambda sheet: (-voters[sheet], sheet.digest))
    votes: dict[tuple[str, str], Counter[Value]] = defaultdict(Counter)
    labels: dict[str, Label] = {}
    for baseline in ranked:
        sheet = aligned(ranked[0], baseline)
        labels = sheet.labels | labels
        for subject, values in sheet.facts.items():
            for name, value in values.items():
                votes[subject, name][value] += voters[baseline]
    facts: Facts = defaultdict(dict)
    for (subject, name), tally in votes.items():
        agreed = _device_agreed(tally, nodes) if name == DEVICE else _fact_agreed(tally, nodes)
        if agreed is not None:
            facts[subject][name] = agreed
    return ranked[0].replace(facts=dict(facts), labels=labels)


def _agreed(tally: Counter[Value], nodes: int) -> Value | None:
    value, count = tally.most_common(1)[0]
    return value if 3 * count >= 2 * nodes else None


def _fact_agreed(tally: Counter[Value], nodes: int) -> Value | None:
    """Baselines that do not know it abstain, as long as that leaves a quorum."""
    return _agreed(tally, tally.total() if tally.total() >= QUORUM else nodes)


def _device_agreed(tally: Counter[Value], nodes: int) -> Value | None:
    """A baseline without the device votes for an empty slot."""
    if 3 * (nodes - tally.total()) >= 2 * nodes:
        return None
    return _agreed(tally, nodes) or UNDECIDED
