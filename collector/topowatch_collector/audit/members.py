"""The nodes that an audit is about."""

from topowatch.errors import NotFoundError
from topowatch.records import NodeSummary
from topowatch_collector.site import Site


def members(site: Site, cohort: str | None, node: str | None) -> list[NodeSummary]:
    """A misspelt name is refused, since it would look like a fleet where nothing crosses sockets."""
    site.view.refresh()
    chosen = site.view.summaries(cohort)
    if cohort is not None and not chosen:
        raise NotFoundError(f"no cohort is called {cohort}")
    if node is not None and not (chosen := [summary for summary in chosen if summary.node == node]):
        raise NotFoundError(f"no node {node} is in {f'cohort {cohort}' if cohort else 'the fleet'}")
    return chosen
