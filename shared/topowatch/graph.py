"""Sets of things that pairs join."""

from collections.abc import Iterable


def components(pairs: Iterable[tuple[str, str]]) -> list[set[str]]:
    found: dict[str, set[str]] = {}
    for a, b in pairs:
        smaller, larger = sorted((found.setdefault(a, {a}), found.setdefault(b, {b})), key=len)
        if smaller is not larger:
            larger |= smaller
            found.update(dict.fromkeys(smaller, larger))
    return list({id(members): members for members in found.values()}.values())
