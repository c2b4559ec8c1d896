"""Problems of not seeing a node: a source failed, the node fell silent, or two machines speak as one."""

from collections import defaultdict
from collections.abc import Iterator

from topowatch import advice
from topowatch.judge.state import NodeState
from topowatch.problem import Kind, Problem, Severity, signature_of
from topowatch.wire import Cause, Failure

_WHAT: dict[Cause, str] = {
    "timeout": "did not answer in time",
    "stuck": "hangs and cannot be killed",
    "exit-status": "failed",
    "not-permitted": "was not permitted to run",
    "unreadable": "gave output that cannot be read",
    "no-driver": "found no working driver",
    "gpu-lost": "says that a GPU is lost",
    "zero": "measured zero",
}
_JOURNAL = "On the node, run `topowatch doctor`; the tool's own words are in `journalctl -u topowatch-agent`."


def problems(state: NodeState) -> Iterator[Problem]:
    by_source: dict[str, list[Failure]] = defaultdict(list)
    for failure in state.failures + state.probe_failures:
        by_source[failure.source].append(failure)
    yield from (_failed(source, failures, state) for source, failures in by_source.items())
    if state.stale:
        step = "Check that the node is up and `systemctl status topowatch-agent`. If it is gone for good, retire it."
        expected = f"a report every {state.interval:g} s"
        yield _problem(
            "stale", "", "warning", "the node stopped reporting", expected, "none", step, since=state.received
        )
    if state.twin_until > state.time:
        step = "Two machines have the same short host name. Rename one, or set `hostname` in its agent's configuration."
        summary = "two machines report under this id, so its other findings may belong to either"
        yield _problem("duplicate-id", "", "warning", summary, "one machine", "two", step)


def _failed(source: str, failures: list[Failure], state: NodeState) -> Problem:
    lost = any(failure.cause == "gpu-lost" for failure in failures)
    observed = " and ".join(sorted({_said(failure) for failure in failures}))
    slots = {}
    for name in filter(None, (failure.device for failure in failures)):
        device = state.configuration.topology.device(name)
        slots[device.name if device and not lost else name] = device.slot if device else name
    summary = f"{source} {observed}" + (f": {', '.join(slots)}" if slots else "")
    severity: Severity = "critical" if lost else "warning"
    step = advice.lost_device("nvidia") if lost else _JOURNAL
    return _problem("source-failed", source, severity, summary, "an answer", observed, step, slots)


def _said(failure: Failure) -> str:
    return _WHAT[failure.cause] + (f" (exit status {failure.exit_status})" if failure.exit_status else "")


def _problem(
    kind: Kind,
    cause: str,
    severity: Severity,
    summary: str,
    expected: str,
    observed: str,
    next_step: str,
    slots: dict[str, str] | None = None,
    since: float | None = None,
) -> Problem:
    """`slots` are by the name of each device at fault."""
    slots = slots or {}
    return Problem(
        kind=kind,
        cause=cause,
        severity=severity,
        devices=tuple(slots),
        summary=summary,
        expected=expected,
        observed=observed,
        next_step=next_step,
        signature=signature_of(kind, cause, observed, sorted(slots.values())),
        slots=tuple(slots.values()),
        since=since,
    )
