"""For the commands that take an ACTION, as in `topowatch agent once`."""

import argparse
from collections.abc import Callable


def action_adder(
    parser: argparse.ArgumentParser, add_shared_flags: Callable[[argparse.ArgumentParser], None]
) -> Callable[[str, Callable[..., int], str], argparse.ArgumentParser]:
    """Gives `add(name, function, purpose)`. The function of the action that was chosen is `args.action`."""
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, function: Callable[..., int], purpose: str) -> argparse.ArgumentParser:
        action = actions.add_parser(name, help=purpose, description=purpose)
        action.set_defaults(action=function)
        add_shared_flags(action)
        return action

    return add
