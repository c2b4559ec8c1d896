"""Text as people save and paste it."""

import os
import re
import sys
import time

from topowatch.errors import InputError

_TERMINAL_ESCAPE = r"\x1b\[[0-9;?]*[A-Za-z]"


def read_text(path: "str | os.PathLike[str]") -> str:
    """The text of a file, or of standard input for `-`, without a byte order mark and with plain line ends."""
    from_stdin = path == "-"
    try:
        with open(
            sys.stdin.fileno() if from_stdin else path, encoding="utf-8-sig", errors="replace", closefd=not from_stdin
        ) as file:
            text = file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text (it is UTF-16 or binary); save it as UTF-8")
    return text


def plain(text: str) -> str:
    """The text without terminal colours, and with the no-break spaces of web pages as spaces."""
    return re.sub(_TERMINAL_ESCAPE, "", text).replace("\xa0", " ")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))
