"""The node page."""

from typing import Annotated

from markupsafe import Markup
from msgspec import Meta, Struct

from topowatch.api import HistoryQuery, Period
from topowatch.compare.diff import changes_between
from topowatch.compare.relabel import aligned
from topowatch.drawing.picture import draw
from topowatch.drift.state import DAY
from topowatch.judge.state import NodeState
from topowatch.topology import Topology
from topowatch.traits import version_traits
from topowatch_collector import queries
from topowatch_collector.pages import charts, matrix
from topowatch_collector.pages.causes import together
from topowatch_collector.site import Site
from topowatch_collector.store import history


class View(Struct, frozen=True):
    days: Annotated[int, Meta(ge=1, le=36500)] = 7
    charts: Annotated[int, Meta(ge=1, le=10_000)] = 6
    events: Annotated[int, Meta(ge=1, le=10_000)] = 20


def context(site: Site, node: str, query: View) -> dict[str, object]:
    site.view.refresh()
    detail, state = queries.node(site, node), site.store.state(node)
    topology, cohort, now = state.configuration.topology, site.view.cohort(state.cohort), site.clock()
    drifted = any(finding.kind == "topology-drift" for finding in detail.findings)
    start = max(now - query.days * DAY, 0)
    series = sorted(queries.measurements(site, node, Period(since=start)).series, key=charts.urgency)
    return {
        "node": detail.summary,
        "machine": state.machine,
        "versions": version_traits(detail.versions),
        "findings": detail.findings,
        "causes": together(detail.findings),
        "silences": [silence for silence in detail.silences if silence.until > now],
        "cohort_silences": cohort.silences,
        "peer": _healthy_peer(site, state),
        "drawing": drawing(site, state),
        "matrices": matrix.matrices(topology, _baseline(site, state) if drifted else None),
        "legend": matrix.SHORT,
        "charts": [charts.chart(one, start, now) for one in series[: query.charts]],
        "series": len(series),
        "history": queries.node_history(site, node, HistoryQuery(limit=query.events)),
    }


def drawing(site: Site, state: NodeState) -> Markup:
    """The baseline knows the devices that the node has lost, and the norm those that it never had."""
    former, norm = state.baseline, site.view.cohort(state.cohort).norm
    if norm:
        former = norm.replace(facts=norm.facts | former.facts, labels=norm.labels | former.labels)
    return Markup(draw(state.configuration.topology, list(state.findings.values()), former))


def _baseline(site: Site, state: NodeState) -> Topology:
    """A baseline is facts, not paths. Those come from the past inventory that agrees with it best."""

    def distance(inventory: str) -> tuple[int, int]:
        sheet = aligned(state.baseline, site.store.configuration(inventory).sheet)
        return len(changes_between(state.baseline, sheet)), -len(sheet.facts)

    with site.database.reading() as connection:
        past = history.inventories(connection, state.node)
    return site.store.configuration(min(past, key=distance, default=state.configuration.digest)).topology


def _healthy_peer(site: Site, state: NodeState) -> str | None:
    return min(
        (s.node for s in site.view.summaries(state.cohort) if not s.flags and s.node != state.node), default=None
    )
