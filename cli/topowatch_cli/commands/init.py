"""Make a site key and an agent configuration to copy to every node. Neither is ever overwritten."""

import argparse
import json
import os
import secrets
import shlex
from pathlib import Path

from topowatch.errors import ConfigError, InputError
from topowatch.identity import MIN_KEY_BYTES, read_site_key
from topowatch.text import read_text
from topowatch_agent.client import trusted
from topowatch_agent.config import DEFAULT_PATH, KEY_NAME, TOKEN_NAME
from topowatch_cli.remote import SITE_TLS_HELP, check_collector_flag

EXAMPLE = "topowatch init --collector https://collector.example.org:9473 --ca-file site-ca.pem --directory site"

CA_NAME = "ca.pem"
HEADER = f"""\
# The same file serves every node. {KEY_NAME} and {TOKEN_NAME} are taken from systemd's credentials,
# or else from beside this file. docs/agent.md lists all keys.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--collector", required=True, action="append", metavar="URL", help="where nodes report; may be repeated"
    )
    parser.add_argument("--directory", type=Path, default=Path(), metavar="DIR", help="where to write (default: here)")
    parser.add_argument("--ca-file", metavar="FILE", help="the CA that signed the collector's certificate")
    parser.add_argument("--site-provides-tls", action="store_true", help=SITE_TLS_HELP)


def run(args: argparse.Namespace) -> int:
    files = {args.directory / name: text for name, text in _public_files(args).items()}
    for path, text in files.items():
        if path.exists() and read_text(path) != text:
            raise ConfigError(f"{path} is there already and differs; edit it, or remove it and run this again")
    args.directory.mkdir(parents=True, exist_ok=True)
    key = args.directory / KEY_NAME
    _create(key, secrets.token_hex(MIN_KEY_BYTES) + "\n", 0o600)
    read_site_key(key)
    for path, text in files.items():
        _create(path, text, 0o644)
    print(
        f"""
Next:
  1. Keep a copy of {KEY_NAME}, and not on the collector: node ids come from it, and it turns them back into names.
  2. Start the collector, and copy {TOKEN_NAME} from its state directory to {args.directory / TOKEN_NAME}.
  3. Put these in {os.path.dirname(DEFAULT_PATH)}/ on every node, the key and the token with mode 0600:
       {shlex.join(map(str, [*files, key, args.directory / TOKEN_NAME]))}
  4. On a node, run `topowatch doctor`, then `topowatch agent run` or the systemd unit in deploy/."""
    )
    return 0


def _public_files(args: argparse.Namespace) -> dict[str, str]:
    for url in args.collector:
        check_collector_flag(url, args.site_provides_tls)
    settings = {"collector": args.collector if len(args.collector) > 1 else args.collector[0]}
    files = {}
    if args.site_provides_tls:
        settings["site_provides_tls"] = True
    if args.ca_file:
        trusted(args.ca_file)
        files[CA_NAME], settings["ca_file"] = read_text(args.ca_file), CA_NAME
        if "PRIVATE KEY" in files[CA_NAME]:
            raise InputError(f"{args.ca_file} holds a private key, which must not go to nodes; give the certificate")
    lines = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in settings.items())
    return {os.path.basename(DEFAULT_PATH): HEADER + lines, **files}


def _create(path: Path, text: str, mode: int) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:
        print(f"Kept {path}")
        return
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    print(f"Wrote {path}")
