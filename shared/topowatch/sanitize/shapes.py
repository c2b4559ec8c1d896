"""Identifiers that their shape gives away, wherever they stand. All text here is in lower case."""

import re
from collections.abc import Iterator

from topowatch.sanitize.spans import Kind, Span, on_cued_lines

_TOP_LEVEL = (
    "com|org|net|edu|gov|mil|io|ai|cloud|local|localdomain|internal|lan|corp|cluster|arpa|example|test|invalid"
    "|at|au|be|br|ca|ch|cn|cz|de|dk|es|eu|fi|fr|hk|il|it|jp|kr|nl|no|nz|pt|ru|sa|se|sg|tw|uk|us|za"
)
_PUBLIC_DOMAIN = (
    r"(?:(?:www|docs|developer|download|gpu)\.)?"
    r"(?:(?:nvidia|amd|intel|amazon|github)\.com|(?:containerd|docker|nvcr)\.io|(?:apache|open-mpi|pytorch|w3)\.org)"
    r"|(?:[a-z-]+\.)*(?:kubernetes|k8s)\.io"
)

# Each pattern follows its cue.
_SHAPES: list[tuple[Kind, str, str]] = [
    ("ID", r"[-_][0-9a-f]{4}[-_]", r"(?![0_-]{36})[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"),
    (
        "ID",
        r"(?::[0-9a-f]{1,4}){5}",
        r"(?<![0-9a-z])[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){5,}|[0-9a-f]{2}(?::[0-9a-f]{2}){5,}",
    ),
    ("ID", ":....:....:", r"[0-9a-f]{4}(?::[0-9a-f]{4}){3,}"),
    ("ID", "-..-", r"(?<![0-9a-f])[0-9a-f]{2}(?:-[0-9a-f]{2}){5,}(?![0-9a-f])"),
    ("ID", r"\.....\.", r"(?<![\w.])[0-9a-f]{4}\.[0-9a-f]{4}\.[0-9a-f]{4}(?!\.?\w)"),
    ("ID", "enx|wlx|rocex|ibx", r"(?:(?<=enx|wlx|ibx)|(?<=rocex))[0-9a-f]{12,16}"),
    ("ID", "i-|ocid1", r"(?<![0-9a-z])(?:i-[0-9a-f]{8}(?:[0-9a-z]{9,12})?(?![0-9a-z])|ocid1\.[\w.-]+)"),
    # ibnetdiscover's GUIDs in brackets, which lack their leading zeros
    ("ID", r"\([0-9a-f]{13}", r"(?<=[\]0-9a-f]\()[0-9a-f]{13,15}(?=\))"),
    ("HOST", "ip-|ec2-", r"(?<![a-z])(?:ip|ec2)(?:-\d{1,3}){4}"),
]
_IPV6 = r"(?<![0-9a-z])(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){0,6})?::(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){0,6})?(?![0-9a-z])"
_IPV4 = r"(?<!\d)(?<!\d\.)(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?!\d)(?=(\.\d+)?)"
_DOMAIN = rf"(?<![0-9a-z])[a-z][0-9a-z-]{{0,62}}(?:\.[0-9a-z-]{{1,63}}){{0,6}}\.(?:{_TOP_LEVEL})(?![0-9a-z(]|\.[a-z])"
_VERSION_LABEL = (
    r"(?:version|(?<![a-z])(?:ver|fw|rev|pkg|lib[a-z]+\d*|cu\d\d)|firmware|release|revision|bios|kernel|driver"
    r"|ofed|cuda|cudnn|rocm|nccl|doca|hpcx|idrac)(?:\" value)?\W*\Z"
)
_NO_IDENTIFIER_LABEL = r"(?:mask|cpus|cpuset|nodeset|affinity|allowed|vaddr|pointer|\bat|buffer|commit|version)\W*\Z"


def by_shape(text: str, *, versions: bool) -> Iterator[Span]:
    """With `versions`, the text is known to be a version, or several joined by commas."""
    for kind, cue, pattern in _SHAPES:
        yield from ((*found.span(), kind) for found in on_cued_lines(text, cue, pattern))
    yield from ((*found.span(), "IP") for found in on_cued_lines(text, "::", _IPV6) if _is_ipv6(found[0]))
    for found in on_cued_lines(text, r"\.\d{1,3}\.\d{1,3}\.\d", _IPV4):
        if _is_ipv4(found, versions):
            yield *found.span(), "IP"
    for found in on_cued_lines(text, "[0-9a-f][0-9a-f]{11}", r"(?<![0-9a-z])(0x)?([0-9a-f]{12,64})(?![0-9a-z])"):
        if _is_hex_id(found):
            yield *found.span(), "ID"


def domain_names(text: str) -> Iterator[Span]:
    for found in on_cued_lines(text, r"\.[a-z]{2}", _DOMAIN):
        if not re.fullmatch(_PUBLIC_DOMAIN, found[0]):
            yield *found.span(), "HOST"


def _before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 80) : found.start()].rpartition("\n")[2]


def _is_ipv6(candidate: str) -> bool:
    """Not the `0::/` of a cgroup, nor a C++ name."""
    return len(candidate) > 5 and any(map(str.isdigit, candidate))


def _is_ipv4(found: re.Match[str], versions: bool) -> bool:
    """Four numbers are an address unless something shows that they are a version or a netmask."""
    parts = found.groups()[:4]
    first, second, *_ = octets = [int(part) for part in parts]
    if max(octets) > 255 or first in (0, 255) or any(len(part) == 2 and part[0] == "0" for part in parts):
        return False
    if (first, second) == (192, 168) or (first == 172 and 16 <= second < 32):
        return True
    before = _before(found)
    if (versions and before[-1:] in ("", ",")) or before.endswith(("==", ".so.")) or re.search(_VERSION_LABEL, before):
        return False
    if found[5]:  # a fifth number: tcpdump's port, or more of a version
        return (first == 10 or first > 99) and len(found[5]) > 2
    in_package_name = re.search(r"(?:\w[-_+]|\bv)\Z", before)
    return first == 10 or first >= 30 or not in_package_name


def _is_hex_id(found: re.Match[str]) -> bool:
    """As long as a MAC address, GUID, machine id or container id, and no CPU mask, memory address or figure."""
    prefixed, digits = found.groups()
    if len(digits) not in ((13, 15, 16, 32) if prefixed else (12, 16, 32, 64)) or (digits.isdigit() and not prefixed):
        return False
    mask_like = len(set(digits)) < 5 or set(digits) <= set("0137fec8")
    in_kernel_memory = len(digits) == 16 and digits.startswith("ffff")
    return not (mask_like or in_kernel_memory) and not re.search(_NO_IDENTIFIER_LABEL, _before(found))
