"""The fleet pass: what one node's report cannot settle. It works over what changed, and may be repeated at any time."""

from topowatch_collector.duties.blame import AssignBlame
from topowatch_collector.duties.cohorts import UpdateCohorts
from topowatch_collector.duties.overdue import FindOverdue
from topowatch_collector.duties.policies import ApplyPolicies
from topowatch_collector.duties.tidying import Tidy
from topowatch_collector.site import Site


class FleetPass:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._duties = UpdateCohorts(site), ApplyPolicies(site), AssignBlame(site), FindOverdue(site), Tidy(site)
        self.last_run = 0.0

    def run(self) -> None:
        site = self._site
        with site.database.fleet_turn() as ours:
            site.view.refresh()
            for duty in self._duties if ours else ():
                duty.run()
        self.last_run = site.clock()

    def start_over(self) -> None:
        for duty in self._duties:
            duty.start_over()
