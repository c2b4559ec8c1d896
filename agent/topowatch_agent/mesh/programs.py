"""The programs that run during a recording."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from topowatch.cpulist import format_cpulist, parse_cpulist
from topowatch.errors import InputError
from topowatch.mesh.layout import read_json

STOP_SECONDS = 2


class Program(Struct, frozen=True, forbid_unknown_fields=True):
    binary: str
    args: str | list[str] | None = None
    shell: str | None = None
    env: dict[str, str] | None = None
    core_map: str | None = None

    def command(self) -> list[str]:
        """Text in `args` is split as a shell would split it, and is given to a shell only if one is named."""
        text = self.args if isinstance(self.args, str) else shlex.join(self.args or ())
        if self.shell:
            return [self.shell, "-c", f"{self.binary} {text}"]
        try:
            return [self.binary, *shlex.split(text)]
        except ValueError as error:
            raise InputError(f"the args of {self.binary}: {error}") from None

    def environment(self) -> dict[str, str]:
        return {**os.environ, **(self.env or {})}

    def check(self) -> None:
        """Refuse it now, rather than once others have started."""
        program = self.command()[0]
        if not shutil.which(program, path=self.environment().get("PATH")):
            raise InputError(f"{program}: no such program, or it may not be run")
        self.pinning()

    def pinning(self) -> list[str]:
        return ["taskset", "--cpu-list", format_cpulist(parse_cpulist(self.core_map))] if self.core_map else []


class ProgramsFile(Struct, frozen=True, forbid_unknown_fields=True):
    executables: Annotated[list[Program], Meta(min_length=1)]


class Ended(Struct, frozen=True):
    binary: str
    status: int
    """Negative where a signal ended it."""
    stdout: str
    stderr: str


def read_programs(path: Path) -> list[Program]:
    return read_json(path, ProgramsFile, "a list of programs").executables


def run_together(programs: Sequence[Program], directory: Path) -> list[Ended]:
    """Start all, and wait for all. Ctrl-C stops them early. Nothing that they started is left running."""
    stems = [directory / f"{index}-{Path(program.command()[0]).name}" for index, program in enumerate(programs)]
    processes = []
    with ExitStack() as running, suppress(KeyboardInterrupt):
        for program, stem in zip(programs, stems, strict=True):
            processes.append(_start(program, stem))
            running.callback(_stop, processes[-1])
        for process in processes:
            process.wait()
    return [
        Ended(program.binary, process.returncode, f"{stem}.stdout", f"{stem}.stderr")
        for program, process, stem in zip(programs, processes, stems, strict=False)
    ]


def _start(program: Program, stem: Path) -> "subprocess.Popen[bytes]":
    with open(f"{stem}.stdout", "wb") as stdout, open(f"{stem}.stderr", "wb") as stderr:
        return subprocess.Popen(
            [*program.pinning(), *program.command()],
            stdout=stdout,
            stderr=stderr,
            env=program.environment(),
            start_new_session=True,
        )


def _stop(process: "subprocess.Popen[bytes]") -> None:
    for number in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(STOP_SECONDS)
    process.wait()
