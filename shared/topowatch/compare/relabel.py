"""Comparing up to relabelling, where slots cannot be trusted.

A hypervisor may shuffle the tree at each boot, and a root complex that vanishes renumbers those after it.
"""

from collections import Counter

from topowatch.compare.cache import sheet_cache
from topowatch.compare.diff import changes_between
from topowatch.compare.sheet import Sheet, changes_numa_mode, ends, pair
from topowatch.pcitree import card_of
from topowatch.problem import Value

SEARCH_BUDGET = 200_000
"""Comparisons of pairs, after which the best matching so far stands. Symmetric machines have factorially many."""
# Ties go to the device with the same address, then the same slot. Together they must weigh less than one fact.
_FACT, _ADDRESS, _SLOT = 1000, 2, 1


@sheet_cache
def aligned(reference: Sheet, sheet: Sheet) -> Sheet:
    """The sheet in the reference's slots."""
    slots_hold = sheet.contents.roots and sheet.contents.roots == reference.contents.roots
    if slots_hold and not sheet.contents.virtual:
        return sheet
    changes = changes_between(reference, sheet)
    if not changes:
        return sheet
    # NUMA numbers from another mode would draw devices to the wrong places.
    reference = reference.applied(list(filter(changes_numa_mode, changes)), {})
    as_it_is = len(changes_between(reference, sheet))
    relabelled = _renamed(sheet, _match_gpus(reference, sheet) | _match_others(reference, sheet), reference)
    return relabelled if len(changes_between(reference, relabelled)) <= as_it_is else sheet


def _differences(a: dict[str, Value], b: dict[str, Value]) -> int:
    return sum(b.get(name, value) != value for name, value in a.items())


def _costs(reference: Sheet, sheet: Sheet, slots: list[str], places: list[str]) -> dict[tuple[str, str], int]:
    """How unlike each device is to each place, taken alone."""
    ours, theirs = ({slot: _traits(one, slot) for slot in some} for one, some in ((sheet, slots), (reference, places)))
    return {
        (slot, place): _FACT * _differences(ours[slot], theirs[place])
        + _ADDRESS * (sheet.labels[slot].pci != reference.labels[place].pci)
        + _SLOT * (slot != place)
        for slot in slots
        for place in places
    }


def _traits(sheet: Sheet, slot: str) -> dict[str, Value]:
    return sheet.facts.get(card_of(slot), {}) | sheet.facts[slot] if "/" in slot else sheet.facts[slot]


def _having(sheet: Sheet, role: str) -> list[str]:
    return sorted(slot for slot in sheet.devices if sheet.labels[slot].role == role)


def _match_others(reference: Sheet, sheet: Sheet) -> dict[str, str]:
    matched: dict[str, str] = {}
    taken = set()
    for role in ("nic", "nvswitch"):
        costs = _costs(reference, sheet, _having(sheet, role), _having(reference, role))
        for slot, place in sorted(costs, key=costs.__getitem__):
            if slot not in matched and place not in taken:
                matched[slot] = place
                taken.add(place)
    return matched


def _match_gpus(reference: Sheet, sheet: Sheet) -> dict[str, str]:
    """Branch and bound, cheapest first, so the first answer is the greedy one."""
    slots, places = _having(sheet, "gpu"), _having(reference, "gpu")
    if len(slots) > len(places):
        return {slot: place for place, slot in _match_gpus(sheet, reference).items()}
    alone = _costs(reference, sheet, slots, places)
    if len(slots) == len(places):
        _add_row_costs(alone, _rows(sheet, slots), _rows(reference, places))
    least = {slot: min(alone[slot, place] for place in places) for slot in slots}
    slots.sort(key=least.__getitem__)
    # Without what the rest must cost anyway, one odd GPU would have every order of the like ones tried.
    rest = [sum(least[slot] for slot in slots[index + 1 :]) for index in range(len(slots))]
    best: dict[str, str] = {}
    best_cost, spent = float("inf"), 0

    def extend(matched: dict[str, str], cost: int) -> None:
        nonlocal best, best_cost, spent
        if len(matched) == len(slots):
            best, best_cost = matched, cost
            return
        slot, free = slots[len(matched)], set(places) - set(matched.values())
        spent += len(free) * (len(matched) + 1)
        options = sorted((alone[slot, p] + _FACT * _clashes(reference, sheet, matched, slot, p), p) for p in free)
        for extra, place in options:
            if best and (spent > SEARCH_BUDGET or (cost + extra + rest[len(matched)]) // _FACT >= best_cost // _FACT):
                return
            extend(matched | {slot: place}, cost + extra)

    extend({}, 0)
    return best


def _rows(sheet: Sheet, slots: list[str]) -> dict[str, Counter[tuple[Value | None, ...]]]:
    """Each GPU's direct links, whoever they lead to."""
    return {
        slot: Counter((sheet.get(pair(slot, peer), "direct"), sheet.get(pair(slot, peer), "links")) for peer in slots)
        for slot in slots
    }


def _add_row_costs(
    costs: dict[tuple[str, str], int],
    ours: dict[str, Counter[tuple[Value | None, ...]]],
    theirs: dict[str, Counter[tuple[Value | None, ...]]],
) -> None:
    for slot, place in costs:
        costs[slot, place] += _FACT * (ours[slot] != theirs[place])


def _clashes(reference: Sheet, sheet: Sheet, matched: dict[str, str], slot: str, place: str) -> int:
    return sum(
        _differences(sheet.facts.get(pair(slot, peer), {}), reference.facts.get(pair(place, its_place), {}))
        for peer, its_place in matched.items()
    )


def _renamed(sheet: Sheet, matched: dict[str, str], reference: Sheet) -> Sheet:
    """The bridges and links above a device move with it. A device with no match gets a slot that is not taken."""
    names = {"": ""}
    for slot in sheet.devices:
        place = matched.get(slot) or (f"+{slot}" if slot in reference.facts else slot)
        names[slot] = place
        while "/" in slot and slot.count("/") == place.count("/"):
            names.setdefault(slot, place)
            names.setdefault(card_of(slot), card_of(place))
            slot, place = slot.rpartition("/")[0], place.rpartition("/")[0]
    facts = {}
    for subject, values in sheet.facts.items():
        if all(end in names for end in ends(subject)):
            moved = [names[end] for end in ends(subject)]
            facts[pair(*moved) if len(moved) == 2 else moved[0]] = values
    labels = {names[subject]: label for subject, label in sheet.labels.items() if subject in names}
    return sheet.replace(facts=facts, labels=labels, roots=reference.contents.roots)
