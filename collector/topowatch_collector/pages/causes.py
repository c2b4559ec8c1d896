"""One cause often raises a finding of two kinds: it is a change, and it is wrong on its face. People see it once."""

from collections.abc import Iterable

from topowatch.problem import KINDS
from topowatch.records import Finding


def together(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The most urgent first, and in each the finding that tells of a change."""
    groups: dict[object, list[Finding]] = {}
    for finding in sorted(findings, key=lambda f: (bool(f.silenced_until), f.severity, KINDS.index(f.kind), -f.since)):
        groups.setdefault((finding.devices or finding.id, finding.next_step), []).append(finding)
    return list(groups.values())
