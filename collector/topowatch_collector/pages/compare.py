"""Nodes side by side."""

from typing import Annotated

from msgspec import Meta, Struct, structs

from topowatch.api import Moment, Remark
from topowatch.sidebyside import row_of, side_by_side
from topowatch.traits import UNKNOWN
from topowatch_collector import queries
from topowatch_collector.pages.node import drawing
from topowatch_collector.pages.render import version_label
from topowatch_collector.site import Site

MAX_NODES = 8


class Choice(Struct, frozen=True):
    node: Annotated[tuple[Remark, ...], Meta(max_length=MAX_NODES)] = ()


def context(site: Site, query: Choice) -> dict[str, object]:
    details = [queries.node(site, node) for node in query.node]
    topologies = [queries.topology(site, node, Moment()) for node in query.node]
    rows = []
    if details:
        versions = [structs.asdict(detail.versions) for detail in details]
        known = (name for name in versions[0] if any(node[name] for node in versions))
        rows = side_by_side(topologies)
        rows += [row_of(version_label(name), (node[name] or UNKNOWN for node in versions)) for name in known]
    return {
        "nodes": [detail.summary for detail in details],
        "drawings": [drawing(site, site.store.state(node)) for node in query.node],
        "rows": sorted(rows, key=lambda row: not row.differs),
        "room": len(details) < MAX_NODES,
    }
