"""A node's drift from its baseline, and what sets it apart from its cohort, as problems."""

from topowatch.compare.cache import sheet_cache
from topowatch.compare.causes import causes_of
from topowatch.compare.diff import changes_between
from topowatch.compare.relabel import aligned
from topowatch.compare.sheet import Fact, Sheet
from topowatch.compare.wording import problem_of
from topowatch.problem import Change, Problem


@sheet_cache
def drift(baseline: Sheet, known: Sheet) -> tuple[Problem, ...]:
    causes = causes_of(changes_between(baseline, known), baseline, known)
    return tuple(problem_of("topology-drift", cause, baseline, known) for cause in causes)


@sheet_cache
def departures(norm: Sheet, sheet: Sheet) -> frozenset[Change]:
    return frozenset(changes_between(norm, aligned(norm, sheet)))


@sheet_cache
def outliers(norm: Sheet, baseline: Sheet, known: Sheet, excused: frozenset[Fact]) -> tuple[Problem, ...]:
    """Only what the baseline has too: a change since then is drift, and one finding is enough."""
    lasting = departures(norm, known) & departures(norm, baseline)
    changes = [change for change in lasting if (change.subject, change.property, change.after) not in excused]
    changes.sort(key=lambda change: (change.subject, change.property))
    sheet = aligned(norm, known)
    return tuple(problem_of("topology-outlier", cause, norm, sheet) for cause in causes_of(changes, norm, sheet))


def is_norm(problem: Problem, norm: Sheet, baseline: Sheet, known: Sheet) -> bool:
    """Whether taking this drift into the baseline leaves the node closer to its cohort, and in nothing further."""
    moved = baseline.applied(problem.changes, known.labels)
    was, would_be = departures(norm, baseline), departures(norm, moved)
    return bool(was - would_be) and departures(norm, known).isdisjoint(would_be - was)
