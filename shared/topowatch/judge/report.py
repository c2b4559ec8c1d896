"""Takes one report into a node's state."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from topowatch.compare.cache import sheet_cache
from topowatch.compare.memory import last_known, with_gaps_filled
from topowatch.compare.sheet import Sheet
from topowatch.devices import filled
from topowatch.drift import watch as detector
from topowatch.faults import still_standing
from topowatch.judge.placements import judge_sample, sample_digest
from topowatch.judge.review import review
from topowatch.judge.state import Cohort, Configuration, Epoch, NodeState, Outcome
from topowatch.text import counted
from topowatch.topology import Topology
from topowatch.traits import version_traits
from topowatch.wire import PAIRS, Failure, ProbeRound, Report, Versions

REMEMBERED_EPOCHS = 8
MAX_PROBE_FAILURES = 1024
TWIN_INTERVALS = 6
"""For how many of its intervals a second machine must stay silent before it counts as gone."""


def new_state(node: str, configuration: Configuration, time: float) -> NodeState:
    sheet = configuration.sheet
    return NodeState(node=node, configuration=configuration, known=sheet, baseline=sheet, first_report=time)


def is_replay(state: NodeState, report: Report) -> bool:
    epoch = state.epochs.get(report.epoch)
    return epoch is not None and report.sequence <= epoch.sequence


def take_report(
    state: NodeState,
    report: Report,
    configuration: Configuration,
    cohort_named: Callable[[str], Cohort],
    time: float,
    outcome: Outcome,
) -> None:
    """`time` is when the report was made, by the collector's clock. A node's history never runs backwards."""
    joined, earlier = not state.epochs, state.configuration
    state.time = max(time, state.time)
    state.interval, state.stale, state.failures = report.interval, False, report.failures
    versions = state.versions
    context = _take_epoch(state, report) + _take_versions(state, report.versions)
    if context:
        state.context, state.context_time = tuple(context), state.time
        outcome.log(state.node, "context", "; ".join(context), state.time, earlier_versions=versions)
    _take_configuration(state, configuration, report.cohort)
    if joined or configuration.digest != earlier.digest:
        outline = _outline(configuration.topology)
        outcome.log(
            state.node, "joined" if joined else "inventory", outline, state.time, inventory=configuration.digest
        )
    _take_link_readings(state, report, earlier.topology)
    _take_jobs(state, report, outcome)
    cohort = cohort_named(state.cohort)
    if report.probes:
        _take_probes(state, report.probes, cohort, outcome)
    review(state, cohort, state.time, outcome)


def _outline(topology: Topology) -> str:
    unobserved = f"; not observed: {', '.join(topology.unobserved)}" if topology.unobserved else ""
    return f"{counted(len(topology.gpus), 'GPU')}, {counted(len(topology.nics), 'NIC')}{unobserved}"


def _take_epoch(state: NodeState, report: Report) -> list[str]:
    latest = next(reversed(state.epochs.values()), None)
    other_boot = bool(latest and latest.boot and report.boot and latest.boot != report.boot)
    resumed = report.epoch in state.epochs and state.epochs[report.epoch] is not latest
    # One agent goes back to an earlier epoch only after single reports that it could not write down.
    if resumed and latest and (other_boot or latest.sequence > 1):
        state.twin_until = state.time + TWIN_INTERVALS * report.interval
    state.epochs.pop(report.epoch, None)
    state.epochs[report.epoch] = Epoch(report.sequence, report.boot)
    if len(state.epochs) > REMEMBERED_EPOCHS:
        del state.epochs[next(iter(state.epochs))]
    return ["rebooted"] if other_boot and state.twin_until <= state.time else []


def _take_versions(state: NodeState, versions: Versions) -> list[str]:
    if versions == state.versions:
        return []
    earlier, state.versions = version_traits(state.versions), filled(versions, state.versions)
    now = version_traits(state.versions)
    return [f"{name} {old} to {now[name]}" for name, old in earlier.items() if old and old != now[name]]


def _take_configuration(state: NodeState, configuration: Configuration, label: str | None) -> None:
    state.probe_failures = tuple(_followed(state.probe_failures, state.configuration.topology, configuration.topology))
    state.configuration = configuration
    state.known = last_known(state.known, configuration.sheet)
    state.baseline = with_gaps_filled(state.baseline, state.known)
    state.faults = still_standing(state.faults, configuration.topology)
    if machine := configuration.inventory.machine:
        state.machine = machine if machine == state.machine else filled(machine, state.machine or machine)
    models = (state.machine.model, state.machine.cpu_model) if state.machine else ()
    # The baseline's GPUs count, so that no fault moves a node out of its cohort.
    hardware = (*models, _gpu_id(state.baseline) or _gpu_id(state.known))
    state.cohort = label or " / ".join(filter(None, hardware)) or "unknown"


def _followed(failures: Iterable[Failure], earlier: Topology, now: Topology) -> Iterator[Failure]:
    """A probe's failure follows its device through a rename, and goes with it: no later probe would end it."""
    for failure in failures:
        was = earlier.device(failure.device or "")
        if not was or not {"ports", "pcie-links"}.isdisjoint(now.unobserved):
            yield failure
        elif device := next((device for device in (*now.nics, *now.gpus) if device.slot == was.slot), None):
            yield structs.replace(failure, device=device.name if failure.device == was.name else device.pci)


@sheet_cache
def _gpu_id(sheet: Sheet) -> str | None:
    ids = Counter(sheet.get(slot, "id") for slot, role in sorted(sheet.devices.items()) if role == "gpu")
    return next((str(pci_id) for pci_id, _ in ids.most_common() if pci_id), None)


def _take_link_readings(state: NodeState, report: Report, earlier: Topology) -> None:
    errors = state.link_errors
    if errors or report.rises or report.loaded_links:
        scene = state.configuration.scene
        errors.forget_quiet(state.time)
        for rise in report.rises:
            errors.note_rise(rise, scene, earlier, state.time)
        for loaded in report.loaded_links:
            errors.note_load(loaded, scene, state.time)


def _take_jobs(state: NodeState, report: Report, outcome: Outcome) -> None:
    placing, configuration = state.placing, state.configuration
    sample = sample_digest(configuration.digest, state.cohort, report.jobs)
    if not placing.is_current(sample, state.time):
        judged = judge_sample(configuration.topology, configuration.inventory.processors, state.known, report.jobs)
        if (ended := placing.take(sample, *judged, state.cohort, state.time)) is not None:
            outcome.place(state.node, ended, placing)
    placing.expect_next(state.time, report.interval)


def _take_probes(state: NodeState, probes: ProbeRound, cohort: Cohort, outcome: Outcome) -> None:
    tried = {(s.probe + PAIRS if s.peer else s.probe, s.device) for s in probes.samples}
    tried |= {(failure.source, failure.device) for failure in probes.failures}
    tried |= {(probe, None) for probe, _ in tried}
    untried = (f for f in state.probe_failures if (f.source, f.device) not in tried)
    standing = tuple(f for f in untried if not probes.complete or f.source.endswith(PAIRS))
    state.probe_failures = (probes.failures + standing)[:MAX_PROBE_FAILURES]
    state.probe_skipped = probes.skipped
    if probes.samples:
        topology = state.configuration.topology
        values = detector.record(state.watch, probes.samples, topology, cohort.bandwidth, state.time)
        outcome.samples.append((state.node, state.time, values))
        state.last_probe = state.time
        if any(sample.peer for sample in probes.samples):
            state.last_pairs = state.time
