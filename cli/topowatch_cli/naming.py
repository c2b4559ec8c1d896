"""The site key and host list that a command was given."""

import argparse
import os
import re
from pathlib import Path

from topowatch.errors import InputError
from topowatch.hostlist import expand, parse_hosts
from topowatch.identity import read_site_key
from topowatch.names import Names
from topowatch.text import read_text
from topowatch_agent.config import DEFAULT_PATH, KEY_NAME, TRIAL_KEY

SITE_KEY_FILE = os.path.join(os.path.dirname(DEFAULT_PATH), KEY_NAME)


def add_setting(
    group: argparse._ActionsContainer, flag: str, metavar: str, purpose: str, default: str | None = None
) -> None:
    """A flag that the environment can also set."""
    variable = "TOPOWATCH_" + flag.removeprefix("--").replace("-", "_").upper()
    group.add_argument(
        flag, metavar=metavar, default=os.environ.get(variable) or default, help=f"{purpose} [{variable}]"
    )


def add_name_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("host names (never sent to the collector)")
    add_setting(group, "--site-key-file", "FILE", f"the nodes' site key (default: {SITE_KEY_FILE}, if readable)")
    add_setting(group, "--hosts", "RANGE|FILE", "gpu[001-512], or a file of names or sinfo's output, or -")


def load_names(args: argparse.Namespace, *, trial: bool) -> Names:
    """In a trial, agents may go without a site key, and this machine is likely to be one of the nodes."""
    path = args.site_key_file or (SITE_KEY_FILE if os.access(SITE_KEY_FILE, os.R_OK) else None)
    key = read_site_key(Path(path)) if path else TRIAL_KEY if trial else None
    if args.hosts and key is None:
        raise InputError("--hosts needs the nodes' site key: give --site-key-file")
    return Names(key, _hosts(args.hosts) if args.hosts else [os.uname().nodename] if trial else [])


def is_path(word: str) -> bool:
    """A misspelt file's name must not pass for a host's."""
    return os.path.exists(word) or bool(re.search(r"^-$|^[^\[@]*/|\.(csv|json|list|log|out|txt|xml)$", word))


def _hosts(source: str) -> list[str]:
    text = read_text(source) if is_path(source) else None
    try:
        return expand(source) if text is None else parse_hosts(text)
    except InputError as error:
        raise InputError(f"{'--hosts' if text is None else source}: {error}") from None
