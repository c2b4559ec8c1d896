"""What `up` and `demo` share: a collector on loopback beside other work, until a signal ends both."""

import argparse
import logging
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from topowatch.errors import ConfigError
from topowatch.urls import is_loopback
from topowatch_collector.config import CollectorConfig
from topowatch_collector.web.server import Server


def add_listen_flag(parser: argparse.ArgumentParser) -> None:
    default = CollectorConfig().listen
    parser.add_argument(
        "--listen", default=default, metavar="HOST:PORT", help=f"on loopback; port 0 is any (default: {default})"
    )


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the block quietly. A second signal does not cut its clean-up short."""

    def stop(*_: object) -> None:
        for number in earlier:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    earlier = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def collector(state_dir: Path, listen: str) -> Iterator[str]:
    """Runs a collector in a thread, and gives its URL."""
    if not is_loopback(f"//{listen}"):
        raise ConfigError(f"--listen {listen}: a trial takes a loopback HOST:PORT; reach it from afar with ssh -L")
    logging.basicConfig(format="%(levelname)s %(message)s")
    try:
        server = Server(state_dir, CollectorConfig(listen=listen))
    except ConfigError as error:
        if "already in use" not in str(error):
            raise
        raise ConfigError(f"{error}; stop what runs there, or take a free port with --listen 127.0.0.1:0") from None
    thread = threading.Thread(target=server.run, name="collector", daemon=True)
    thread.start()
    try:
        yield server.url
    finally:
        server.stop()
        thread.join()


def print_invitation(url: str, settings: Mapping[str, object], commands: Sequence[str]) -> None:
    exports = [f"export TOPOWATCH_{name}={shlex.quote(str(value))}" for name, value in settings.items()]
    # `make run` starts it from a virtual environment that is on no terminal's PATH.
    if not shutil.which("topowatch"):
        exports.append(f'export PATH={shlex.quote(os.path.dirname(os.path.abspath(sys.argv[0])))}:"$PATH"')
    print(f"\nPages:   {url}/\nMetrics: {url}/metrics\n\nTry, in another terminal:")
    print(*(f"  {line}" for line in [*exports, *(f"topowatch {command}" for command in commands)]), sep="\n")
    print("\nCtrl-C stops it.", flush=True)
