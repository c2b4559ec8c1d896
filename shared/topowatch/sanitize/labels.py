"""Identifiers that only their place gives away: after a label, or in a log prefix, prompt or path.

All text here is in lower case.
"""

import re
from collections.abc import Iterator

from topowatch.sanitize.names import first_of_range
from topowatch.sanitize.spans import Kind, Span, on_cued_lines
from topowatch.sanitize.words import is_blank_value, is_tool_word

# What stands between a key and its value in plain text, JSON, XML elements and attributes, and hwloc's infos.
_IS = r"""(?:" value=|\\?["']?[ \t]{0,80}[:=]\.{0,80}| ?\.{2,80}|>(?=\S))[ \t]{0,80}(?:\\?["'])?"""
_HOST = r"[a-z](?:[\w.-]|\[\d[\d,-]{0,999}\]){0,252}(?<![.-])"
HOST_LIST = rf"(?P<list>{_HOST}(?:(?::\d+)?,{_HOST}(?![\w=-]))*)"
NUMBERED = r"(?=[\w.-]{0,62}[\d.\[-])"
_COUNTED_HOST = r"[a-z][0-9a-z-]{0,60}\d\d"
USER_NAME = r"[^\W\d][\w.-]{0,63}(?<![.-])"
_START = r"(?<![\w.-])"
_END = r"(?![\w-]|\.\d|:[0-9a-f]{2}:[0-9a-f]{2}\.)"
_DIGITS_FIRST = r"\d(?<![\w.:-]\d)(?<![ \t][ \t]\d)(?:\d{0,2}(?:-\d{1,3}){3}|[\d-]{0,12}[a-z][\w.-]{2,60}(?<![.-]))"
# A firmware's "System Serial Number", and the `UUID=V3:` of an adapter's product data, which names another field.
_NO_VALUE = r"[a-z ]{1,20} (?:serial number|asset tag)\s*$|v\d:"
_VALUE = r"""(?:gpu-|mig-)?(?!gpu-|mig-)(?P<it>[^\s"'<>,;()\\]{4,}(?: (?=[a-z-]*\d)[\w.-]+(?![\w.-]|[:=]))*)"""

ID_KEYS = (
    r"serial(?:[ _-]?(?:number|num|no))?|(?<![a-z])s/?n|(?:asset|service)[ _-]?tag|guid|uuid|host_?hash|\bpdi"
    r"|(?:unique|hive|machine|boot|instance|vm|provider|account|subscription)[ _-]?id"
    r"|\bmac(?: address)?|permanent address"
)
_ID_CUES = (
    "serial|sn|s/n|tag|uid|hash|pdi|mac|permanent"
    "|unique|hive|boot|instance|vmid|vm_id|vm-id|vm id|provider|account|subscription"
)
HOST_KEYS = (
    r"(?:host|computer)[ _]?name|fqdn|node[ _]?(?:name|list|addr|desc(?:ription)?)|data for node"
    r"|(?:batch|remote|local|submit|exec|slurmctld|storage|backup|dbd)[ _]?host(?:\[\d\])?"
    r"|allocnode:sid|controlmachine|(?:master|topology)_addr|nccl_comm_id"
)
_LOOSE_HOST_KEYS = r"(?<![a-z/])(?<!per_)(?:hosts?|nodes?|server|peer|instance)"
USER_KEYS = r"(?<![a-z])(?:(?:admin|mail)?user(?:[ _]?(?:name|id))?|logname|owner|account|group(?:id|_name))"
_BENCHMARK = r"\b(?:(?:ib|cxi)_[a-z]+_(?:bw|lat)|iperf3?)(?: +[\w=.:-]{1,80}){0,40}?"
_SYSLOG_TIME = r"(?:[a-z]{3} [ \d]?\d |\d{4}-\S{5}t)\d\d:\d\d:\S{2,20}|[a-z]{3} \d{4}-\S{5} \S{8} [a-z]{3,4}"
_UNNAMED_DEVICE = r"mellanox|infiniscale|quantum|switchx|mt\d{4}"
_HOME = r"/(?:homes?\d*|users?|u\d?|people|scratch\d*|spool/mail)\\?/(?:(?:[a-z]|\d+)\\?/)?(?!users?\b|home\b|task_)"
_INTERFACE = r"(?:if\d|eth\d|en[opsx]\d|ib[ps]?\d|rocep\d|bond\d|tty|none|sha256|o2ib|tcp\d?\b)"
_NO_HOST_AFTER_AT = rf"{_INTERFACE}|pts/|glibc|(?:plt|latest|[\w-]{{1,60}}\.service)\b"
_NUMBERS_AFTER_USER = rf"\d+\.\d+\.\d+\.\d|\d{{4}}-\d\d-|(?:{_DIGITS_FIRST}):[~/]"
_NODE_DESCRIPTION = rf"(?:mf0;)?(?!{_UNNAMED_DEVICE})(?P<it>{_HOST})"
_GUID = r"0x[0-9a-f]{12,16}"

# A pattern is tried on the lines that hold one of its cues. `it` or `list` is what goes.
_PLACES: list[tuple[Kind, str, str]] = [
    ("ID", _ID_CUES, rf"(?:{ID_KEYS}){_IS}(?!\s|{_NO_VALUE}){_VALUE}"),
    ("ID", _ID_CUES, rf"(?:{ID_KEYS})[ \t|]{{1,80}}(?P<it>(?=[a-z-]{{0,40}}\d)[\w-]{{6,}})"),
    ("ID", '"id"|projects/', r'(?:"id": ?"?(?=\d{17})|projects/)(?P<it>\d{10,20})\b'),
    ("LID", "ca |sw ", rf"\b(?:ca|sw) +(?P<it>\d{{1,5}}) +\d{{1,3}} {_GUID}"),
    ("LID", '] ==|] "', r'\b(?P<it>\d{1,5}) +\d{1,3}\[[ \d]{1,4}\] (?:==|")'),
    ("LID", ": nic 0x", r": nic (?P<it>0x[0-9a-f]+) pid"),
    ("LID", "nid:", r"\bnid: +(?P<it>\d+(?: \(0x[0-9a-f]+\))?)"),
    ("LID", "lid", rf"(?<![a-z])(?:[sd]|sm|base)?lid(?:{_IS}|[ \t]{{1,80}})(?P<it>0x[0-9a-f]+|\d+(?:-\d+)?)\b"),
    (
        "HOST",
        "host|node|fqdn|_addr|computer|controlmachine|comm_id",
        rf"(?:{HOST_KEYS}){_IS}(?!command not){HOST_LIST}",
    ),
    ("HOST", "host|node|server|peer|instance", rf"{_LOOSE_HOST_KEYS}{_IS}{NUMBERED}{HOST_LIST}"),
    ("HOST", "node|nid", rf"{_START}(?<!/)(?P<it>(?:node|nid)\d{{3,}}){_END}"),
    ("HOST", "nccl|@|mcw|] rank| device ", rf"(?P<it>{_DIGITS_FIRST})(?::\d+:\d+ \[|:[~/]|:\d{{5,}}\]| device +\d)"),
    # NCCL and nccl-tests, Open MPI and UCX, Intel MPI, nvbandwidth
    # A log line may follow the last figure of a row with no space between.
    ("HOST", "nccl", rf"{_START}(?:(?<=[ \t][ \t])-?[\d.]+)?(?P<it>{_HOST}):(?:\d+:\d+ \[\d+\] | test nccl)"),
    ("HOST", "peer |connect", rf"(?:peer|to|from) (?P<it>{_HOST})<\d"),
    ("HOST", "prterun-", rf"prterun-(?P<it>{_HOST})-\d+@"),
    ("HOST", "the node '", rf"the node '(?P<it>{_HOST})_\d+_\d+'"),
    ("HOST", "slots=", rf"^[ \t]*(?P<it>{_HOST}) +slots="),
    ("HOST", "pid", rf"\bpid:? +\d+,? on +(?:node +|host +)?(?P<it>{_HOST})"),
    ("HOST", " pid ", rf"\.\. (?P<it>{_HOST}) pid \d"),
    ("HOST", "[", rf"\[(?<![\w\]]\[)(?![0-9a-f]{{4}}:[0-9a-f]{{4}}\])(?P<it>{_HOST}):\d{{3,}} *(?::\d[\d:]*)?\]"),
    ("HOST", "mpi startup", rf"mpi startup\(\): +\d+ +\d+ +(?P<it>{_HOST})"),
    ("HOST", "process ", rf"process \d+ \((?P<it>{_HOST})\):"),
    # Slurm and pdsh
    ("HOST", "bind", rf"(?:cpu|mem)[-_]bind\S{{0,40}} +- +(?P<it>{_HOST}),"),
    ("HOST", "srun: ", rf"srun: error: (?P<it>{_HOST}): task"),
    ("HOST", " nodes ", rf"nodes {HOST_LIST} are ready for job"),
    ("HOST", " cancelled at", rf" on (?P<it>{_HOST}) cancelled at"),
    ("HOST", "[", rf"{_START}(?=[a-z][\w-]{{0,62}}\[(?!0[,-])\d+[,-]\d)(?P<prefix>{_HOST})"),
    ("HOST", "slurm", rf"/(?P<it>{_HOST})_slurmstepd"),
    ("HOST", "/slurm_", rf"/slurm_(?P<it>{_HOST})/uid_"),
    (
        "HOST",
        ": |:~|:/|$ ",
        rf"^(?!{_INTERFACE})(?P<prefix>{_COUNTED_HOST})(?:: |:[~/]|\$ )",
    ),
    ("HOST", " cpu_ids=", rf"nodes={HOST_LIST} cpu_ids="),
    ("HOST", "scontrol |kubectl ", rf"(?:scontrol show|kubectl (?:describe|get)) nodes? {HOST_LIST}"),
    # Ansible and Kubernetes
    ("HOST", ": [", rf"^(?:ok|changed|fatal|failed|skipping): \[(?P<it>{_HOST})\]"),
    ("HOST", "ready", rf"^(?P<prefix>{_COUNTED_HOST}) +(?:not)?ready\b"),
    ("HOST", "ready", rf"^(?P<it>{_HOST}) +(?:not)?ready(?:,\w+)? .*\bv\d"),
    ("HOST", "successfully assigned", rf"successfully assigned \S+ to (?P<it>{_HOST})"),
    # InfiniBand node descriptions
    ("HOST", ' "', rf'(?:#|(?:ports|lid|lmc) [\d-]+|\d\[[ \d]{{1,4}}\]|{_GUID}) "{_NODE_DESCRIPTION}'),
    ("HOST", "' - '", rf"(?:{_GUID} \( |' - )'{_NODE_DESCRIPTION}"),
    ("HOST", "switch: |pong from", rf"(?:switch: {_GUID}|pong from) {_NODE_DESCRIPTION}"),
    ("HOST", "mf0;", rf"mf0;(?P<it>{_HOST})"),
    ("HOST", "hca-|mlx|hfi1", rf"""(?:["']|ca: )[ ]{{0,80}}(?P<it>{_HOST}) (?:hca-\d+|(?:mlx\d|hfi1)_\d+)["':]"""),
    # syslog, uname, /etc/hosts, commands and URLs
    ("HOST", ": ", rf"^(?:{_SYSLOG_TIME}) (?P<it>{_HOST}) [\w./@()\[\]-]+: "),
    ("HOST", " kernel: | systemd[", rf"^\[ *\d+\.\d+\] (?P<it>{_HOST}) (?:kernel|systemd\[\d+\]): "),
    ("HOST", "to <", rf"hostname (?:set )?to <(?P<it>{_HOST})>"),
    ("HOST", "nfs", rf"nfs: server (?P<it>{_HOST})"),
    ("HOST", " type nfs", rf"^(?P<it>{_HOST}):/"),
    ("HOST", "last login: ", rf" from (?P<it>{_HOST})\s*$"),
    ("HOST", "linux ", rf"(?:^|\")linux (?!version|kernel)(?P<it>{_HOST}) \d+\.\d+\.\d"),
    ("HOST", ".", rf"^(?:\d{{1,3}}\.){{3}}\d{{1,3}}[ \t]+(?P<list>{_HOST}(?:[ \t]+{_HOST}){{0,8}})\s*(?:#|$)"),
    ("HOST", "connect", rf"connect(?:ing|ed|ion)? (?:to|from) (?:host (?P<it>{_HOST})|{NUMBERED}(?P<list>{_HOST}))"),
    ("HOST", "connect", rf"connect(?:ion)? to \[?(?P<it>{_HOST})(?:\]?:\d| port \d| closed\b)"),
    ("HOST", "ssh |ping |host |-w |-h |list ", rf"(?<!\S)(?:ssh|ping|-?-host|-w|-h|--nodelist) +{NUMBERED}{HOST_LIST}"),
    ("HOST", "_bw |_lat |iperf", rf"{_BENCHMARK}(?<!-d)(?<!-dev) +{NUMBERED}(?P<prefix>{_HOST})(?!\S)"),
    ("HOST", "on |from |host |node |or ", rf"\b(?:on|from|host|node|processor) (?P<prefix>{_COUNTED_HOST}){_END}"),
    ("HOST", "ping |resolve |added '", rf"(?:^ping |resolve host(?:name)?:? |permanently added ')(?P<it>{_HOST})"),
    ("HOST", "on node |on host ", rf"\bon (?:node|host) {NUMBERED}(?P<prefix>{_HOST})"),
    ("HOST", "://", r"(?:https?|ssh|tcp)://(?P<it>[a-z][\w-]{0,62})(?![\w.@-])"),
    ("HOST", "@", rf"\w@(?!{_NO_HOST_AFTER_AT})(?P<it>{_HOST})"),
    ("USER", "@", rf"{_START}(?P<it>{USER_NAME})@(?!{_NO_HOST_AFTER_AT})(?:[a-z]|{_NUMBERS_AFTER_USER})"),
    ("USER", "id=", rf"\b[ug]id=\d+\((?P<it>{USER_NAME})\)"),
    ("USER", "rw", rf"^[dl-](?:[r-][w-][xst-]){{3}}[.+]? +\d+ +(?P<it>{USER_NAME})"),
    ("USER", "~|\\users", rf"(?:(?<!\S)~|\\users\\)(?P<it>{USER_NAME})(?=[/\\])"),
    ("USER", "user|logname|owner|account|group", rf"{USER_KEYS}{_IS}(?P<it>{USER_NAME})"),
    (
        "USER",
        " for | user ",
        rf"(?:(?:for|invalid|\d of) user|(?:publickey|password) for) (?!user |invalid )(?P<it>{USER_NAME})",
    ),
    ("USER", " : tty=", rf"{_START}(?P<it>{USER_NAME}) : tty="),
    ("USER", " pts/| tty", rf"^(?P<it>{USER_NAME}) +(?:[+?-] )?(?:pts/|ttys?)\d+ "),
    ("USER", "/home|/u|/people|/scratch|/mail/", rf"{_HOME}(?P<it>{USER_NAME})"),
]
# These span lines, and are tried on the whole text.
_BLOCKS: list[tuple[Kind, str, str]] = [
    ("HOST", 'hosts"|nodes"', rf'"(?:hosts|nodes)":\s*\[\s*"(?P<list>{_HOST}(?:",\s*"{_HOST})*)'),
    ("HOST", "roles:", rf"name: +(?P<it>{_HOST})\s+roles:"),
    ("HOST", "device 0: ", rf"driver version: [\d.]+\s+(?P<it>{_HOST})\s+device 0: "),
    ("HOST", " hostname", rf"[$#] hostname(?: -[fs])?\s*\n(?P<it>{_HOST})(?=[\r\n]|\Z)"),
    ("USER", " whoami", rf"[$#] whoami\s*\n(?P<it>{USER_NAME})(?=[\r\n]|\Z)"),
]


def by_place(text: str) -> Iterator[Span]:
    for kind, found in _matches(text):
        yield from ((start, end, kind) for start, end in _named(found) if not _is_blank(text, start, end))


def _matches(text: str) -> Iterator[tuple[Kind, re.Match[str]]]:
    for kind, cues, pattern in _PLACES:
        if present := [re.escape(cue) for cue in cues.split("|") if cue in text]:
            yield from ((kind, found) for found in on_cued_lines(text, "|".join(present), pattern))
    for kind, cues, pattern in _BLOCKS:
        if any(cue in text for cue in cues.split("|")):
            yield from ((kind, found) for found in re.finditer(pattern, text))


def _named(found: re.Match[str]) -> list[tuple[int, int]]:
    """A `prefix` is a place where a device's name may stand as well as a host's."""
    group = found.lastgroup or 0
    if group == "list":
        return [name.span() for name in re.compile(_HOST).finditer(found.string, *found.span(group))]
    return [] if group == "prefix" and is_tool_word(first_of_range(found[group])) else [found.span(group)]


def _is_blank(text: str, start: int, end: int) -> bool:
    return is_blank_value(text[start:end]) or text.startswith("n/a", start)
