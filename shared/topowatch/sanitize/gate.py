"""The last gate: no inventory or report leaves a node but through it."""

from functools import cache
from typing import Any, TypeVar, get_args

from msgspec import Struct, structs

from topowatch.fields import MAX_TEXT, FreeText
from topowatch.sanitize.known import Identifiers
from topowatch.sanitize.scrubber import Scrubber
from topowatch.sanitize.spans import Placeholders
from topowatch.wire import Versions

R = TypeVar("R", bound=Struct)


class Gate:
    """Pass an inventory and its reports through the same gate, so that their names match."""

    def __init__(self, identifiers: Identifiers) -> None:
        placeholders = Placeholders()
        # Numbered now, so that a device named after its MAC address is called the same in every cycle and process.
        for value in identifiers.ids:
            placeholders.of("ID", value)
        self._scrubber = Scrubber(identifiers, placeholders)
        self._cleaned: dict[tuple[str, bool], str] = {}
        self._originals: dict[str, str] = {}

    def clean(self, record: R) -> R:
        """The same record with every `FreeText` field scrubbed."""
        versions = isinstance(record, Versions)
        fields = _fields_with_text(type(record))
        return structs.replace(record, **{name: self._value(getattr(record, name), versions) for name in fields})

    def _value(self, value: object, versions: bool) -> object:
        if isinstance(value, str):
            if (value, versions) not in self._cleaned:
                self._cleaned[value, versions] = self._distinct(value, self._scrubber.scrub(value, versions=versions))
            return self._cleaned[value, versions]
        if isinstance(value, Struct):
            return self.clean(value)
        if isinstance(value, tuple | list):
            # From a generator, Python 3.10 makes an empty tuple that is not `()`, and msgspec would then encode it.
            return tuple([self._value(item, versions) for item in value])
        return value

    def _distinct(self, original: str, scrubbed: str) -> str:
        """Within the field's bound, and unlike what any other text became."""
        text, count = scrubbed[:MAX_TEXT], 1
        while self._originals.setdefault(text, original) != original:
            count += 1
            text = f"{scrubbed[: MAX_TEXT - len(str(count)) - 1]}-{count}"
        return text


@cache
def _fields_with_text(record_type: type[Struct]) -> tuple[str, ...]:
    return tuple(field.name for field in structs.fields(record_type) if _holds_text(field.type))


def _holds_text(annotation: Any) -> bool:
    if isinstance(annotation, type(Struct)):
        return bool(_fields_with_text(annotation))
    return annotation == FreeText or any(map(_holds_text, get_args(annotation)))
