"""Two partners measure each rail that they share, first in one direction and then in the other."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from topowatch.wire import Sample
from topowatch_agent.probes.bench import Run
from topowatch_agent.probes.launch import Launcher
from topowatch_agent.probes.pairs.link import Finished, Link, Listening, Offer, OfferedRail, PeerGoneError, Serve
from topowatch_agent.probes.rails import Rail
from topowatch_agent.probes.results import Results
from topowatch_agent.runner import ToolError


class SharedRun(NamedTuple):
    run: Run
    theirs: OfferedRail


class _NotServedError(Exception):
    """The partner's server did not start, which is the partner's failure to report."""


def offered_rails(rails: Sequence[Rail], runs: Sequence[Run]) -> tuple[OfferedRail, ...]:
    return tuple(
        OfferedRail(
            rail.place,
            "software" if rail.nic.software else str(rail.port.layer),
            rail.nic.name,
            {run.probe: run.nominal for run in runs if run.rail == rail},
        )
        for rail in rails
    )


def like_rails(mine: Sequence[OfferedRail], theirs: Sequence[OfferedRail]) -> list[tuple[int, int]]:
    """Like machines pair by slot, so that a lost adapter shifts no other. Unlike ones pair in the order of slots."""
    places = {rail.place: index for index, rail in enumerate(theirs)}
    same = [(own, places[rail.place]) for own, rail in enumerate(mine) if rail.place in places]
    if 2 * len(same) > min(len(mine), len(theirs)):
        return [(own, other) for own, other in same if mine[own].kind == theirs[other].kind]
    return sorted(
        pair
        for kind in {rail.kind for rail in mine}
        for pair in zip(
            *([i for i, rail in enumerate(side) if rail.kind == kind] for side in (mine, theirs)), strict=False
        )
    )


class Meeting:
    def __init__(self, link: Link, launcher: Launcher, results: Results, peer: Offer, shared: list[SharedRun]) -> None:
        self._link, self._launcher, self._results, self._peer, self._shared = link, launcher, results, peer, shared
        self._watch = launcher.watch

    def send(self) -> None:
        for number, shared in enumerate(self._shared):
            with suppress(_NotServedError):
                self._results.take(shared.run, partial(self._measure, number, shared))
        self._link.send(Serve(None))

    def serve(self) -> None:
        while (number := self._link.receive(Serve, self._watch.check).run) is not None:
            if not 0 <= number < len(self._shared):
                raise PeerGoneError("it asked for a run that was not offered")
            run = self._shared[number].run
            try:
                with self._watch.confirming(), self._launcher.serving(run, self._link.own_address) as port:
                    self._link.send(Listening(port))
                    self._link.receive(Finished, self._watch.check)
            except ToolError as error:
                self._results.fail(run, error)
                self._link.send(Listening(None))
            else:
                self._link.send(Finished())

    def _measure(self, number: int, shared: SharedRun) -> list[Sample]:
        self._link.send(Serve(number))
        port = self._link.receive(Listening, self._watch.check).port
        if port is None:
            raise _NotServedError
        with self._watch.confirming():
            try:
                samples = self._launcher.client(shared.run, self._link.peer_address, port, self._link.listen)
            except ToolError:
                self._end_run()
                raise
            self._end_run()
        ends = (shared.run.nominal, shared.theirs.nominals[shared.run.probe])
        nominal = min(filter(None, ends)) if all(ends) else None
        return [replace(s, nominal=nominal, peer=self._peer.node, peer_device=shared.theirs.device) for s in samples]

    def _end_run(self) -> None:
        """A partner that a job took meanwhile leaves instead of answering, which voids the run."""
        self._link.send(Finished())
        self._link.receive(Finished, self._watch.check)
