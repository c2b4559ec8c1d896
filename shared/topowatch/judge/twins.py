"""One cause can show twice: as a change, and as a fault on its face. What an operator says of one holds for both."""

from collections.abc import Iterable

from topowatch.problem import Problem

_CHANGE_TOPICS = {
    "links": "links",
    "p2p": "links",
    "unlisted": "listed",
    "narrow": "pcie",
    "acs": "acs",
    "iommu": "iommu",
    "peer-memory": "peer-memory",
}
"""By a fault's rule, the topic of the drift or outlier that shows the same thing."""


def twins_of(problem: Problem, others: Iterable[Problem]) -> list[Problem]:
    return [other for other in others if _shows(problem, other) or _shows(other, problem)]


def marks_of(problem: Problem, devices: Iterable[str] | None = None) -> set[str]:
    """What accepting it puts down as meant: a mark for each of these devices, so that each can come and go alone."""
    rule = problem.cause.removesuffix(" ".join(sorted(problem.slots)))
    # Where drift tells when it worsens, the mark need not.
    what = f"{problem.kind} {rule} {'' if _change_topic(problem) else problem.observed}"
    chosen = set(problem.devices if devices is None else devices)
    slots = [slot for name, slot in zip(problem.devices, problem.slots, strict=True) if name in chosen]
    return {f"{what} {slot}" for slot in slots or [""]}


def _shows(change: Problem, fault: Problem) -> bool:
    return (
        change.kind in ("topology-drift", "topology-outlier")
        and _first_word(change) == _change_topic(fault)
        and (not fault.devices or not set(fault.devices).isdisjoint(change.devices))
    )


def _change_topic(problem: Problem) -> str | None:
    return _CHANGE_TOPICS.get(_first_word(problem)) if problem.kind == "topology-fault" else None


def _first_word(problem: Problem) -> str:
    return problem.cause.partition(" ")[0]
