"""Findings for people: one block for each change, however many nodes made it."""

from collections import Counter
from collections.abc import Iterable

from topowatch.records import Finding
from topowatch.text import counted
from topowatch_cli import times
from topowatch_cli.output import print_fields, print_line, styled
from topowatch_cli.remote import Remote

MAX_CONTEXTS = 4


def print_findings(remote: Remote, findings: Iterable[Finding]) -> None:
    """What needs someone comes first: open before silenced before ended, critical first, then the widest."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.signature, finding.kind, finding.severity, state_of(finding)), []).append(finding)
    for group in sorted(groups.values(), key=_urgency):
        _print_group(remote, group)
        print()


def state_of(finding: Finding) -> str:
    return finding.ending or ("silenced" if finding.silenced_until else finding.severity)


def _urgency(group: list[Finding]) -> tuple[bool, bool, str, int, float]:
    first = group[0]
    return bool(first.ending), bool(first.silenced_until), first.severity, -len(group), -first.since


def _print_group(remote: Remote, group: list[Finding]) -> None:
    first = min(group, key=lambda finding: finding.since)
    nodes = {finding.node for finding in group}
    where = remote.folded(nodes) + (f" ({counted(len(nodes), 'node')})" if len(nodes) > 1 else "")
    print_line(styled(state_of(first)), f"  {first.kind}  ", (where, "bold"))
    varies = any((f.summary, f.observed) != (first.summary, first.observed) for f in group)
    print_line("  ", remote.names.in_text(first.summary + (f" (on {first.node}; the others are alike)" * varies)))
    ended, silenced = max(f.ended or 0 for f in group), min(f.silenced_until or 0 for f in group)
    fields = {
        "expected": first.expected,
        "observed": first.observed,
        "since": f"{times.date(first.since)} ({times.ago(first.since)})",
        "also changed": _also_changed(group),
        "ended": times.date(ended) if ended else "",
        "silenced": f"until {times.date(silenced)}; it is {first.severity}" if silenced and not ended else "",
        "next step": "" if ended else first.next_step,
        "cohort": ", ".join(sorted({finding.cohort for finding in group})),
        "signature": first.signature + (f"  finding {first.id}" if len(group) == 1 else ""),
    }
    print_fields({name: remote.names.in_text(text) for name, text in fields.items()})


def _also_changed(group: list[Finding]) -> str:
    counts = Counter(change for finding in group for change in finding.also_changed).most_common(MAX_CONTEXTS)
    return "; ".join(change + (f" (on {count:,})" if count < len(group) else "") for change, count in counts)
