"""Finds what is known to identify a node, in any spelling and even inside a longer word."""

from collections.abc import Iterator

from msgspec import Struct

from topowatch.sanitize.names import with_domain
from topowatch.sanitize.spans import SEPARATORS, Span, compact, folded
from topowatch.sanitize.words import is_blank_value, is_tool_word

MIN_ID_LENGTH = 6
"""A shorter serial number could be any figure."""


class Identifiers(Struct, frozen=True, kw_only=True):
    hosts: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    """IPv4 and IPv6."""
    ids: tuple[str, ...] = ()
    """MAC addresses, GUIDs, UUIDs, serial numbers, asset tags, machine and instance ids."""


class Known:
    def __init__(self, identifiers: Identifiers) -> None:
        short_names = {folded(host).partition(".")[0] for host in identifiers.hosts}
        self._hosts = [name for name in short_names if _is_distinctive(name)]
        self._addresses = {
            folded(address).replace(".", separator) for address in identifiers.addresses for separator in SEPARATORS
        } - {""}
        ids = {compact(folded(value)).removeprefix("0x") for value in identifiers.ids}
        self._ids = [value for value in ids if len(value) >= MIN_ID_LENGTH and not is_blank_value(value)]

    def find(self, lower: str) -> Iterator[Span]:
        for host in self._hosts:
            for start, end in _occurrences(lower, host):
                if not lower[end : end + 1].isdigit():
                    yield start, with_domain(lower, end), "HOST"
        for address in self._addresses:
            for start, end in _occurrences(lower, address):
                if not lower[start - 1 : start].isdigit() and not lower[end : end + 1].isdigit():
                    yield start, end, "IP"
        squeezed = compact(lower)
        hits = [hit for value in self._ids for hit in _occurrences(squeezed, value)]
        places = [index for index, character in enumerate(lower) if character not in SEPARATORS] if hits else []
        yield from ((places[start], places[end - 1] + 1, "ID") for start, end in hits)


def _is_distinctive(name: str) -> bool:
    """So unlike other words that it is no accident inside one."""
    enough = 8 if name.isalpha() else 5
    return (
        len(name) >= enough
        and bool(name.strip("0123456789abcdef"))
        and not (is_tool_word(name) or is_blank_value(name))
    )


def _occurrences(text: str, word: str) -> Iterator[tuple[int, int]]:
    start = text.find(word)
    while start >= 0:
        yield start, start + len(word)
        start = text.find(word, start + 1)
