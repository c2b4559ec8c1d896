"""Stand-in tools: shell scripts that print prepared answers. They need nothing on PATH."""

import shlex
import shutil

CAT, SLEEP, AWK = (shutil.which(tool) for tool in ("cat", "sleep", "awk"))
HANG = f"exec {SLEEP} 60"


class StandIns:
    def __init__(self, folder):
        self.folder = folder
        (folder / ".data").mkdir(parents=True, exist_ok=True)

    def script(self, tool, arguments, commands):
        """Run shell commands when the arguments match a glob. The latest match wins; with none, the tool exits 2."""
        path = self.folder / tool
        head = f'#!/bin/sh\necho "{tool} $*" >> {shlex.quote(str(self.folder / ".data/calls"))}\ncase "$*" in\n'
        earlier = path.read_text().removeprefix(head) if path.exists() else "*) exit 2;;\nesac\n"
        pattern = arguments.replace(" ", "\\ ")
        path.write_text(f"{head}{pattern}) {commands};;\n{earlier}")
        path.chmod(0o755)

    def answer(self, tool, arguments, text, status=0, stderr=""):
        self.script(tool, arguments, f"{CAT} {self.data(text)}; printf %s {shlex.quote(stderr)} >&2; exit {status}")

    def data(self, text):
        """Keep the text in a file, and give its path quoted for the shell."""
        path = self.folder / ".data" / str(len(list((self.folder / ".data").iterdir())))
        path.write_text(text)
        return shlex.quote(str(path))

    def calls(self):
        """Each call so far, as the tool and its arguments."""
        log = self.folder / ".data/calls"
        return log.read_text().splitlines() if log.exists() else []

    def misbehave(self, tool, machine):
        """Apply the machine's `tool` knob, except for `no-driver`, which each vendor words in its own way."""
        if machine.tool == "absent":
            (self.folder / tool).unlink()
        elif machine.tool == "hangs":
            self.script(tool, "*", HANG)
        elif machine.tool == "fails":
            self.answer(tool, "*", f"Unknown Error on {machine.hostname} ({machine.ip}) for {machine.user}\n", 255)
        elif machine.tool == "garbage":
            self.answer(tool, "*", f"Welcome to {machine.hostname}\n")
