"""SVG elements, in which all text stays text."""

from collections.abc import Iterable
from html import escape


def element(name: str, *children: str, **attributes: object) -> str:
    """The children are markup. `class_` and `text_anchor` stand for `class` and `text-anchor`."""
    pairs = "".join(f' {key.strip("_").replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items())
    return f"<{name}{pairs}>{''.join(children)}</{name}>" if children else f"<{name}{pairs}/>"


def text(x: float, middle: float, words: str, **attributes: object) -> str:
    return element("text", _escaped(words), x=x, y=middle + 4, **attributes)


def tooltip(words: str) -> str:
    return element("title", _escaped(words))


def document(width: float, height: float, title: str, parts: Iterable[str], **attributes: object) -> str:
    size = {"width": width, "height": height, "viewBox": f"0 0 {width:g} {height:g}"}
    body = "\n".join(["", tooltip(title), *parts, ""])
    return element("svg", body, xmlns="http://www.w3.org/2000/svg", role="img", **size, **attributes) + "\n"


def _escaped(value: object) -> str:
    words = f"{value:g}" if isinstance(value, float) else str(value)
    # XML has no way to hold a control character.
    return escape(words if words.isprintable() else "".join(c if c.isprintable() else "?" for c in words))
