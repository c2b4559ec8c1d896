"""What the commands that talk to a collector share: flags, the token, and host names on this side only."""

import argparse
import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypeVar

import msgspec

from topowatch import api
from topowatch.errors import ConfigError, InputError, NotFoundError
from topowatch.hostlist import expand, fold
from topowatch.names import ID_PREFIX, NODE_ID
from topowatch.records import NodeSummary
from topowatch.text import read_text
from topowatch.urls import check_url, is_loopback
from topowatch_agent.client import CallError, Client, UnavailableError
from topowatch_cli import output
from topowatch_cli.naming import add_name_flags, add_setting, load_names
from topowatch_cli.places import SERVICE_STATE_DIR, default_state_dir

DEFAULT_URL = "http://127.0.0.1:9473"
NODE_HELP = "a host name, a node's id or the start of one"
NODES_HELP = "host names, ranges such as gpu[001-016], or ids"
COHORT_HELP = "a cohort's name, a part that only it has, or one of its nodes"
SITE_TLS_HELP = "allow http beyond loopback, since a proxy or the network encrypts"
_LONGEST_RANGES, _MOST_HOSTS, _MOST_IDS = 200, 12, 3
T = TypeVar("T")


def add_remote_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("collector")
    add_setting(group, "--collector", "URL", f"default: {DEFAULT_URL}", DEFAULT_URL)
    add_setting(group, "--token-file", "FILE", "read.token, or admin.token to act; found by itself on loopback")
    add_setting(group, "--ca-file", "FILE", "the CA that signed the collector's certificate")
    group.add_argument(
        "--site-provides-tls",
        action="store_true",
        default=os.environ.get("TOPOWATCH_SITE_PROVIDES_TLS", "").lower() in ("1", "true"),
        help=f"{SITE_TLS_HELP} [TOPOWATCH_SITE_PROVIDES_TLS=1]",
    )
    add_name_flags(parser)


def check_collector_flag(url: str, site_provides_tls: bool) -> None:
    """The agent's check, with its keys spelt as flags."""
    try:
        check_url(url, site_provides_tls)
    except ValueError as error:
        message = f"--{error}".replace("set site_provides_tls = true", "give --site-provides-tls")
        raise InputError(message.replace("token_file", "a token file")) from None


def signature(word: str) -> str:
    """An argument type. It also keeps a host name in the wrong place from reaching the collector."""
    if not re.fullmatch("[0-9a-f]{16}", word):
        raise InputError(f"{word!r} is not a signature: 16 hex digits, as `topowatch findings` shows them")
    return word


class Remote:
    def __init__(self, args: argparse.Namespace) -> None:
        check_collector_flag(args.collector, args.site_provides_tls)
        self.url, self._ca_file, self._token_file = args.collector, args.ca_file, args.token_file
        self.names = load_names(args, trial=is_loopback(self.url))
        self._tokens = self._possible_tokens()
        self._connect(next(self._tokens))

    def call(self, path: str, answer: type[T], *, query: object = None, body: object = None) -> T:
        """As `Client.call`, with errors that say what to do and name hosts."""
        try:
            return self._client.call(path, answer, query=query, body=body)
        except UnavailableError as error:
            certificate = "CERTIFICATE_VERIFY_FAILED" in str(error)
            remedy = "give its CA with --ca-file" if certificate else "is it running? --collector says where it is"
            raise ConfigError(f"no answer from the collector at {error}; {remedy}") from None
        except CallError as error:
            if error.status not in (401, 403):
                kind = NotFoundError if error.status == 404 else InputError
                raise kind(self.names.in_text(str(error))) from None
            if not (token := next(self._tokens, None)):
                raise ConfigError(self._refusal("read" if body is None else "admin")) from None
        self._connect(token)
        return self.call(path, answer, query=query, body=body)

    @cached_property
    def fleet(self) -> dict[str, NodeSummary]:
        return {summary.node: summary for summary in self.call("nodes", api.Nodes).nodes}

    def node(self, word: str) -> str:
        """The id of one node, which need not be in the fleet."""
        nodes = self.ids([word])
        if len(nodes) != 1:
            raise InputError(f"{word!r} names {len(nodes):,} nodes, and this takes one")
        return nodes[0]

    def ids(self, words: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(map(self._id, expand(" ".join(words)))))

    def nodes(self, words: Iterable[str], *, lenient: bool = False) -> list[str]:
        """Ids in the fleet. One that is not is an error, or if `lenient` and there are others, a note."""
        nodes = self.ids(words)
        if not nodes:
            raise InputError("no node was named")
        has = self.has if len(nodes) == 1 else self.fleet.__contains__
        present = [node for node in nodes if has(node)]
        if missing := set(nodes).difference(present):
            message = f"not in the fleet: {self.folded(missing)} (never reported, retired, or under another site key)"
            if not (lenient and present):
                raise NotFoundError(message)
            print(f"topowatch: {message}", file=sys.stderr)
        return present

    def has(self, node: str) -> bool:
        try:
            return bool(self.call(f"nodes/{node}", api.NodeDetail))
        except NotFoundError:
            return False

    def cohort(self, word: str | None) -> str | None:
        """Matched on this side, since the word may be a host name."""
        if word is None:
            return None
        names = [cohort.name for cohort in self.call("cohorts", api.Cohorts).cohorts]
        if word in names:
            return word
        matches = [name for name in names if word and word.lower() in name.lower()]
        if len(matches) == 1:
            return matches[0]
        if not matches and (member := self._member(word)):
            return member.cohort
        problem = f"{word!r} fits several cohorts" if matches else f"no cohort is called {word!r}; there are"
        raise NotFoundError(f"{problem}: {', '.join(map(repr, (matches or names)[:12])) or 'none'}")

    def folded(self, nodes: Iterable[str]) -> str:
        """Host names as ranges, then the ids that have no name, cut short where that would fill the screen."""
        ordered = sorted(set(nodes), key=self.names.order)
        named = [self.names.hosts[node] for node in ordered if node in self.names.hosts]
        ranges, ids = fold(named), ordered[len(named) :][:_MOST_IDS]
        if len(ranges) > _LONGEST_RANGES:
            named, ids = named[:_MOST_HOSTS], []
            ranges = fold(named)
        text, rest = ",".join(filter(None, (ranges, *ids))), len(ordered) - len(named) - len(ids)
        return f"{text} and {rest:,} more" if rest else text

    def print_json(self, value: object) -> None:
        """With `host` beside every `node`."""
        output.print_json(self.names.in_json(msgspec.to_builtins(value)))

    def _connect(self, token: str | None) -> None:
        self._client = Client(self.url, token, self._ca_file)
        weakref.finalize(self, self._client.close)

    def _member(self, word: str) -> NodeSummary | None:
        try:
            return self.fleet.get(self.node(word))
        except InputError:
            return None

    def _id(self, word: str) -> str:
        if NODE_ID.fullmatch(word):
            return word
        if not ID_PREFIX.fullmatch(word) or (self.names.site_key and self.names.learn(word) in self.fleet):
            return self.names.learn(word)
        matches = [node for node in self.fleet if node.startswith(word)]
        if len(matches) != 1:
            raise NotFoundError(f"{len(matches):,} nodes have an id that starts with {word}, and it must be one")
        return matches[0]

    def _possible_tokens(self) -> Iterator[str | None]:
        if self._token_file:
            yield _read_token(self._token_file)
            return
        yield None
        for folder in (default_state_dir(), SERVICE_STATE_DIR) if is_loopback(self.url) else ():
            if os.access(folder / "admin.token", os.R_OK):
                yield _read_token(str(folder / "admin.token"))

    def _refusal(self, role: str) -> str:
        cause = f"the collector refuses {self._token_file} for this" if self._token_file else "this needs a token"
        return f"{cause}: give --token-file with {role}.token from the collector's state directory"


def _read_token(path: str) -> str:
    token = read_text(path).strip()
    if not re.fullmatch("[!-~]+", token):
        raise ConfigError(f"{path} must hold one token and nothing else")
    return token
