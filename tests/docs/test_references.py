"""What the manual names exists: links, files, commands, flags and variables."""

import re
import shlex
from itertools import takewhile

import pytest

from support.manual import PAGES, name_of, prose, sessions, shell_lines
from support.programs import CHECKOUT
from topowatch.errors import InputError
from topowatch_cli import main
from topowatch_cli.remote import add_remote_flags

NAMES = [name for commands in main.COMMANDS.values() for name in commands]
COMMANDS_PAGE = CHECKOUT / "docs/commands.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The relative ones, each as a path and an anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def calls(line):
    """The arguments of each `topowatch` in a line of shell."""
    lexer = shlex.shlex(re.sub(r'"(\$\(.*\))"', r"\1", line), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = ["0" * 16 if word == "$signature" else word for word in lexer]
    for index, word in enumerate(words[:-1]):
        if word.split("/")[-1] == "topowatch" and words[index - 1] != "-n" and re.match("[a-z]+$", words[index + 1]):
            yield list(takewhile(lambda word: word[:1] not in tuple("|>)&;"), words[index + 1 :]))


def parse(arguments):
    assert arguments[0] in NAMES
    main.load(arguments[0])[1].parse_args(arguments[1:])


@each_page
def test_every_link_leads_somewhere(page):
    broken = [link for link in links(page) if not link[0].exists() or (link[1] and link[1] not in anchors(link[0]))]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set((CHECKOUT / "docs").glob("*.md")) <= {path for path, _ in links(PAGES[0])}


@each_page
def test_every_file_that_a_page_names_exists(page):
    pattern = r"(?<![\w/.-])(?:agent|cli|collector|deploy|samples|shared|tests)/[\w./*-]*[\w/]"
    named = set(re.findall(pattern, page.read_text())) - {"shared/topowatch/faults/numa.py"}
    assert [path for path in named if not any(CHECKOUT.glob(path.rstrip("/")))] == []


def test_a_wrong_command_in_a_line_of_shell_is_found_and_refused():
    [arguments] = calls("sudo /opt/bin/topowatch nodes --no-such-flag | sort")
    with pytest.raises(InputError, match="--no-such-flag"):
        parse(arguments)


@each_page
def test_every_command_line_parses(page):
    for line in [*shell_lines(page), *(command for command, _ in sessions(page))]:
        for arguments in calls(line) if "topowatch " in line else ():
            parse(arguments)


@each_page
def test_every_command_in_a_sentence_parses_but_for_what_it_leaves_out(page):
    for mention in re.findall(r"`([^`]*)`", prose(page)):
        for arguments in calls(re.sub(r"\bN\b", "1", mention)) if "topowatch " in mention else ():
            try:
                parse(arguments)
            except InputError as error:
                if not re.search("(is|are) required|expected one argument", str(error)):
                    raise


@pytest.mark.parametrize("name", NAMES)
def test_the_examples_in_the_help_parse(name):
    examples = [arguments for line in main.load(name)[0].EXAMPLE.splitlines() for arguments in calls(line)]
    assert name in [arguments[0] for arguments in examples]
    for arguments in examples:
        parse(arguments)


def test_the_commands_page_lists_every_command():
    assert re.findall(r"(?m)^\| \[?`([a-z]+)`", COMMANDS_PAGE.read_text()) == NAMES


def test_the_commands_page_lists_the_shared_flags_and_who_takes_them():
    parser, text = main.Parser(), COMMANDS_PAGE.read_text()
    add_remote_flags(parser)
    shared = re.findall(r"(?s)\n  (--[a-z-]+).*?\[(TOPOWATCH_\S+)\]", parser.format_help())
    assert re.findall(r"(?m)^\| `(--\S+)` \| `(\S+)`", text) == shared
    takers = [name for name in NAMES if "[TOPOWATCH_COLLECTOR]" in main.load(name)[1].format_help()]
    assert re.findall(r"`(\w+)`", re.search(r"(?m)^.* share these", text)[0]) == takers
