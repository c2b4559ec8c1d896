"""Brings a node's findings into line with what is wrong with it now."""

from msgspec import structs

from topowatch.compare import differences
from topowatch.compare.memory import with_gaps_filled
from topowatch.compare.wording import worsens_nothing
from topowatch.drift import watch as detector
from topowatch.judge import blindness
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.problem import Problem
from topowatch.records import NOBODY, Author, Ending, Finding
from topowatch.wire import digest

BANDWIDTH_CONTEXT_SECONDS = 7200
"""The first probe after a change of version may come this much later."""


def review(state: NodeState, cohort: Cohort, time: float, outcome: Outcome) -> None:
    state.policy = cohort.policy
    state.silences = tuple(silence for silence in state.silences if silence.until > time)
    problems = _problems(state, cohort)
    if [problem for problem in problems.values() if _settled(state, cohort, problem, time, outcome)]:
        problems = _problems(state, cohort)
    for key in [key for key in state.findings if key not in problems]:
        end(state, state.findings[key], "recovered", NOBODY, time, outcome)
    for key, problem in problems.items():
        _keep_open(state, cohort, key, problem, time, outcome)


def accept(state: NodeState, cohort: Cohort, problem: Problem, author: Author, time: float, outcome: Outcome) -> None:
    """Moves the baseline by this difference alone, or marks it as meant. `review` must follow."""
    if problem.kind == "bandwidth-drift":
        detector.accept(state.watch, problem)
    elif problem.kind in ("topology-drift", "topology-outlier"):
        earlier = state.baseline
        if problem.kind == "topology-drift":
            _move_baseline(state, problem)
        changes = set(problem.changes)
        if cohort.norm:
            changes |= differences.departures(cohort.norm, state.baseline) - differences.departures(
                cohort.norm, earlier
            )
        state.excused |= {(change.subject, change.property, change.after) for change in changes}
    else:
        state.meant |= {problem.signature}
    if finding := state.findings.get(_key(problem)):
        end(state, finding, "accepted", author, time, outcome)
    else:
        outcome.log(state.node, "accepted", problem.summary, time, author)


def end(state: NodeState, finding: Finding, ending: Ending, author: Author, time: float, outcome: Outcome) -> None:
    del state.findings[_key(finding)]
    outcome.findings[finding.id] = structs.replace(finding, ended=max(time, finding.since), ending=ending)
    outcome.log(state.node, ending, finding.summary, time, author, finding=finding.id)


def _key(problem: Problem) -> str:
    return f"{problem.kind} {problem.cause}"


def _problems(state: NodeState, cohort: Cohort) -> dict[str, Problem]:
    problems = [
        *differences.drift(state.baseline, state.known),
        *state.faults,
        *blindness.problems(state),
    ]
    if cohort.norm:
        excused = state.excused.union(*(acceptance.facts for acceptance in cohort.acceptances))
        problems += differences.outliers(cohort.norm, state.baseline, state.known, excused)
    if state.link_errors:
        problems += state.link_errors.problems(state.configuration.scene)
    if state.watch.tracks or state.verdicts:
        problems += detector.problems(state.watch, state.configuration.topology, state.verdicts)
    state.meant &= {problem.signature for problem in problems}
    return {_key(problem): problem for problem in problems if problem.signature not in state.meant}


def _settled(state: NodeState, cohort: Cohort, problem: Problem, time: float, outcome: Outcome) -> bool:
    """Takes in a change that the cohort has accepted, or that is a repair."""
    for acceptance in cohort.acceptances:
        if acceptance.signature == problem.signature and time < acceptance.until:
            accept(state, cohort, problem, acceptance, time, outcome)
            return True
    if problem.kind == "topology-drift" and worsens_nothing(problem) and _is_repair(state, cohort, problem):
        _move_baseline(state, problem)
        outcome.log(state.node, "accepted", problem.summary, time, Author(reason="a repair"))
        return True
    return False


def _is_repair(state: NodeState, cohort: Cohort, problem: Problem) -> bool:
    """It makes the node like its cohort, or it ends a fault that the node was born with."""
    if cohort.norm and differences.is_norm(problem, cohort.norm, state.baseline, state.known):
        return True
    standing = {fault.cause for fault in state.faults}
    mended = (f for f in state.findings.values() if f.kind == "topology-fault" and f.cause not in standing)
    return any(set(problem.devices) <= set(f.devices) and bool(problem.devices) == bool(f.devices) for f in mended)


def _move_baseline(state: NodeState, problem: Problem) -> None:
    state.baseline = with_gaps_filled(state.baseline.applied(problem.changes, state.known.labels), state.known)


def _keep_open(state: NodeState, cohort: Cohort, key: str, problem: Problem, time: float, outcome: Outcome) -> None:
    earlier = state.findings.get(key)
    since = earlier.since if earlier else min(time, problem.since or time)
    silences = (s.until for s in state.silences + cohort.silences if s.until > time and s.covers(problem))
    fields = structs.asdict(problem)
    fields["since"] = since
    finding = Finding(
        **fields,
        id=earlier.id if earlier else _new_id(state, key, time),
        node=state.node,
        cohort=state.cohort,
        also_changed=earlier.also_changed if earlier else _context(state, problem, since),
        silenced_until=max(silences, default=None),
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
