"""Questions about a PCI tree: what lies above and below a function, its slot, and what its links carry."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from topowatch.errors import InputError
from topowatch.fields import address_order
from topowatch.inventory import PcieLink, PciFunction, PciTree

MAX_DEPTH = 32


def card_of(address_or_slot: str) -> str:
    """What the functions of one device have in common."""
    return address_or_slot.rpartition(".")[0]


def link_gbps(link: PcieLink | None) -> float | None:
    """What a link carries in one direction after line coding: as trained where that is known, else at its best."""
    width, speed = (link.width or link.max_width, link.speed or link.max_speed) if link else (None, None)
    if not width or not speed:
        return None
    coding = 8 / 10 if speed <= 5 else 128 / 130 if speed <= 32 else 242 / 256
    return round(width * speed * coding, 1)


def narrowest_gbps(functions: Iterable[PciFunction]) -> float | None:
    return min(filter(None, (link_gbps(function.link) for function in functions)), default=None)


class Tree:
    def __init__(self, section: PciTree | None) -> None:
        ordered = sorted(section.functions if section else (), key=lambda function: address_order(function.address))
        self.functions = {function.address: function for function in ordered}
        self.excluded = frozenset(section.excluded if section else ())
        self._chains = {address: self._climb(function) for address, function in self.functions.items()}
        self._steps = self._name_steps()
        self._beneath: dict[str, list[PciFunction]] = defaultdict(list)
        self._child_cards: dict[str | None, set[str]] = defaultdict(set)
        for function in self.functions.values():
            self._child_cards[function.parent].add(card_of(function.address))
            for above in self.chain(function.address) if function.role != "bridge" else ():
                self._beneath[above.address].append(function)

    def chain(self, address: str | None) -> tuple[PciFunction, ...]:
        """From the root port down to the function. Empty if the tree does not hold it."""
        return self._chains.get(address or "", ())

    def slot(self, address: str) -> str:
        chain = self._chains[address]
        return "/".join([str(chain[0].root), *(self._steps[function.address] for function in chain)])

    def endpoints(self, address: str) -> list[PciFunction]:
        """The GPUs, NICs and NVSwitches at or beneath a function."""
        return self._beneath.get(address, [])

    def is_switch(self, address: str) -> bool:
        """Whether the tree forks here. The bridges inside a card, which lead to one device, are no switch."""
        return len(self._child_cards.get(address, ())) > 1

    def switch_above(self, address: str) -> str | None:
        return next((f.address for f in reversed(self.chain(address)[:-1]) if self.is_switch(f.address)), None)

    def shared_depth(self, a: str | None, b: str | None) -> int:
        """How many bridges lie above both functions."""
        return sum(x is y for x, y in zip(self.chain(a), self.chain(b), strict=False))

    def between(self, a: str | None, b: str | None) -> tuple[PciFunction, ...]:
        """The functions on the way from one to the other, without the bridge at which it turns."""
        shared = self.shared_depth(a, b)
        return self.chain(a)[shared:] + self.chain(b)[shared:]

    def lower_end(self, address: str) -> str:
        """Of the link that a function is on. Either end may be the one that counts its errors."""
        function = self.functions[address]
        if function.link or function.role != "bridge":
            return address
        return next((f.address for f in self.functions.values() if f.parent == address), address)

    def link_owners(self, address: str) -> list[str]:
        """Whom to blame for the link above a function: the one card that it leads to, else the switch."""
        parent = self.functions[address].parent
        served = [f.address for f in self.endpoints(parent or address)]
        own = [f.address for f in self.endpoints(address)]
        if len({card_of(endpoint) for endpoint in own}) != 1:
            return [address]
        return [endpoint for endpoint in served if card_of(endpoint) == card_of(own[0])] or own

    def _climb(self, function: PciFunction) -> tuple[PciFunction, ...]:
        chain = [function]
        while parent := self.functions.get(chain[-1].parent or ""):
            if len(chain) == MAX_DEPTH:
                raise InputError(f"the bridges above {function.address} form a loop or are over {MAX_DEPTH} deep")
            chain.append(parent)
        return tuple(reversed(chain))

    def _name_steps(self) -> dict[str, str]:
        """Device and function numbers. Files that leave ports out repeat them under one bridge: those are counted."""
        steps = {}
        cards: dict[tuple[int, str | None, str], dict[str, int]] = defaultdict(dict)
        for address, function in self.functions.items():
            step = address.rpartition(":")[2]
            namesakes = cards[function.root, function.parent, card_of(step)]
            earlier = namesakes.setdefault(card_of(address), len(namesakes))
            steps[address] = f"{earlier}+{step}" if earlier else step
        return steps
