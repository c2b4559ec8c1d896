"""Identifiers that only their place gives away: after a label, or in a log prefix, prompt or path.

All text here is in lower case.
"""

import re
from collections.abc import Iterator

from topowatch.sanitize.spans import Kind, Span
from topowatch.sanitize.words import is_blank_value, is_tool_word

# What stands between a key and its value in plain text, JSON, XML elements and attributes, and hwloc's infos.
_IS = r"""(?:" value=|\\?["']?[ \t]{0,80}[:=]\.{0,80}| ?\.{2,80}|>(?=\S))[ \t]{0,80}(?:\\?["'])?"""
_HOST = r"[a-z](?:[\w.-]|\[\d[\d,-]{0,999}\]){0,252}(?<![.-])"
HOST_LIST = rf"(?P<list>{_HOST}(?:(?::\d+)?,{_HOST}(?![\w=-]))*)"
NUMBERED = r"(?=[\w.-]{0,62}[\d.\[-])"
_COUNTED_HOST = r"[a-z][0-9a-z-]{0,60}\d\d"
USER_NAME = r"[^\W\d][\w.-]{0,63}(?<![.-])"
_START = r"(?<![\w.-])"
_END = r"(?![\w-]|\.\d)"
_VALUE = r"""(?:gpu-|mig-)?(?!gpu-|mig-)(?P<it>[^\s"'<>,;()\\]{4,}(?: (?=[a-z-]*\d)[\w.-]+(?![\w.-]|[:=]))*)"""

ID_KEYS = (
    r"serial(?:[ _-]?(?:number|num|no))?|(?<![a-z])s/?n|(?:asset|service)[ _-]?tag|guid|uuid|host_?hash|\bpdi"
    r"|(?:unique|hive|machine|boot|instance|vm|provider)[ _-]?id|\bmac(?: address)?|permanent address"
)
HOST_KEYS = (
    r"host[ _]?name|fqdn|node[ _]?(?:name|list|addr|desc(?:ription)?)|(?:batch|remote|local|submit)[ _]?host"
    r"|allocnode:sid|master_addr"
)
_LOOSE_HOST_KEYS = r"(?<![a-z/])(?<!per_)(?:hosts?|nodes?|server|peer|instance)"
USER_KEYS = r"(?<![a-z])(?:user(?:[ _]?(?:name|id))?|mailuser|logname|owner|account|group(?:id|_name))"
_BENCHMARK = r"\b(?:(?:ib|cxi)_[a-z]+_(?:bw|lat)|iperf3?)(?: +[\w=.:-]{1,80}){0,40}?"
_SYSLOG_TIME = r"(?:[a-z]{3} [ \d]\d |\d{4}-\S{5}t)\d\d:\d\d:\S{2,20}"
_UNNAMED_DEVICE = r"mellanox|infiniscale|quantum|switchx|mt\d{4}"
_HOME = r"/(?:homes?\d*|users?|u\d?|people|scratch\d*)\\?/(?:(?:[a-z]|\d+)\\?/)?(?!users?\b|home\b|task_)"
_INTERFACE = r"(?:if\d|eth\d|en[opsx]\d|ib[ps]?\d|rocep\d|bond\d|tty|none|sha256|o2ib|tcp\d?\b)"

# A pattern is compiled and tried only on text that holds one of its cues. `it` or `list` is what goes.
_PLACES: list[tuple[Kind, str, str]] = [
    ("ID", "serial|sn|s/n|tag|id|hash|pdi|mac|address", rf"(?:{ID_KEYS}){_IS}{_VALUE}"),
    ("ID", "serial|id ", rf"(?:{ID_KEYS}) (?P<it>(?=[a-z-]{{0,40}}\d)[\w-]{{6,}})"),
    ("LID", '] ==|] "', r'\b(?P<it>\d{1,5}) +\d{1,3}\[[ \d]{1,4}\] (?:==|")'),
    ("LID", ": nic 0x", r": nic (?P<it>0x[0-9a-f]+) pid"),
    ("LID", "lid", rf"(?<![a-z])(?:[sd]|sm|base)?lid(?:{_IS}|[ \t]{{1,80}})(?P<it>0x[0-9a-f]+|\d+)\b"),
    ("HOST", "host|node|fqdn|master", rf"(?:{HOST_KEYS}){_IS}{HOST_LIST}"),
    ("HOST", "host|node|server|peer|instance", rf"{_LOOSE_HOST_KEYS}{_IS}{NUMBERED}{HOST_LIST}"),
    ("HOST", 'hosts"|nodes"', rf'"(?:hosts|nodes)":\s*\[\s*"(?P<list>{_HOST}(?:",\s*"{_HOST})*)'),
    # NCCL and nccl-tests, Open MPI and UCX, Intel MPI, nvbandwidth
    ("HOST", "nccl", rf"{_START}(?P<it>{_HOST})(?::\d+:\d+ \[\d+\] nccl|: test nccl)"),
    ("HOST", "peer ", rf"peer (?P<it>{_HOST})<\d"),
    ("HOST", "pid", rf"\bpid:? +\d+,? on +(?:node +|host +)?(?P<it>{_HOST})"),
    ("HOST", " pid ", rf"\.\. (?P<it>{_HOST}) pid \d"),
    ("HOST", "[", rf"(?<![\w\]])\[(?![0-9a-f]{{4}}:[0-9a-f]{{4}}\])(?P<it>{_HOST}):\d{{3,}} *(?::\d[\d:]*)?\]"),
    ("HOST", "mpi startup", rf"mpi startup\(\): +\d+ +\d+ +(?P<it>{_HOST})"),
    ("HOST", "process ", rf"process \d+ \((?P<it>{_HOST})\):"),
    # Slurm and pdsh
    ("HOST", "bind", rf"(?:cpu|mem)[-_]bind\S{{0,40}} +- +(?P<it>{_HOST}),"),
    ("HOST", "srun: ", rf"srun: error: (?P<it>{_HOST}): task"),
    ("HOST", "[0", rf"{_START}(?=[a-z][\w-]{{0,62}}\[0\d+[,-])(?P<it>{_HOST})"),
    ("HOST", "slurm", rf"/(?P<it>{_HOST})_slurmstepd"),
    ("HOST", "/slurm_", rf"/slurm_(?P<it>{_HOST})/uid_"),
    (
        "HOST",
        ": |:~|:/|$ |ready",
        rf"(?m)^(?!{_INTERFACE})(?P<prefix>{_COUNTED_HOST})(?:: |:[~/]|\$ | +(?:not)?ready )",
    ),
    # InfiniBand node descriptions
    (
        "HOST",
        '# "|] "|ports ',
        rf'(?:#|ports \d+|\d\[[ \d]{{1,4}}\]) "(?:mf0;)?(?!{_UNNAMED_DEVICE})(?P<it>{_HOST})',
    ),
    ("HOST", "mf0;", rf"mf0;(?P<it>{_HOST})"),
    ("HOST", "hca-|mlx|hfi1", rf"""(?:["']|ca: )[ ]{{0,80}}(?P<it>{_HOST}) (?:hca-\d+|(?:mlx\d|hfi1)_\d+)["':]"""),
    # syslog, uname, /etc/hosts, commands and URLs
    ("HOST", ": ", rf"(?m)^{_SYSLOG_TIME} (?P<it>{_HOST}) [\w./@\[\]-]+: "),
    ("HOST", "linux ", rf"(?m)(?:^|\")linux (?!version|kernel)(?P<it>{_HOST}) \d+\.\d+\.\d"),
    ("HOST", "\n", rf"(?m)^(?:\d{{1,3}}\.){{3}}\d{{1,3}}[ \t]+(?P<list>{_HOST}(?:[ \t]+{_HOST}){{0,8}})[ \t]*$"),
    ("HOST", "connect", rf"connect(?:ing|ed|ion)? (?:to|from) (?:host (?P<it>{_HOST})|{NUMBERED}(?P<list>{_HOST}))"),
    ("HOST", "connect", rf"connect to (?P<it>{_HOST})(?::| port )\d"),
    ("HOST", "ssh |ping |host |-w |-h |list ", rf"(?<!\S)(?:ssh|ping|-?-host|-w|-h|--nodelist) +{NUMBERED}{HOST_LIST}"),
    ("HOST", "_bw |_lat |iperf", rf"{_BENCHMARK}(?<!-d)(?<!-dev) +{NUMBERED}(?P<prefix>{_HOST})(?!\S)"),
    ("HOST", "on |from |host |node |or ", rf"\b(?:on|from|host|node|processor) (?P<prefix>{_COUNTED_HOST}){_END}"),
    ("HOST", "ping |resolve |added '", rf"(?m)(?:^ping |resolve host(?:name)?:? |permanently added ')(?P<it>{_HOST})"),
    ("HOST", "on node |on host ", rf"\bon (?:node|host) {NUMBERED}(?P<prefix>{_HOST})"),
    ("HOST", "://", r"(?:https?|ssh|tcp)://(?P<it>[a-z][\w-]{0,62})(?![\w.@-])"),
    ("HOST", "@", rf"\w@(?!{_INTERFACE})(?P<it>{_HOST})"),
    ("USER", "@", rf"{_START}(?P<it>{USER_NAME})@(?!{_INTERFACE})(?:[a-z]|\d+\.\d+\.\d+\.\d|\d{{4}}-\d\d-)"),
    ("USER", "id=", rf"\b[ug]id=\d+\((?P<it>{USER_NAME})\)"),
    ("USER", "rw", rf"(?m)^[dl-](?:[r-][w-][xst-]){{3}}[.+]? +\d+ +(?P<it>{USER_NAME})"),
    ("USER", "~|\\users", rf"(?:(?<!\S)~|\\users\\)(?P<it>{USER_NAME})(?=[/\\])"),
    ("USER", "user|logname|owner|account|group", rf"{USER_KEYS}{_IS}(?P<it>{USER_NAME})"),
    ("USER", " for ", rf"(?:for user|publickey for|password for) (?!user |invalid )(?P<it>{USER_NAME})"),
    ("USER", "/home|/u|/people|/scratch", rf"{_HOME}(?P<it>{USER_NAME})"),
]


def by_place(text: str) -> Iterator[Span]:
    for kind, cues, pattern in _PLACES:
        if any(cue in text for cue in cues.split("|")):
            for found in re.finditer(pattern, text):
                yield from ((start, end, kind) for start, end in _named(found) if not _is_blank(text, start, end))


def _named(found: re.Match[str]) -> list[tuple[int, int]]:
    """A `prefix` is a place where a device's name may stand as well as a host's."""
    group = found.lastgroup or 0
    if group == "list":
        return [name.span() for name in re.compile(_HOST).finditer(found.string, *found.span(group))]
    return [] if group == "prefix" and is_tool_word(found[group]) else [found.span(group)]


def _is_blank(text: str, start: int, end: int) -> bool:
    return is_blank_value(text[start:end]) or text.startswith("n/a", start)
