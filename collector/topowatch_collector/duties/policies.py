"""Judges nodes again whose cohort has a new norm, acceptance or silence."""

from collections.abc import Iterable

from topowatch.compare.differences import departures
from topowatch.records import NodeSummary
from topowatch_collector.duties.duty import Duty
from topowatch_collector.site import Site


class ApplyPolicies(Duty):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._swept: dict[str, int] = {}
        self._changed: set[str] = set()
        """A report that was judged under the earlier policy may be committed after the sweep."""
        site.view.followers.append(self._follow)

    def run(self) -> None:
        view = self._site.view
        with view.lock:
            changed, self._changed = self._changed, set()
            candidates = [view.nodes[node] for node in changed if node in view.nodes]
        policies = {name: view.cohort(name).policy for name in view.cohort_names()}
        for name, policy in policies.items():
            if self._swept.get(name) != policy:
                candidates += view.summaries(name)
        self._site.review(sorted(self._affected(candidates)))
        self._swept = policies

    def start_over(self) -> None:
        self._swept = {}

    def _follow(self, _earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        if now:
            self._changed.add(now.node)

    def _affected(self, summaries: Iterable[NodeSummary]) -> set[str]:
        """A new policy can only matter to a node that has findings or differs from the norm."""
        affected, differs = set(), {}
        for summary in summaries:
            cohort = self._site.view.cohort(summary.cohort)
            if summary.policy != cohort.policy:
                if (key := (cohort.name, summary.known)) not in differs:
                    differs[key] = cohort.norm and departures(cohort.norm, self._site.store.sheet(summary.known))
                if summary.flags or differs[key]:
                    affected.add(summary.node)
        return affected
