"""Replaces the identifiers in free text."""

from topowatch.sanitize.columns import by_column
from topowatch.sanitize.known import MIN_ID_LENGTH, Identifiers, Known
from topowatch.sanitize.labels import by_place
from topowatch.sanitize.names import Names
from topowatch.sanitize.shapes import by_shape, domain_names
from topowatch.sanitize.spans import Placeholders, Span, folded
from topowatch.text import plain


class Scrubber:
    """Gives an identifier the same placeholder in every text."""

    def __init__(self, identifiers: Identifiers, placeholders: Placeholders) -> None:
        self._placeholders = placeholders
        self._known = Known(identifiers)
        self._names = Names()
        for host in identifiers.hosts:
            self._names.add("HOST", folded(host.strip()))
        for user in identifiers.users:
            self._names.add("USER", folded(user))

    def scrub(self, text: str, *, versions: bool = False) -> str:
        lower = folded(text)
        placed, domains = [*by_place(lower), *by_column(lower)], list(domain_names(lower))
        # The first label of `wiki.example.org` is a plain word, which may stand elsewhere for other reasons.
        numbered = [span for span in domains if not lower[span[0] : span[1]].partition(".")[0].isalpha()]
        spans = [
            *by_shape(lower, versions=versions),
            *placed,
            *domains,
            *self._known.find(lower),
            *_with_learned(self._names, lower, placed + numbered).find(text, lower),
        ]
        return self._placeholders.put_in(text, spans)


def _with_learned(known: Names, lower: str, placed: list[Span]) -> Names:
    """What one place shows to be an identifier is one in the rest of the text too."""
    names = known.copy()
    for kind, name in dict.fromkeys((kind, lower[start:end]) for start, end, kind in placed):
        if kind in ("HOST", "USER") or (kind == "ID" and len(name) >= MIN_ID_LENGTH):
            names.add(kind, name)
    return names


def scrub(text: str, identifiers: Identifiers | None = None) -> str:
    """The text without identifiers: those given, their peers, and all that a shape or a place gives away.

    Terminal colours go too, since they can split a name.
    """
    return Scrubber(identifiers or Identifiers(), Placeholders()).scrub(plain(text))
