"""An XML document inside other text, with the line of each element for messages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from topowatch.cpulist import MAX_CPUS, cpus_of_mask
from topowatch.errors import InputError
from topowatch.text import plain

MAX_DEPTH = 64


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    text: list[str] = field(default_factory=list)

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def find(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def walk(self) -> Iterator["Element"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def error(self, cause: str) -> InputError:
        return InputError(f"line {self.line}: {cause}")

    def mask(self, name: str) -> frozenset[int]:
        """The bits set in an attribute such as `0x000000ff,,0xffff0000`: 32 to a word, the highest word first."""
        words = self.get(name).split(",")
        if len(words) * 32 > MAX_CPUS or not all(re.fullmatch(r"(0x)?[0-9a-fA-F]{0,8}", word) for word in words):
            raise self.error(f"{name} is not a CPU mask")
        return cpus_of_mask(int("".join(word.removeprefix("0x").zfill(8) for word in words), 16))


def parse_document(text: str, root: str) -> Element:
    """Only the root element is parsed. So no DTD is read, and no entity can be defined or fetched."""
    text = plain(text)
    opening = re.compile(rf"<{root}(\s[^<>]*)?>\s*(<|\Z)")
    start = opening.search(text)
    if not start:
        raise InputError(f"no <{root}> element found: the XML is cut short or damaged")
    body, closing, after = text[start.start() :].partition(f"</{root}>")
    if opening.search(after):
        raise InputError(f"more than one <{root}> document; give one at a time")
    return _parse("\n" * text.count("\n", 0, start.start()) + body + closing, whole=bool(closing))


def _parse(document: str, *, whole: bool) -> Element:
    parser = expat.ParserCreate()
    open_elements = [Element("", {}, 0)]

    def begin(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, parser.CurrentLineNumber)
        if len(open_elements) > MAX_DEPTH:
            raise element.error(f"the XML is nested more than {MAX_DEPTH} deep")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    parser.buffer_text = True
    parser.StartElementHandler = begin
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda data: open_elements[-1].text.append(data)
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        cause = "damaged" if whole else "cut short"
        raise InputError(f"line {error.lineno}: the XML is {cause}: {expat.ErrorString(error.code)}") from None
    return open_elements[0].children[0]
