"""Nodes side by side."""

from typing import Annotated

from msgspec import Meta, Struct

from topowatch.api import Moment, Remark
from topowatch.sidebyside import side_by_side, version_rows
from topowatch_collector import queries
from topowatch_collector.pages.node import drawing
from topowatch_collector.site import Site

MAX_NODES = 8


class Choice(Struct, frozen=True):
    node: Annotated[tuple[Remark, ...], Meta(max_length=MAX_NODES)] = ()


def context(site: Site, query: Choice) -> dict[str, object]:
    details = [queries.node(site, node) for node in query.node]
    topologies = [queries.topology(site, node, Moment()) for node in query.node]
    rows = side_by_side(topologies) + version_rows([detail.versions for detail in details]) if details else []
    return {
        "nodes": [detail.summary for detail in details],
        "drawings": [drawing(site, site.store.state(node)) for node in query.node],
        "rows": sorted(rows, key=lambda row: not row.differs),
        "room": len(details) < MAX_NODES,
    }
