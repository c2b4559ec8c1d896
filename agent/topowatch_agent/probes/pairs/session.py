"""One node's part in `topowatch probe pairs`."""

import hmac
import logging
from typing import NamedTuple

from msgspec.structs import replace

from topowatch.identity import node_id
from topowatch.sanitize import Gate
from topowatch.wire import PAIRS, ProbeRound, SkipReason
from topowatch_agent.identifiers import own_identifiers
from topowatch_agent.probes.bench import Bench, Run
from topowatch_agent.probes.idle import BusyError, IdleWatch, idle_node
from topowatch_agent.probes.launch import Launcher
from topowatch_agent.probes.pairs.link import Link, Offer, PeerGoneError
from topowatch_agent.probes.pairs.meeting import Meeting, SharedRun, like_rails, offered_rails
from topowatch_agent.probes.pairs.rollcall import roll_call
from topowatch_agent.probes.pairs.roster import Roster
from topowatch_agent.probes.results import Results

log = logging.getLogger(__name__)


class PairsOutcome(NamedTuple):
    round: ProbeRound
    names: dict[str, str]
    """The partners' entries in the host list, by their ids. For the operator's eyes, never for a report."""
    missed: list[str]
    """The partners that did not come, or left early."""


class Session:
    def __init__(self, bench: Bench, roster: Roster, hostname: str) -> None:
        self._bench, self._roster = bench, roster
        self._runs = _networked(bench, bench.config.run) or _networked(bench, ("ib-write",))
        self._results = Results()
        self._names: dict[str, str] = {}
        self._missed = roster.partners()
        # The partner reports these device names, and only this node knows what to scrub from them.
        offer = Offer("", node_id(roster.site_key, hostname), offered_rails(bench.rails, self._runs))
        self._offer = Gate(own_identifiers(bench.host.root, hostname)).clean(offer)

    def run(self, deadline: float, own_jobs: frozenset[str]) -> PairsOutcome:
        skipped: SkipReason | None = None
        try:
            if not self._runs:
                raise BusyError("nothing-to-probe", "no active port has a probe that is installed")
            with idle_node(self._bench, own_jobs) as watch:
                self._meet_all(watch, deadline)
        except BusyError as busy:
            log.info("not probing: %s", busy)
            skipped = busy.reason
        return PairsOutcome(_own_failures(self._results.finish(skipped, complete=False)), self._names, self._missed)

    def _meet_all(self, watch: IdleWatch, deadline: float) -> None:
        with roll_call(self._roster, self._bench.config.pair_port, deadline, watch.check) as links:
            for host in self._roster.partners():
                try:
                    if host not in links:
                        raise PeerGoneError("it did not come, or has another host list, --rounds or site key")
                    self._meet(host, links[host], watch)
                    self._missed.remove(host)
                except PeerGoneError as error:
                    log.warning("going on without %s: %s", host, error)
                    if host in links:
                        links[host].close()
                        watch.confirm()

    def _meet(self, host: str, link: Link, watch: IdleWatch) -> None:
        roster = self._roster
        link.send(Offer(roster.token(roster.me, host), self._offer.node, self._offer.rails))
        peer = link.receive(Offer, watch.check)
        if not hmac.compare_digest(peer.token.encode(), roster.token(host, roster.me).encode()):
            raise PeerGoneError("it has another host list, --rounds or site key")
        self._names[peer.node] = host
        first = roster.me < host
        meeting = Meeting(link, Launcher(self._bench, watch), self._results, peer, self._shared(peer, first))
        for turn in (meeting.send, meeting.serve) if first else (meeting.serve, meeting.send):
            turn()

    def _shared(self, peer: Offer, first: bool) -> list[SharedRun]:
        """In the order of the first partner's rails, so that both number them alike."""
        pairs = sorted(like_rails(self._offer.rails, peer.rails), key=lambda pair: pair[0 if first else 1])
        return [
            SharedRun(run, peer.rails[other])
            for own, other in pairs
            for run in sorted(self._runs, key=lambda run: run.probe)
            if run.rail == self._bench.rails[own] and run.probe in peer.rails[other].nominals
        ]


def _own_failures(found: ProbeRound) -> ProbeRound:
    """A run that fails between two nodes may be either's fault, so success with another partner clears this end."""
    working = {(sample.probe, sample.device) for sample in found.samples}
    own = (failure for failure in found.failures if (failure.source, failure.device) not in working)
    return replace(found, failures=tuple(replace(failure, source=failure.source + PAIRS) for failure in own))


def _networked(bench: Bench, names: tuple[str, ...]) -> list[Run]:
    return [run for run in bench.plan(names) if run.rail]
