"""Runs `topowatch up` or `topowatch demo` as a user would."""

import os
import re
import subprocess
import threading
from contextlib import contextmanager
from typing import NamedTuple

from support.programs import PROGRAM, default_sigint
from support.waiting import PATIENCE_SECONDS


class Trial(NamedTuple):
    process: subprocess.Popen
    printed: str
    environment: dict

    @property
    def url(self):
        return re.search(r"Pages: +(\S+)/", self.printed)[1]

    def paste(self):
        """What the lines that it offers print in another terminal."""
        lines = re.findall(r"(?m)^  (.*)", self.printed)
        shell = subprocess.run(["sh", "-c", "\n".join(lines)], env=self.environment, capture_output=True, text=True)
        assert not shell.stderr, shell.stderr
        return shell.stdout


@contextmanager
def running(home, *args, program=PROGRAM):
    """On a free port, until it has said that it is ready. All that it writes goes under `home`."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    environment = {
        "PATH": os.defpath,
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "TOPOWATCH_RUNTIME_DIR": str(home / "run"),
    }
    command = [program, *args, "--listen", "127.0.0.1:0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    terminal = {"start_new_session": True, "preexec_fn": default_sigint}
    with subprocess.Popen(command, cwd=home, env=environment, **terminal, **streams) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.terminate)
        watchdog.start()
        try:
            printed = ""
            while "Ctrl-C" not in printed:
                line = process.stdout.readline()
                assert line, printed
                printed += line
            yield Trial(process, printed, environment)
        finally:
            watchdog.cancel()
            process.terminate()
