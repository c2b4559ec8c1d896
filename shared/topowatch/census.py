"""A fleet as "N x configuration". The work is for each distinct inventory, never for each node."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain, islice
from typing import NamedTuple

from msgspec import Struct

from topowatch.sidebyside import trait_rows
from topowatch.topology import Gpu, Nic, Topology
from topowatch.traits import Traits, traits_of

NAMED_NODES = 64
REFERENCES = 32
"""A group is told apart from the most like of this many largest, which keeps the work linear."""


class GpuKind(Struct, frozen=True):
    count: int
    model: str | None
    memory_mib: int | None
    compute_units: int | None


class Profile(Struct, frozen=True):
    """All that grouping needs of one inventory."""

    traits: Traits
    gpus: tuple[Gpu, ...]
    nics: tuple[Nic, ...]


class Alike(NamedTuple):
    """Nodes of one cohort with one inventory."""

    profile: Profile
    cohort: str
    nodes: Collection[str]


class Member(Struct, frozen=True):
    node: str


class Listing(Struct, frozen=True):
    """Nodes that agree in their devices' names and addresses too."""

    nodes: list[Member]
    gpus: tuple[Gpu, ...]
    nics: tuple[Nic, ...]


class Difference(Struct, frozen=True):
    property: str
    value: str
    reference: str


class Group(Struct, frozen=True, kw_only=True):
    count: int
    gpus: list[GpuKind]
    traits: Traits
    cohorts: dict[str, int]
    nodes: list[Member]
    """At most 64."""
    reference: int | None
    """The index of the larger group that it is most like."""
    differences: list[Difference]
    listings: list[Listing]
    """Every node, where that was asked for."""


class Totals(Struct, kw_only=True):
    """The sums leave out the GPUs whose memory or compute units are unknown, and count those."""

    nodes: int = 0
    gpus: int = 0
    memory_mib: int = 0
    compute_units: int = 0
    gpus_of_unknown_memory: int = 0
    gpus_of_unknown_compute_units: int = 0


class Census(Struct, frozen=True):
    groups: list[Group]
    """Largest first."""
    totals: Totals


def profile_of(topology: Topology) -> Profile:
    return Profile(traits_of(topology), topology.gpus, topology.nics)


def census_of(fleet: Iterable[Alike], *, every_node: bool = False) -> Census:
    by_traits: dict[tuple[str, ...], list[Alike]] = {}
    totals = Totals()
    for alike in fleet:
        by_traits.setdefault(tuple(alike.profile.traits.values()), []).append(alike)
        _add(totals, alike.profile.gpus, len(alike.nodes))
    groups: list[Group] = []
    for _, members in sorted(by_traits.items(), key=lambda item: (-_count(item[1]), item[0])):
        groups.append(_group(members, groups[:REFERENCES], every_node))
    return Census(groups, totals)


def _count(members: list[Alike]) -> int:
    return sum(len(alike.nodes) for alike in members)


def _add(totals: Totals, gpus: tuple[Gpu, ...], nodes: int) -> None:
    totals.nodes += nodes
    for gpu in gpus:
        totals.gpus += nodes
        totals.memory_mib += nodes * (gpu.memory_mib or 0)
        totals.compute_units += nodes * (gpu.compute_units or 0)
        totals.gpus_of_unknown_memory += nodes * (not gpu.memory_mib)
        totals.gpus_of_unknown_compute_units += nodes * (not gpu.compute_units)


def _group(members: list[Alike], larger: list[Group], every_node: bool) -> Group:
    profile = max(members, key=lambda alike: len(alike.nodes)).profile
    kinds = Counter((gpu.model or gpu.pci_id, gpu.memory_mib, gpu.compute_units) for gpu in profile.gpus)
    cohorts: Counter[str] = Counter()
    for alike in members:
        cohorts[alike.cohort] += len(alike.nodes)
    reference = min(range(len(larger)), key=lambda index: _distance(larger[index], profile, cohorts), default=None)
    rows = [] if reference is None else trait_rows([profile.traits, larger[reference].traits])
    named = islice(chain.from_iterable(alike.nodes for alike in members), NAMED_NODES)
    return Group(
        count=cohorts.total(),
        gpus=[GpuKind(count, *kind) for kind, count in kinds.most_common()],
        traits=profile.traits,
        cohorts=dict(cohorts.most_common()),
        nodes=[Member(node) for node in sorted(named)],
        reference=reference,
        differences=[Difference(row.property, *row.values) for row in rows if row.differs],
        listings=[_listing(alike) for alike in members] if every_node else [],
    )


def _distance(group: Group, profile: Profile, cohorts: Collection[str]) -> tuple[bool, int]:
    """A group with nodes of the same cohort comes first."""
    differing = sum(value != group.traits[name] for name, value in profile.traits.items())
    return group.cohorts.keys().isdisjoint(cohorts), differing


def _listing(alike: Alike) -> Listing:
    return Listing([Member(node) for node in sorted(alike.nodes)], alike.profile.gpus, alike.profile.nics)
