"""Identifiers that only their place gives away: after a label, in a column, in a log prefix, prompt or path.

All text here is in lower case.
"""

import re
from collections.abc import Iterator

from topowatch.sanitize.spans import Kind, Span
from topowatch.sanitize.words import is_blank_value, is_tool_word

# What stands between a key and its value in plain text, JSON, XML elements and attributes, and hwloc's infos.
_IS = r"""(?:" value=|\\?["']?[ \t]{0,80}[:=]| ?\.{2,80}|>(?=\S))[ \t]{0,80}(?:\\?["'])?"""
_HOST = r"[a-z](?:[\w.-]|\[\d[\d,-]{0,999}\]){0,252}(?<![.-])"
_HOSTS = rf"(?P<list>{_HOST}(?:(?::\d+)?,{_HOST}(?![\w=-]))*)"
_NUMBERED = r"(?=[\w.-]{0,62}[\d.\[-])"
_USER = r"[^\W\d][\w.-]{0,63}(?<![.-])"
_START = r"(?<![\w.-])"
_VALUE = r"""(?:gpu-|mig-)?(?P<it>[^\s"'<>,;()\\]{4,}(?: (?=[a-z-]*\d)[\w.-]+(?![\w.-]|[:=]))*)"""

_ID_KEYS = (
    r"serial(?:[ _-]?(?:number|num|no))?|(?<![a-z])s/?n|(?:asset|service)[ _-]?tag|guid|uuid|host_?hash|\bpdi"
    r"|(?:unique|hive|machine|boot|instance|vm|provider|ec)[ _-]?id"
)
_HOST_KEYS = r"host[ _]?name|fqdn|node[ _]?(?:name|list|addr|desc(?:ription)?)|batch_?host|allocnode:sid|remote_host"
_LOOSE_HOST_KEYS = r"(?<![a-z/])(?<!per_)(?:hosts?|nodes?|server|peer|master_addr)"
_USER_KEYS = r"(?<![a-z])(?:user(?:[ _]?(?:name|id))?|mailuser|logname|owner|account|group(?:id|_name))"
_BENCHMARK = r"\b(?:(?:ib|cxi)_[a-z]+_(?:bw|lat)|iperf3?)(?: +[\w=.:-]{1,80}){0,40}?"
_INTERFACE = r"(?:if\d|eth\d|en[opsx]\d|ib[ps]?\d|bond\d|tty|none|sha256)"

# A pattern is compiled and tried only on text that holds one of its cues. `it` or `list` is what goes.
_PLACES: list[tuple[Kind, str, str]] = [
    ("ID", "serial|sn|s/n|tag|id|hash|pdi", rf"(?:{_ID_KEYS}){_IS}{_VALUE}"),
    ("ID", "serial|id ", rf"(?:{_ID_KEYS}) (?P<it>(?=[a-z-]{{0,40}}\d)[\w-]{{6,}})"),
    ("LID", '] ==|] "', r'\b(?P<it>\d{1,5}) +\d{1,3}\[[ \d]{1,4}\] (?:==|")'),
    ("LID", "lid", rf"(?<![a-z])(?:[sd]|sm|base)?lid(?:{_IS}|[ \t]{{1,80}})(?P<it>0x[0-9a-f]+|\d+)\b"),
    ("HOST", "host|node|fqdn", rf"(?:{_HOST_KEYS}){_IS}{_HOSTS}"),
    ("HOST", "host|node|server|peer|master", rf"{_LOOSE_HOST_KEYS}{_IS}{_NUMBERED}{_HOSTS}"),
    ("HOST", 'hosts"|nodes"', rf'"(?:hosts|nodes)":\s*\[\s*"(?P<list>{_HOST}(?:",\s*"{_HOST})*)'),
    # NCCL and nccl-tests, Open MPI and UCX, Intel MPI, nvbandwidth
    ("HOST", "nccl", rf"{_START}(?P<it>{_HOST})(?::\d+:\d+ \[\d+\] nccl|: test nccl)"),
    ("HOST", "pid", rf"\bpid:? +\d+,? on +(?:node +|host +)?(?P<it>{_HOST})"),
    ("HOST", " pid ", rf"\.\. (?P<it>{_HOST}) pid \d"),
    ("HOST", "[", rf"(?<![\w\]])\[(?![0-9a-f]{{4}}:[0-9a-f]{{4}}\])(?P<it>{_HOST}):\d{{3,}} *(?::\d[\d:]*)?\]"),
    ("HOST", "mpi startup", rf"mpi startup\(\): +\d+ +\d+ +(?P<it>{_HOST})"),
    ("HOST", "process ", rf"process \d+ \((?P<it>{_HOST})\):"),
    # Slurm and pdsh
    ("HOST", "bind", rf"(?:cpu|mem)[-_]bind\S{{0,40}} +- +(?P<it>{_HOST}),"),
    ("HOST", "srun: ", rf"srun: error: (?P<it>{_HOST}): task"),
    ("HOST", "slurm", rf"/(?P<it>{_HOST})_slurmstepd"),
    ("HOST", "/slurm_", rf"/slurm_(?P<it>{_HOST})/uid_"),
    ("HOST", ": ", rf"(?m)^(?!{_INTERFACE})(?P<prefix>[a-z][0-9a-z-]{{0,60}}\d\d): "),
    # InfiniBand node descriptions
    (
        "HOST",
        '# "|] "',
        rf'(?:#|\d\[[ \d]{{1,4}}\]) "(?:mf0;)?(?!mellanox|infiniscale|quantum|switchx|mt\d{{4}})(?P<it>{_HOST})',
    ),
    ("HOST", "mf0;", rf"mf0;(?P<it>{_HOST})"),
    ("HOST", "hca-|mlx|hfi1", rf"""(?:["']|ca: )[ ]{{0,80}}(?P<it>{_HOST}) (?:hca-\d+|(?:mlx\d|hfi1)_\d+)["':]"""),
    # syslog, uname, /etc/hosts, commands and URLs
    (
        "HOST",
        ": ",
        rf"(?m)^(?:[a-z]{{3}} [ \d]\d |\d{{4}}-\S{{5}}t)\d\d:\d\d:\S{{2,20}} (?P<it>{_HOST}) [\w./@\[\]-]+: ",
    ),
    ("HOST", "linux ", rf"(?m)(?:^|\")linux (?!version|kernel)(?P<it>{_HOST}) \d+\.\d+\.\d"),
    ("HOST", "\n", rf"(?m)^(?:\d{{1,3}}\.){{3}}\d{{1,3}}[ \t]+(?P<list>{_HOST}(?:[ \t]+{_HOST}){{0,8}})[ \t]*$"),
    ("HOST", "connect", rf"connect(?:ing|ed|ion)? (?:to|from) (?:host (?P<it>{_HOST})|{_NUMBERED}(?P<list>{_HOST}))"),
    ("HOST", "connect", rf"connect to (?P<it>{_HOST})(?::| port )\d"),
    ("HOST", "ssh |ping |host |-w |-h |list ", rf"(?<!\S)(?:ssh|ping|-?-host|-w|-h|--nodelist) +{_NUMBERED}{_HOSTS}"),
    ("HOST", "_bw |_lat |iperf", rf"{_BENCHMARK}(?<!-d)(?<!-dev) +{_NUMBERED}(?P<prefix>{_HOST})(?!\S)"),
    ("HOST", "on node |on host ", rf"\bon (?:node|host) {_NUMBERED}(?P<prefix>{_HOST})"),
    ("HOST", "://", r"(?:https?|ssh|tcp)://(?P<it>[a-z][\w-]{0,62})(?![\w.@-])"),
    ("HOST", "@", rf"\w@(?!{_INTERFACE})(?P<it>{_HOST})"),
    ("USER", "@", rf"{_START}(?P<it>{_USER})@(?!{_INTERFACE})(?:[a-z]|\d+\.\d+\.\d+\.\d)"),
    ("USER", "user|logname|owner|account|group", rf"{_USER_KEYS}{_IS}(?P<it>{_USER})"),
    ("USER", " for ", rf"(?:for user|publickey for|password for) (?!user |invalid )(?P<it>{_USER})"),
    (
        "USER",
        "/home|/u|/people|/scratch",
        rf"/(?:homes?\d*|users|u\d?|people|scratch\d*)\\?/(?:(?:[a-z]|\d+)\\?/)?(?!users\b|home\b)(?P<it>{_USER})",
    ),
]
_COLUMNS: list[tuple[Kind, str]] = [
    ("ID", _ID_KEYS),
    ("HOST", rf"{_HOST_KEYS}|hostnames|nodelist\(reason\)|host|node"),
    ("USER", _USER_KEYS),
    ("LID", "lid"),
]


def by_place(text: str) -> Iterator[Span]:
    for kind, cues, pattern in _PLACES:
        if any(cue in text for cue in cues.split("|")):
            for found in re.finditer(pattern, text):
                yield from ((start, end, kind) for start, end in _named(found) if not _is_blank(text, start, end))
    if "\n" in text:
        yield from _in_columns(text)


def _named(found: re.Match[str]) -> list[tuple[int, int]]:
    """A `prefix` is a place where a device's name may stand as well as a host's."""
    group = found.lastgroup or 0
    if group == "list":
        return [name.span() for name in re.compile(_HOST).finditer(found.string, *found.span(group))]
    return [] if group == "prefix" and is_tool_word(found[group]) else [found.span(group)]


def _is_blank(text: str, start: int, end: int) -> bool:
    return is_blank_value(text[start:end]) or text.startswith("n/a", start)


def _in_columns(text: str) -> Iterator[Span]:
    """Tables such as squeue's or `nvidia-smi --format=csv`. One ends at the first line that has fewer cells."""
    columns: dict[int, Kind] = {}
    width, cell = 0, re.compile(r"\S+")
    for line in re.finditer(r".+", text):
        if not re.search(r"[\d=]", line[0]) and re.search("serial|id|host|node|user|tag|account", line[0]):
            # An empty cell counts too, or the cells after it would shift.
            pattern = r"(?:^|(?<=[,|]))[^,|]*" if re.search("[,|]", line[0]) else r"\S+"
            titles = re.findall(pattern, line[0])
            if found := _column_kinds(titles):
                columns, width, cell = found, len(titles), re.compile(pattern)
                continue
        cells = list(cell.finditer(line[0])) if columns else []
        if len(cells) < width:
            columns = {}
        for index, kind in columns.items():
            value = cells[index][0].strip(' \t\r"')
            if _fits(kind, value):
                start = line.start() + cells[index].start() + cells[index][0].index(value)
                yield start, start + len(value), kind


def _column_kinds(titles: list[str]) -> dict[int, Kind]:
    """A sentence is no header, though it may hold the word `node` or `user`."""
    if {"the", "a", "to", "of", "is", "on", "for", "in"} & set(titles) or titles[-1].endswith((".", ":")):
        return {}
    bare = [title.strip(' \t\r"') for title in titles]
    return {index: kind for index, title in enumerate(bare) for kind, keys in _COLUMNS if re.fullmatch(keys, title)}


def _fits(kind: Kind, value: str) -> bool:
    pattern = {"HOST": rf"{_NUMBERED}{_HOSTS}", "USER": _USER, "LID": r"0x[0-9a-f]+|\d+"}.get(kind, r"[\w:.-]{6,}")
    return bool(re.fullmatch(pattern, value)) and not is_blank_value(value)
