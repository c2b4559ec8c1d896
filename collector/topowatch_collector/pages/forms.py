"""The accept and silence forms, as the API's actions."""

from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from topowatch.api import Accept, AcceptChange, Quiet, QuietCohort, Remark
from topowatch.errors import InputError, NotFoundError
from topowatch.problem import Kind
from topowatch.records import Finding
from topowatch_collector import actions, queries
from topowatch_collector.site import Site


class Form(Struct, frozen=True, kw_only=True):
    verb: Literal["accept", "silence", "silence-all", "lift"]
    target: Remark
    """A node or a cohort."""
    finding: tuple[Remark, ...] = ()
    signature: tuple[Remark, ...] = ()
    """Of the findings as the page showed them, so that one that has worsened since is not accepted unseen."""
    kind: Kind | None = None
    hours: Annotated[float, Meta(gt=0, le=8784)] = 4
    by: Remark = ""
    reason: Remark = ""


def on_node(site: Site, form: Form) -> None:
    if form.verb == "accept":
        for finding in _chosen(site, form):
            # Accepting one finding may end another.
            with suppress(NotFoundError):
                actions.accept(site, form.target, Accept(finding=finding.id, by=form.by, reason=form.reason))
        return
    for signature in (
        {finding.signature for finding in _chosen(site, form)} if form.verb == "silence" else _scopes(form)
    ):
        quiet = Quiet(until=_until(site, form), kind=form.kind, signature=signature, by=form.by, reason=form.reason)
        actions.silence(site, form.target, quiet)


def on_cohort(site: Site, form: Form) -> None:
    common = {"cohort": form.target, "by": form.by, "reason": form.reason}
    for signature in _scopes(form):
        if form.verb == "accept" and signature:
            actions.accept_change(site, AcceptChange(signature=signature, until=None, **common))
        else:
            quiet = QuietCohort(until=_until(site, form), kind=form.kind, signature=signature, **common)
            actions.silence_cohort(site, quiet)


def _chosen(site: Site, form: Form) -> list[Finding]:
    if not form.finding:
        raise InputError("no finding was chosen")
    findings = [f for f in queries.node(site, form.target).findings if f.id in form.finding]
    if not findings or any(finding.signature not in form.signature for finding in findings):
        raise InputError("the node's findings have changed since that page was loaded; look at it again")
    return findings


def _scopes(form: Form) -> tuple[str | None, ...]:
    """None is every finding."""
    if form.verb == "silence-all" or (form.verb == "lift" and not form.signature):
        return (None,)
    if not form.signature:
        raise InputError("no finding was chosen")
    return form.signature


def _until(site: Site, form: Form) -> float:
    return 0 if form.verb == "lift" else site.clock() + 3600 * form.hours
