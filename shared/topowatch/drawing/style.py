"""The picture's measures and looks. A fault has a badge, dashes and words, so colour only repeats them."""

from topowatch.problem import Severity
from topowatch.svg import element, text

MARGIN, ROW, BOX_HEIGHT = 10, 38, 32
NUMA_WIDTH, SWITCH_WIDTH, DEVICE_WIDTH, WIRE = 66, 46, 178, 42

_PALETTES = {
    "paper": ("#ffffff", "#171c23"),
    "socket": ("#f4f6f8", "#1f252e"),
    "ink": ("#1b2330", "#e4e9f0"),
    "faint": ("#566273", "#a0abba"),
    "wire": ("#98a3b2", "#667283"),
    "gpu": ("#e2ecfb", "#22354f"),
    "link": ("#2563c4", "#78aefc"),
    "critical": ("#c2231a", "#ff8a80"),
    "critical-wash": ("#fdeceb", "#43211f"),
    "warning": ("#8f5a00", "#f2bd55"),
    "warning-wash": ("#fdf3dc", "#3b2f14"),
}
_LOOKS = """
.drawing .paper{{fill:{paper}}}
.drawing text{{fill:{ink}}}
.drawing .small{{fill:{faint}}}
.drawing .socket{{fill:{socket}}}
.drawing .box{{fill:{paper};stroke:{wire}}}
.drawing .gpu{{fill:{gpu};stroke:{link}}}
.drawing .wire{{stroke:{wire}}}
.drawing .link{{stroke:{link}}}
.drawing .count{{fill:{link}}}
.drawing path.critical,.drawing rect.critical{{stroke:{critical}}}
.drawing path.warning,.drawing rect.warning{{stroke:{warning}}}
.drawing rect.critical{{fill:{critical-wash}}}
.drawing rect.warning{{fill:{warning-wash}}}
.drawing text.critical,.drawing .badge.critical{{fill:{critical}}}
.drawing text.warning,.drawing .badge.warning{{fill:{warning}}}
.drawing .badge,.drawing .sign{{stroke:{paper}}}
"""
_SHAPES = """
.drawing{font:12px system-ui,sans-serif}
.drawing .name,.drawing .count,.drawing text.critical,.drawing text.warning{font-weight:600}
.drawing .small,.drawing .count{font-size:10px}
.drawing path{fill:none;stroke-linejoin:round}
.drawing .wire{stroke-width:1.25px}
.drawing path.critical,.drawing path.warning{stroke-width:2.5px;stroke-dasharray:5 3}
.drawing rect.critical,.drawing rect.warning{stroke-width:2px}
.drawing .lost{stroke-dasharray:5 3}
.drawing .sign{stroke-width:1.8px;stroke-linecap:round}
"""
_LIGHT, _DARK = (_LOOKS.format_map({name: both[dark] for name, both in _PALETTES.items()}) for dark in (0, 1))
STYLE = f"{_SHAPES}{_LIGHT}@media (prefers-color-scheme:dark){{{_DARK}}}"


def badge(x: float, y: float, severity: Severity) -> str:
    """A cross in a disc, or an exclamation mark in a triangle."""
    if severity == "critical":
        shape, sign = element("circle", r=8, class_="badge critical"), "M-3-3L3 3M3-3L-3 3"
    else:
        shape, sign = element("polygon", points="0,-10 10,7 -10,7", class_="badge warning"), "M0-3.5V.5M0 4V4.1"
    return element("g", shape, element("path", d=sign, class_="sign"), transform=f"translate({x:g} {y:g})")


def small(x: float, y: float, words: str, anchor: str = "start") -> str:
    return text(x, y, words, class_="small", text_anchor=anchor)
