"""Rules for what is wrong on its face, with no baseline or cohort. A new rule is a file and a line in `RULES`."""

from collections.abc import Callable, Iterable

from msgspec import structs

from topowatch.faults import direct_links, driver, narrow_links, peer_to_peer
from topowatch.faults.scene import Scene
from topowatch.inventory import Inventory
from topowatch.pcitree import Tree
from topowatch.problem import Problem
from topowatch.topology import Topology

RULES: dict[str, tuple[Callable[[Scene], Iterable[Problem]], str]] = {
    "links": (direct_links.problems, "direct-links"),
    "unlisted": (driver.unlisted_gpus, "direct-links"),
    "fabric": (driver.fabric_not_ready, "direct-links"),
    "p2p": (peer_to_peer.refused_over_direct_link, "direct-links"),
    "narrow": (narrow_links.problems, "pcie-links"),
    "acs": (peer_to_peer.acs_redirects, "acs"),
    "iommu": (peer_to_peer.iommu_translates, "iommu"),
    "peer-memory": (peer_to_peer.no_peer_memory, "ports"),
}
"""By the first word of their problems' `cause`: the rule, and the word of `Topology.unobserved` that blinds it."""


def face_faults(inventory: Inventory, tree: Tree, topology: Topology) -> tuple[Problem, ...]:
    scene = Scene(inventory, tree, topology)
    return tuple(problem for rule, _ in RULES.values() for problem in rule(scene))


def still_standing(earlier: Iterable[Problem], topology: Topology) -> tuple[Problem, ...]:
    """The faults now, and the earlier ones whose rule cannot see: unknown is not repaired."""
    spoke = {_rule_name(problem) for problem in topology.findings}
    blind = {name for name, (_, needs) in RULES.items() if needs in topology.unobserved and name not in spoke}
    return (*topology.findings, *(_renamed(problem, topology) for problem in earlier if _rule_name(problem) in blind))


def _renamed(problem: Problem, topology: Topology) -> Problem:
    """Names shift when a neighbour is lost."""
    names = {device.slot: device.name for device in (*topology.switches, *topology.gpus)}
    devices = tuple(names.get(slot, name) for name, slot in zip(problem.devices, problem.slots, strict=True))
    summary = problem.summary.replace(", ".join(problem.devices), ", ".join(devices), 1)
    return structs.replace(problem, devices=devices, summary=summary)


def _rule_name(problem: Problem) -> str:
    return problem.cause.partition(" ")[0]
