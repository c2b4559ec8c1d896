"""What a reader can ask. The API serves these answers, and the pages show them."""

from collections import Counter

from msgspec import structs

from topowatch import api
from topowatch.census import Census
from topowatch.drift.watch import views
from topowatch.topology import Topology
from topowatch_collector.site import Site
from topowatch_collector.store import history, samples


def nodes(site: Site, query: api.NodeQuery) -> api.Nodes:
    """The nodes, by id."""
    site.view.refresh()
    chosen = [summary for summary in site.view.summaries(query.cohort) if query.status in (None, summary.status)]
    return api.Nodes(sorted(chosen, key=lambda summary: summary.node))


def node(site: Site, node: str) -> api.NodeDetail:
    """A node with its versions, open findings, series and silences."""
    state = site.store.state(node)
    cohort = site.view.cohort(state.cohort)
    return api.NodeDetail(
        summary=site.summary(state),
        versions=state.versions,
        findings=sorted(state.findings.values(), key=lambda finding: (finding.severity, -finding.since)),
        series=views(state.watch, state.configuration.topology, cohort.bandwidth),
        silences=[*state.silences, *cohort.silences],
    )


def topology(site: Site, node: str, query: api.Moment) -> Topology:
    """A node's topology as `topowatch topo --json` prints it, now or at an earlier time."""
    if query.at is None:
        return site.store.state(node).configuration.topology
    with site.database.reading() as connection:
        inventory = history.inventory_at(connection, node, query.at)
    return site.store.configuration(inventory).topology


def node_history(site: Site, node: str, query: api.HistoryQuery) -> api.History:
    """What happened to a node."""
    with site.database.reading() as connection:
        found = history.node_events(connection, node, query)
    if not found.events:
        site.store.state(node)
    return found


def measurements(site: Site, node: str, query: api.Period) -> api.Measurements:
    """The results of a node's probes over time."""
    state = site.store.state(node)
    series = views(state.watch, state.configuration.topology, site.view.cohort(state.cohort).bandwidth)
    with site.database.reading() as connection:
        return api.Measurements(samples.history(connection, node, series, query.since))


def findings(site: Site, query: api.FindingQuery) -> api.Findings:
    """The open findings, or with `state=all` the ended ones too."""
    with site.database.reading() as connection:
        return history.findings(connection, query)


def actions(site: Site, query: api.HistoryQuery) -> api.History:
    """Who accepted, silenced, pinned or retired what, and why."""
    with site.database.reading() as connection:
        return history.actions(connection, query)


def fleet(site: Site, query: api.CensusQuery) -> Census:
    """Like nodes once, the largest group first, and the totals."""
    return site.census.take(query)


def silences(site: Site) -> api.Silences:
    """The silences of cohorts and nodes that have not yet ended."""
    site.view.refresh()
    silenced = site.states(summary.node for summary in site.view.summaries() if summary.silenced_until)
    owners = [
        *((None, name, site.view.cohort(name).silences) for name in site.view.cohort_names()),
        *((state.node, state.cohort, state.silences) for state in silenced),
    ]
    now = site.clock()
    return api.Silences(
        [
            api.StandingSilence(node=node, cohort=cohort, **structs.asdict(silence))
            for node, cohort, own in owners
            for silence in own
            if silence.until > now
        ]
    )


def cohorts(site: Site) -> api.Cohorts:
    """The cohorts, with their references, standing acceptances and silences."""
    site.view.refresh()
    return api.Cohorts([_cohort(site, name) for name in site.view.cohort_names()])


def _cohort(site: Site, name: str) -> api.CohortSummary:
    cohort, statuses = site.view.cohort(name), Counter(summary.status for summary in site.view.summaries(name))
    rules = list(cohort.acceptances), list(cohort.silences)
    return api.CohortSummary(name, statuses.total(), dict(statuses), cohort.norm is not None, cohort.pinned, *rules)
