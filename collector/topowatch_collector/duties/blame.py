"""Works out from the node-to-node probes which end is slow, and hands each node its verdicts."""

from topowatch.drift.blame import blame
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.records import NodeSummary
from topowatch_collector.duties.duty import Duty, Pause
from topowatch_collector.site import Site

SECONDS_PER_NODE_READ = 0.1
"""Blame reads every paired node, and waits this long for each before it is repeated, beyond the first few dozen."""
FREE_READS = 50
LONGEST_PAUSE = 300


class AssignBlame(Duty):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._new_pairs, self._pause = False, Pause(site)
        site.view.followers.append(self._follow)

    def run(self) -> None:
        if not (self._new_pairs and self._pause.is_over()):
            return
        self._new_pairs = False
        paired = [summary.node for summary in self._site.view.summaries() if summary.last_pairs]
        self._pause.begin(min((len(paired) - FREE_READS) * SECONDS_PER_NODE_READ, LONGEST_PAUSE))
        states = {state.node: (state.watch, state.verdicts) for state in self._site.states(paired)}
        verdicts = blame({node: watch for node, (watch, _) in states.items()})

        def hand_down(state: NodeState, _cohort: Cohort, _outcome: Outcome) -> None:
            state.verdicts = verdicts.get(state.node, ())

        self._site.review([node for node, (_, held) in states.items() if held != verdicts.get(node, ())], hand_down)

    def start_over(self) -> None:
        self._new_pairs = True
        self._pause.end()

    def _follow(self, earlier: NodeSummary | None, now: NodeSummary | None) -> None:
        if now and now.last_pairs is not None and now.last_probe != (earlier and earlier.last_probe):
            self._new_pairs = True
