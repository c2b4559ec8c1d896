"""Templates to responses."""

import base64
import hashlib
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from topowatch.drawing.style import STYLE
from topowatch.text import counted, date
from topowatch.wire import digest
from topowatch_collector.pages.charts import figure

ASSETS = {"pages.css": "text/css", "pages.js": "text/javascript"}
_CONTENTS = {name: (files(__package__) / "static" / name).read_bytes() for name in ASSETS}
_DRAWING_STYLE = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
_HEADERS = {
    # With no connect-src, a script has no way to send a host name.
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{_DRAWING_STYLE}'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_UNITS = {"day": 86400, "hour": 3600, "minute": 60}


def page(template: str, context: dict[str, object], status: int = 200) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(context), status, _HEADERS)


def asset(name: str) -> Response:
    headers = _HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_CONTENTS[name], headers=headers, media_type=ASSETS[name])


def link(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= 2 * size), "second")
    return counted(int(max(seconds, 0) / _UNITS.get(unit, 1)), unit)


def _prose(words: str) -> Markup:
    """Advice, with what stands in backticks as code."""
    parts = enumerate(words.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "counted": counted,
    "date": date,
    "duration": _duration,
    "thousands": "{:,.0f}".format,
    "figure": figure,
    "prose": _prose,
}
_TEMPLATES.globals |= {"link": link, "assets": digest(b"".join(_CONTENTS.values()))[:12]}
