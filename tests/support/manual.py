"""The README and the pages of docs/, taken apart."""

import re

from support.programs import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
FENCED = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


def name_of(page):
    return str(page.relative_to(CHECKOUT))


def blocks(page, language):
    return [body for found, body in FENCED.findall(page.read_text()) if found == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def shell_lines(page):
    """Of its `sh` blocks, with continued lines joined."""
    return [line.strip() for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]


def sessions(page):
    """Of its `console` blocks: the command, and the lines that it is shown to print."""
    return [(first.removeprefix("$ "), rest) for first, *rest in map(str.splitlines, blocks(page, "console"))]
