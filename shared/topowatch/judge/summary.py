"""A node's state in brief, for lists, metrics and the fleet pass."""

from topowatch.drift import watch as detector
from topowatch.judge.state import Cohort, NodeState
from topowatch.records import Flag, NodeSummary, SeriesBrief, Status


def summary_of(state: NodeState, cohort: Cohort, *, with_series: bool) -> NodeSummary:
    topology = state.configuration.topology
    findings = state.findings.values()
    flags = tuple(Flag(f.kind, f.severity, f.signature, f.silenced_until is not None, f.devices) for f in findings)
    return NodeSummary(
        node=state.node,
        cohort=state.cohort,
        status=_status(flags, stale=state.stale),
        flags=flags,
        sockets=topology.sockets,
        gpus=len(topology.gpus),
        gpu_model=next((gpu.model for gpu in topology.gpus if gpu.model), None),
        nics=len(topology.nics),
        unobserved=topology.unobserved,
        first_report=state.first_report,
        last_report=state.received,
        interval=state.interval,
        last_probe=state.last_probe,
        probe_skipped=state.probe_skipped,
        last_pairs=state.last_pairs,
        worst_ratio=detector.worst_ratio(state.watch),
        silenced_until=min((silence.until for silence in state.silences), default=None),
        inventory=state.configuration.digest,
        known=state.known.digest,
        baseline=state.baseline.digest,
        policy=state.policy,
        stale=state.stale,
        placed=state.placing.counts,
        series=tuple(map(_brief, detector.views(state.watch, topology, cohort.bandwidth))) if with_series else (),
    )


def _brief(view: detector.SeriesView) -> SeriesBrief:
    # The margin moves a little whenever the cohort's statistics are renewed, which is no news.
    figures = view.last, view.baseline, view.ratio, round(view.margin, 3)
    return SeriesBrief(view.key, view.probe, view.device, view.unit, *figures)


def _status(flags: tuple[Flag, ...], *, stale: bool) -> Status:
    heard = [flag for flag in flags if not flag.silenced]
    if any(flag.severity == "critical" for flag in heard):
        return "critical"
    # Accepting that a node is silent ends the finding, but tells nothing of its health.
    if stale and not any(flag.kind == "stale" and flag.silenced for flag in flags):
        return "stale"
    return "warning" if heard else "silenced" if flags else "ok"
