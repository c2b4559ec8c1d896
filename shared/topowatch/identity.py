"""Node ids: keyed hashes of host names, under a site key that the collector never has."""

import hmac
from pathlib import Path

from topowatch.errors import ConfigError

MIN_KEY_BYTES = 32


def read_site_key(path: Path) -> bytes:
    """The key without white space around it, so that an editor's last newline does not change every id."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"site key {path}: {error.strerror}") from None
    try:
        key = content.decode("utf-8-sig").strip().encode()
    except UnicodeDecodeError:
        key = content
    if len(key) < MIN_KEY_BYTES:
        raise ConfigError(f"site key {path} has {len(key)} bytes and needs {MIN_KEY_BYTES}; `topowatch init` makes one")
    return key


def short_name(hostname: str) -> str:
    """The first label of a host name. An IPv4 address that serves as one is kept whole."""
    name = hostname.strip().lower()
    return name if name.replace(".", "").isdigit() else name.partition(".")[0]


def keyed_hash(site_key: bytes, purpose: str, text: str) -> str:
    return hmac.digest(site_key, f"{purpose}\0{text}".encode(), "sha256")[:8].hex()


def node_id(site_key: bytes, hostname: str) -> str:
    return f"n-{keyed_hash(site_key, 'node', short_name(hostname))}"
