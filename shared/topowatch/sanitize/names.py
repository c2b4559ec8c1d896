"""Finds given names, and the host names that differ from one only in digits.

Each word of the text is looked up, so the time does not grow with the number of names.
"""

import re
from collections.abc import Iterator

from topowatch.sanitize.spans import Kind, Span
from topowatch.sanitize.words import is_blank_value, is_tool_word

MAX_PARTS = 12
_RANGE = r"\[(?=0\d|\d+[,-])[\d,-]+\]"
_PART = rf"(?:[^\W_]+|{_RANGE})+"
_CHAIN = rf"[\w.-]+(?:{_RANGE}[\w.-]*)*"
_DOMAIN = r"(?:\.(?!(?:log|txt|xml|json|csv|out|err|scope|x86|aarch64|el\d+)(?![a-z]))[a-z][0-9a-z-]*)*"
_HOST_BEFORE = r"(?:@|://|\b(?:on|to|from|ssh|ping|host|-[whHc]) +)\Z"
_HOST_AFTER = r"(?![\w/\[-]|[ \t]+\d|\.\d)"


class Names:
    def __init__(self) -> None:
        self._kinds: dict[str, Kind] = {}
        self._peer_lengths: dict[str, int] = {}
        self._part_counts: set[int] = set()

    def copy(self) -> "Names":
        names = Names()
        names._kinds |= self._kinds
        names._peer_lengths |= self._peer_lengths
        names._part_counts |= self._part_counts
        return names

    def add(self, kind: Kind, name: str) -> None:
        name = first_of_range(name).strip("._-")
        if is_blank_value(name):
            return
        self._register(kind, name)
        if kind == "HOST" and any(map(str.isalpha, name)):
            short, _, domain = name.partition(".")
            self._register(kind, short)
            if "." in domain:
                self._register(kind, domain)
            if any(map(str.isalpha, short)):
                self._peer_lengths[_without_digits(short)] = len(short)

    def _register(self, kind: Kind, name: str) -> None:
        self._kinds.setdefault(name, kind)
        self._part_counts.add(min(MAX_PARTS, len(re.findall(_PART, name))))

    def find(self, text: str, lower: str) -> Iterator[Span]:
        seen: dict[str, list[Span]] = {}
        for chain in re.finditer(_CHAIN, lower) if self._kinds else ():
            if chain[0].isdigit() and chain[0] not in self._kinds:
                continue
            written = text[chain.start() : chain.end()]
            if written not in seen:
                seen[written] = list(self._in_chain(written, chain[0]))
            for offset, end_offset, kind in seen[written]:
                start, end = chain.start() + offset, chain.start() + end_offset
                if not self._is_ambiguous(lower[start:end]) or (kind == "HOST" and _stands_as_host(text, start, end)):
                    yield start, with_domain(lower, end) if kind == "HOST" else end, kind

    def _in_chain(self, written: str, chain: str) -> Iterator[Span]:
        """A name may be any run of the parts of a word such as `run_tern07-a.log`."""
        parts = [part.span() for part in re.finditer(_PART, chain)]
        for count in self._part_counts - {0}:
            for (start, _), (_, end) in zip(parts, parts[count - 1 :], strict=False):
                if kind := self._kind_of(written[start:end], first_of_range(chain[start:end])):
                    yield start, end, kind

    def _kind_of(self, written: str, name: str) -> Kind | None:
        if name in self._kinds:
            return self._kinds[name]
        length = self._peer_lengths.get(_without_digits(name))
        if length is None:
            # `tern07ib` is an interface of `tern07`.
            stem = re.fullmatch(r"([a-z]{3}.*\d\d)[a-z]{1,4}\d?", name)
            return self._kind_of(written, stem[1]) if stem and not is_tool_word(stem[1]) else None
        if len(name) > length + 3:
            return None
        # With so few letters, capitals are a part number: `MT4129` is no peer of `mt01`.
        return "HOST" if written.islower() or sum(map(str.isalpha, name)) > 2 else None

    def _is_ambiguous(self, name: str) -> bool:
        name = first_of_range(name)
        return is_tool_word(name) or (len(name) < 4 and name not in self._kinds)


def with_domain(lower: str, end: int) -> int:
    """Where a host name ends, with its domain. A file's extension is not one."""
    found = re.compile(_DOMAIN).match(lower, end, end + 253) if lower.startswith(".", end) else None
    return found.end() if found else end


def first_of_range(name: str) -> str:
    return re.sub(r"\[(\d+)[\d,-]*\]", r"\1", name) if "[" in name else name


def _without_digits(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _stands_as_host(text: str, start: int, end: int) -> bool:
    """Tools write `GPU1` and `NODE` in capitals, and follow `node` with its number."""
    if not text[start:end].islower():
        return False
    before, after = text[max(0, start - 200) : start].rpartition("\n")[2], text[end : end + 40].partition("\n")[0]
    if not before:
        return bool(re.match(r"\s*\Z|: +[^\d\s]|:\d+:\d|:[~/]", after))
    ends_a_command = not after.strip() and re.search(r"[$#] \w.* (?!-d )\S+ \Z|_(?:bw|lat) \Z", before)
    return bool(ends_a_command or (re.search(_HOST_BEFORE, before) and re.match(_HOST_AFTER, after)))
