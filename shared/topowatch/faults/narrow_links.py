"""A PCIe link that trained under what both its ends allow, while a like device's did better.

A slot that is narrow by design lowers the maximum too, and a machine whose links are all narrow has no better sibling.
"""

from collections import defaultdict
from collections.abc import Iterator

from topowatch import advice
from topowatch.faults.scene import Scene, fault
from topowatch.inventory import PcieLink, PciFunction
from topowatch.pcitree import card_of
from topowatch.problem import Problem, severity_of_drop


def describe_link(width: float | None, speed: float | None) -> str:
    return " at ".join(filter(None, [f"x{width:g}" if width else "", f"{speed:g} GT/s" if speed else ""]))


def problems(scene: Scene) -> Iterator[Problem]:
    siblings: dict[tuple[str, frozenset[str | None]], dict[str, tuple[PciFunction, PcieLink]]] = defaultdict(dict)
    for function in scene.tree.functions.values():
        if function.link and function.id:
            # Switches of one model serve unlike purposes, so they are alike only with like devices beneath.
            beneath = frozenset(endpoint.id for endpoint in scene.tree.endpoints(function.address))
            siblings[function.id, beneath].setdefault(card_of(function.address), (function, function.link))
    for cards in siblings.values():
        widest = max(link.width or 0 for _, link in cards.values())
        fastest = max(link.speed or 0 for _, link in cards.values())
        for function, link in cards.values():
            yield from _judge(scene, function, link, widest, fastest)


def _judge(scene: Scene, function: PciFunction, link: PcieLink, widest: int, fastest: float) -> Iterator[Problem]:
    due_width, due_speed = min(widest, link.max_width or 0), min(fastest, link.max_speed or 0)
    width = link.width if link.width and link.width < due_width else None
    speed = link.speed if link.speed and link.speed < due_speed else None
    if width or speed:
        share = (width / due_width if width else 1) * (speed / due_speed if speed else 1)
        expected, observed = describe_link(width and due_width, speed and due_speed), describe_link(width, speed)
        owners = [scene.device(address) for address in scene.tree.link_owners(function.address)]
        link_name = "this PCIe switch's uplink" if scene.tree.is_switch(owners[0].pci or "") else "PCIe link"
        what = f"{link_name} trained to {observed} where like devices have {expected}"
        cause = f"narrow {len(scene.tree.chain(function.address))}"
        yield fault(
            cause, severity_of_drop(share), owners, what, expected=expected, observed=observed, step=advice.PCIE_LINK
        )
