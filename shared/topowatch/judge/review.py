"""Brings a node's findings into line with what is wrong with it now."""

from collections.abc import Collection, Sequence

from msgspec import structs

from topowatch.compare import differences
from topowatch.compare.memory import with_gaps_filled
from topowatch.compare.wording import worsens_nothing
from topowatch.drift import watch as detector
from topowatch.judge import blindness
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.judge.twins import marks_of, twins_of
from topowatch.problem import Problem
from topowatch.records import NOBODY, Author, Ending, Finding
from topowatch.wire import digest

BANDWIDTH_CONTEXT_SECONDS = 7200
"""The first probe after a change of version may come this much later."""


def review(state: NodeState, cohort: Cohort, time: float, outcome: Outcome) -> None:
    state.policy = cohort.policy
    state.silences = tuple(silence for silence in state.silences if silence.until > time)
    problems = _problems(state, cohort)
    if _take_accepted(state, cohort, problems.values(), time, outcome):
        problems = _problems(state, cohort)
    if repairs := [problem for problem in problems.values() if _is_repair(state, cohort, problem)]:
        for repair in repairs:
            _move_baseline(state, repair)
            outcome.log(state.node, "accepted", repair.summary, time, Author(reason="a repair"))
        problems = _problems(state, cohort)
    for key in [key for key in state.findings if key not in problems]:
        end(state, state.findings[key], "recovered", NOBODY, time, outcome)
    for key, problem in problems.items():
        _keep_open(state, key, problem, _silenced_until(state, cohort, problem, problems.values(), time), time, outcome)


def accept(
    state: NodeState, cohort: Cohort, chosen: Sequence[Problem], author: Author, time: float, outcome: Outcome
) -> None:
    """Moves the baseline by these differences alone, or marks them as meant. `review` must follow."""
    changes = _changes(state, cohort)
    twins = [twin for problem in chosen for twin in twins_of(problem, changes)]
    for problem in {_key(problem): problem for problem in (*chosen, *twins)}.values():
        if problem.kind == "bandwidth-drift":
            detector.accept(state.watch, problem)
        elif problem.kind in ("topology-drift", "topology-outlier"):
            _accept_change(state, cohort, problem)
        else:
            state.meant |= marks_of(problem)
        if finding := state.findings.get(_key(problem)):
            end(state, finding, "accepted", author, time, outcome)
        else:
            outcome.log(state.node, "accepted", problem.summary, time, author)
    remaining = _changes(state, cohort)
    for finding in list(state.findings.values()):
        if finding.kind == "topology-fault" and _is_meant(state, finding, remaining):
            end(state, finding, "accepted", author, time, outcome)


def end(state: NodeState, finding: Finding, ending: Ending, author: Author, time: float, outcome: Outcome) -> None:
    del state.findings[_key(finding)]
    outcome.findings[finding.id] = structs.replace(finding, ended=max(time, finding.since), ending=ending)
    outcome.log(state.node, ending, finding.summary, time, author, finding=finding.id)


def _key(problem: Problem) -> str:
    return f"{problem.kind} {problem.cause}"


def _changes(state: NodeState, cohort: Cohort) -> tuple[Problem, ...]:
    drift = differences.drift(state.baseline, state.known)
    if not cohort.norm:
        return drift
    excused = state.excused.union(*(acceptance.facts for acceptance in cohort.acceptances))
    return drift + differences.outliers(cohort.norm, state.baseline, state.known, excused)


def _problems(state: NodeState, cohort: Cohort) -> dict[str, Problem]:
    changes = _changes(state, cohort)
    plain = [*state.faults, *blindness.problems(state)]
    if state.link_errors:
        plain += state.link_errors.problems(state.configuration.scene)
    if state.meant:
        state.meant &= {mark for problem in plain for mark in marks_of(problem)}
        plain = [problem for problem in plain if not _is_meant(state, problem, changes)]
    problems = [*changes, *plain]
    if state.watch.tracks or state.verdicts:
        problems += detector.problems(state.watch, state.configuration.topology, state.verdicts)
    return {_key(problem): problem for problem in problems}


def _is_meant(state: NodeState, problem: Problem, changes: Sequence[Problem]) -> bool:
    """It was accepted on each of its devices, and none has become worse since."""
    drifts = (twin for twin in twins_of(problem, changes) if twin.kind == "topology-drift")
    return marks_of(problem) <= state.meant and all(map(worsens_nothing, drifts))


def _accept_change(state: NodeState, cohort: Cohort, problem: Problem) -> None:
    earlier, facts = state.baseline, set(problem.changes)
    if problem.kind == "topology-drift":
        _move_baseline(state, problem)
    if cohort.norm:
        facts |= differences.departures(cohort.norm, state.baseline) - differences.departures(cohort.norm, earlier)
    state.excused |= {(change.subject, change.property, change.after) for change in facts}
    for fault in twins_of(problem, state.faults):
        state.meant |= marks_of(fault, problem.devices)


def _take_accepted(
    state: NodeState, cohort: Cohort, problems: Collection[Problem], time: float, outcome: Outcome
) -> bool:
    """Accepts the changes that the cohort has accepted, and tells whether there were any."""
    taken = False
    for acceptance in cohort.acceptances:
        if time < acceptance.until and (chosen := [p for p in problems if p.signature == acceptance.signature]):
            accept(state, cohort, chosen, acceptance, time, outcome)
            taken = True
    return taken


def _is_repair(state: NodeState, cohort: Cohort, problem: Problem) -> bool:
    """It worsens nothing, and makes the node like its cohort or ends a fault that the node was born with."""
    if problem.kind != "topology-drift" or not worsens_nothing(problem):
        return False
    if cohort.norm and differences.is_norm(problem, cohort.norm, state.baseline, state.known):
        return True
    return bool(twins_of(problem, state.findings.values())) and not twins_of(problem, state.faults)


def _move_baseline(state: NodeState, problem: Problem) -> None:
    state.baseline = with_gaps_filled(state.baseline.applied(problem.changes, state.known.labels), state.known)


def _silenced_until(
    state: NodeState, cohort: Cohort, problem: Problem, others: Collection[Problem], time: float
) -> float | None:
    silences = [silence for silence in state.silences + cohort.silences if silence.until > time]
    twins = twins_of(problem, others) if silences else ()
    signatures = {problem.signature, *(twin.signature for twin in twins if set(problem.devices) <= set(twin.devices))}
    return max((silence.until for silence in silences if silence.covers(problem.kind, signatures)), default=None)


def _keep_open(
    state: NodeState, key: str, problem: Problem, silenced_until: float | None, time: float, outcome: Outcome
) -> None:
    earlier = state.findings.get(key)
    since = earlier.since if earlier else min(time, problem.since or time)
    fields = structs.asdict(problem)
    fields["since"] = since
    finding = Finding(
        **fields,
        id=earlier.id if earlier else _new_id(state, key, time),
        node=state.node,
        cohort=state.cohort,
        also_changed=earlier.also_changed if earlier else _context(state, problem, since),
        silenced_until=silenced_until,
    )
    if finding != earlier:
        state.findings[key] = outcome.findings[finding.id] = finding
    if not earlier or (earlier.signature, earlier.severity) != (finding.signature, finding.severity):
        summary = f"{finding.kind} ({finding.severity}): {finding.summary}"
        outcome.log(state.node, "changed" if earlier else "opened", summary, time, finding=finding.id)


def _new_id(state: NodeState, key: str, time: float) -> str:
    return f"f-{digest(repr((state.node, key, time, state.epochs)).encode())[:16]}"


def _context(state: NodeState, problem: Problem, since: float) -> tuple[str, ...]:
    window = BANDWIDTH_CONTEXT_SECONDS if problem.kind == "bandwidth-drift" else 0
    return state.context if 0 <= since - state.context_time <= window else ()
