"""Host names for node ids, on the side of whoever holds the site key."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from topowatch.errors import InputError
from topowatch.hostlist import expand
from topowatch.identity import node_id, short_name

NODE_ID = re.compile(r"\bn-[0-9a-f]{16}\b")
ID_PREFIX = re.compile(r"n-(?=\d*[a-f]|\d{8})[0-9a-f]{3,16}")
"""A host may be called n-0042, and must not be taken for whichever id starts so."""
_HOST_LIKE = re.compile(r"\w(?:[\w-]|\.(?=\w)|\[[\d,/-]+\])*", re.ASCII)


class Names:
    def __init__(self, site_key: bytes | None, hosts: Iterable[str] = ()) -> None:
        self.site_key = site_key
        self.hosts: dict[str, str] = {}
        """By node id."""
        for host in hosts:
            self.learn(host)

    def learn(self, host: str) -> str:
        """The host's id, which goes by that name from now on."""
        if self.site_key is None:
            raise InputError(f"the host name {host} needs the site key: give --site-key-file, or the node's id")
        node = node_id(self.site_key, host)
        self.hosts.setdefault(node, host if short_name(host) == host.lower() else host.partition(".")[0])
        return node

    def of(self, node: str) -> str:
        """The host's name, or the id where that is not known."""
        return self.hosts.get(node, node)

    def order(self, node: str) -> tuple[bool, str]:
        """A sort key: gpu9 before gpu10, and nameless nodes last."""
        host = self.hosts.get(node)
        return (False, re.sub(r"\d+", lambda digits: digits[0].zfill(12), host)) if host else (True, node)

    def in_text(self, text: str) -> str:
        return NODE_ID.sub(lambda found: self.of(found[0]), text)

    def in_json(self, value: object) -> object:
        """Plain lists and dicts, with `host` after each `node`."""
        if isinstance(value, list | tuple):
            return [self.in_json(item) for item in value]
        if not isinstance(value, dict):
            return value
        named = {}
        for key, item in value.items():
            named[key] = self.in_json(item) if item and isinstance(item, list | tuple | dict) else item
            if key == "node":
                named["host"] = self.hosts.get(item)
        return named

    def concealed(self, text: str, in_fleet: Callable[[str], bool]) -> str:
        """An operator's words with ids in place of host names. `in_text` brings the names back."""

        def as_id(host: str) -> str | None:
            node = node_id(self.site_key, host) if self.site_key else None
            return node if node and (node in self.hosts or in_fleet(node)) else None

        def as_ids(word: str) -> str:
            with suppress(InputError):
                if any(nodes := [as_id(host) for host in expand(word)]):
                    return ",".join(node or "?" for node in nodes)
            # An interface or a BMC is often named after its host, as in gpu001-ib0.
            host, dash, suffix = word.rpartition("-")
            return as_ids(host) + dash + suffix if host else word

        return _HOST_LIKE.sub(lambda found: as_ids(found[0]), text)
