"""What Open MPI makes of `--map-by ppr:N:OBJECT[:PE=n] --bind-to core` on one node."""

import re
from itertools import groupby
from typing import Literal, NamedTuple

from topowatch.bindings.layout import Layout, Rank, sockets_and_numa
from topowatch.errors import InputError
from topowatch.text import counted

Version = Literal[4, 5]


class Mapping(NamedTuple):
    ranks: int
    per: str
    cores: int

    def __str__(self) -> str:
        return f"ppr:{self.ranks}:{self.per}:PE={self.cores}"


def parse_mappings(text: str) -> list[Mapping]:
    """One for each n of `ppr:N:OBJECT:PE=n,n,...`."""
    number = "[1-9][0-9]{0,4}"
    found = re.fullmatch(rf"ppr:({number}):(node|socket|package|numa)(?::pe=({number}(?:,{number})*))?", text.lower())
    if not found:
        raise InputError(f"--map-by {text} is not modelled; only ppr:N:node|socket|numa[:PE=n] is")
    per = "socket" if found[2] == "package" else found[2]
    return [Mapping(int(found[1]), per, int(cores)) for cores in (found[3] or "1").split(",")]


def predict(layout: Layout, mapping: Mapping, version: Version, ranks: int | None = None) -> list[Rank]:
    """`ranks` is mpirun's `-n`. Ranks that do not fit into their node, socket or NUMA node are refused."""
    objects = _objects(layout, mapping.per)
    capacity = mapping.ranks * len(objects)
    if not 0 < (capacity if ranks is None else ranks) <= capacity:
        raise InputError(f"{mapping} puts {counted(capacity, 'rank')} on a node; give -n from 1 to that, or none")
    if version == 5 and (ranks or 0) % mapping.ranks:
        raise InputError(f"-n {ranks} fills a {mapping.per} in part, which is not modelled for Open MPI 5")
    placed: list[Rank] = []
    for cores in objects:
        # Version 5 keeps each rank of a node inside one socket.
        whole = _objects(layout, "socket") if version == 5 and mapping.per == "node" else [cores]
        room = [part[start : start + mapping.cores] for part in whole for start in _starts(part, mapping.cores)]
        needed = min(mapping.ranks, (ranks or capacity) - len(placed))
        if needed > len(room):
            raise InputError(
                f"{mapping} does not fit: Open MPI {version} finds room for {counted(len(room), 'rank')} "
                f"in a {mapping.per} of {counted(len(cores), 'core')}"
            )
        for own in room[:needed]:
            sockets, numa = sockets_and_numa(layout.cores[core] for core in own)
            placed.append(Rank(rank=len(placed), sockets=sockets, numa=numa, cores=tuple(own)))
    return placed


def _objects(layout: Layout, per: str) -> list[list[int]]:
    def key(core: int) -> int | None:
        return {"node": 0, "socket": layout.cores[core].socket, "numa": layout.cores[core].id}[per]

    return [list(cores) for _, cores in groupby(range(len(layout.cores)), key)]


def _starts(cores: list[int], width: int) -> range:
    return range(0, len(cores) - width + 1, width)
