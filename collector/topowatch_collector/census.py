"""Keeps the nodes by cohort and inventory as they change, so that a census never goes through all of them."""

import threading

from topowatch.api import CensusQuery
from topowatch.census import Alike, Census, Profile, census_of, profile_of
from topowatch.records import NodeSummary
from topowatch_collector.store.changes import Store
from topowatch_collector.view import FleetView


class CensusTaker:
    def __init__(self, view: FleetView, store: Store) -> None:
        self._view, self._store = view, store
        self._nodes: dict[tuple[str, str], set[str]] = {}
        self._profiles: dict[str, Profile] = {}
        self._one_at_a_time = threading.Lock()
        view.followers.append(self._follow)

    def take(self, query: CensusQuery) -> Census:
        self._view.refresh()
        with self._one_at_a_time:
            # Classifying may take long after a start, and must not hold up the view.
            with self._view.lock:
                present = {inventory for _, inventory in self._nodes}
            self._profiles = {inventory: self._profile(inventory) for inventory in present}
            with self._view.lock:
                fleet = (
                    Alike(self._profile(inventory), cohort, nodes)
                    for (cohort, inventory), nodes in self._nodes.items()
                    if query.cohort in (None, cohort)
                )
                return census_of(fleet, every_node=query.all)

    def _profile(self, inventory: str) -> Profile:
        return self._profiles.get(inventory) or profile_of(self._store.configuration(inventory).topology)

    def _follow(self, earlier: NodeSummary | None, summary: NodeSummary | None) -> None:
        if earlier:
            key = earlier.cohort, earlier.inventory
            self._nodes[key].remove(earlier.node)
            if not self._nodes[key]:
                del self._nodes[key]
        if summary:
            self._nodes.setdefault((summary.cohort, summary.inventory), set()).add(summary.node)
