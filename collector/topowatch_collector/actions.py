"""What an admin can do. Each action goes on record with who did it and why."""

from msgspec import structs

from topowatch.api import Accept, AcceptChange, Action, CohortAction, Done, FindingQuery, Quiet, QuietCohort
from topowatch.errors import InputError, NotFoundError
from topowatch.judge import review
from topowatch.judge.placements import Placing
from topowatch.judge.state import Cohort, NodeState, Outcome
from topowatch.records import Acceptance, Author, Event, EventType, Finding, Silence
from topowatch.text import counted, date
from topowatch_collector.site import Site
from topowatch_collector.store import history


def accept(site: Site, node: str, body: Accept) -> Done:
    """Accept one open finding of a node, or all of them."""

    def edit(state: NodeState, cohort: Cohort, outcome: Outcome) -> None:
        chosen = [finding for finding in state.findings.values() if body.finding in (None, finding.id)]
        if body.finding and not chosen:
            raise NotFoundError(f"node {node} has no open finding {body.finding}")
        review.accept(state, cohort, chosen, _author(body), site.clock(), outcome)

    site.store.state(node)
    return _accepted(site.review([node], edit))


def accept_change(site: Site, body: AcceptChange) -> Done:
    """Accept one change, and nothing else, on every node of a cohort."""
    members = _members(site, body.cohort)
    with site.database.reading() as connection:
        query = FindingQuery(cohort=body.cohort, signature=body.signature, state="all", limit=1)
        example = next(iter(history.findings(connection, query).findings), None)
    if not example:
        raise NotFoundError(f"no finding in cohort {body.cohort} has the signature {body.signature}")
    if body.until is not None:
        _let_stand(site, body, body.until, example)
        if body.until <= site.clock():
            return Done(f"further nodes with the change {body.signature} are no longer accepted")

    def edit(state: NodeState, cohort: Cohort, outcome: Outcome) -> None:
        chosen = [finding for finding in state.findings.values() if finding.signature == body.signature]
        review.accept(state, cohort, chosen, _author(body), site.clock(), outcome)

    having = [node for node, signatures in members.items() if body.signature in signatures]
    return _accepted(site.review(having, edit), f", and those to come until {date(body.until)}" if body.until else "")


def silence(site: Site, node: str, body: Quiet) -> Done:
    """Keep a node's findings from alerting until a time."""
    event, summary = _silence_record(site, body)

    def edit(state: NodeState, _cohort: Cohort, outcome: Outcome) -> None:
        state.silences = _with_silence(site, state.silences, body)
        outcome.log(node, event, summary, site.clock(), _author(body))

    site.store.state(node)
    return Done(summary, site.review([node], edit))


def silence_cohort(site: Site, body: QuietCohort) -> Done:
    """Keep a cohort's findings from alerting until a time."""
    members = _members(site, body.cohort)
    event, summary = _silence_record(site, body)
    site.amend_cohort(
        body.cohort,
        lambda cohort: structs.replace(cohort, silences=_with_silence(site, cohort.silences, body)),
        _event(site, event, summary, body.cohort, body),
    )
    return Done(summary, site.review(node for node, signatures in members.items() if signatures))


def pin(site: Site, node: str, body: Action) -> Done:
    """Make a node, as it is now, its cohort's reference."""
    state = site.store.state(node)
    summary = f"{node} is the reference for cohort {state.cohort}"
    event = structs.replace(_event(site, "pinned", summary, state.cohort, body), node=node)
    site.amend_cohort(state.cohort, lambda cohort: structs.replace(cohort, norm=state.known, pinned=node), event)
    return Done(summary)


def unpin(site: Site, body: CohortAction) -> Done:
    """Let a cohort's baselines decide its norm again."""
    _members(site, body.cohort)
    if not site.view.cohort(body.cohort).pinned:
        raise InputError(f"cohort {body.cohort} has no pinned reference")
    summary = f"cohort {body.cohort} has no pinned reference any more"
    event = _event(site, "unpinned", summary, body.cohort, body)
    site.amend_cohort(body.cohort, lambda cohort: structs.replace(cohort, pinned=None), event)
    return Done(summary)


def retire(site: Site, node: str, body: Action) -> Done:
    """Take a node out of the fleet. Its history stays; if it reports again, it starts with a new baseline."""
    with site.changing(nodes=[node]) as changes:
        state = changes.state(node)
        for finding in list(state.findings.values()):
            review.end(state, finding, "retired", _author(body), site.clock(), changes.outcome)
        changes.outcome.log(node, "retired", "taken out of the fleet", site.clock(), _author(body))
        changes.outcome.place(node, state.placing.ended(site.clock()), Placing())
        changes.drop(node)
    return Done(f"retired {node}", list(changes.outcome.findings.values()))


def _author(body: Action) -> Author:
    return Author(by=body.by or "admin", reason=body.reason)


def _event(site: Site, kind: EventType, summary: str, cohort: str, body: Action) -> Event:
    return Event(time=site.clock(), type=kind, summary=summary, cohort=cohort, **structs.asdict(_author(body)))


def _members(site: Site, cohort: str) -> dict[str, set[str]]:
    """Each node of the cohort, with the signatures of its open findings."""
    site.view.refresh()
    members = {summary.node: {flag.signature for flag in summary.flags} for summary in site.view.summaries(cohort)}
    if not members:
        raise NotFoundError(f"no cohort is called {cohort}")
    return members


def _accepted(findings: list[Finding], more: str = "") -> Done:
    return Done(f"accepted {counted(sum(f.ending == 'accepted' for f in findings), 'finding')}{more}", findings)


def _let_stand(site: Site, body: AcceptChange, until: float, example: Finding) -> None:
    changes = example.changes if example.kind != "bandwidth-drift" else ()
    facts = frozenset((c.subject, c.property, value) for c in changes for value in (c.before, c.after))
    author = structs.asdict(_author(body))
    acceptance = Acceptance(signature=body.signature, summary=example.summary, until=until, facts=facts, **author)

    def amend(cohort: Cohort) -> Cohort:
        others = tuple(rule for rule in cohort.acceptances if rule.signature != body.signature)
        return structs.replace(cohort, acceptances=(*others, acceptance) if until > site.clock() else others)

    summary = f"on every node until {date(max(until, site.clock()))}: {example.summary}"
    site.amend_cohort(body.cohort, amend, _event(site, "accepted", summary, body.cohort, body))


def _silence_record(site: Site, body: Quiet) -> tuple[EventType, str]:
    what = f"{body.kind or 'all'} findings" + (f" with the signature {body.signature}" if body.signature else "")
    if body.until <= site.clock():
        return "lifted", f"lifted the silence on {what}"
    if not body.reason.strip():
        raise InputError("a silence needs a reason")
    return "silenced", f"silenced {what} until {date(body.until)}"


def _with_silence(site: Site, silences: tuple[Silence, ...], body: Quiet) -> tuple[Silence, ...]:
    """A silence replaces one of the same scope. Lifting ends every one within its scope."""
    if body.until <= site.clock():
        return tuple(
            s for s in silences if body.kind not in (None, s.kind) or body.signature not in (None, s.signature)
        )
    new = Silence(until=body.until, kind=body.kind, signature=body.signature, **structs.asdict(_author(body)))
    return (*(s for s in silences if (s.kind, s.signature) != (new.kind, new.signature)), new)
