"""Tell what works on this node, what is missing, and how to mend it. Exit 1 if something has failed."""

import argparse

from topowatch_agent.doctor import examine
from topowatch_cli.commands.agent import add_config_flag
from topowatch_cli.output import STYLES, add_json_flag, print_json, print_table

EXAMPLE = "sudo topowatch doctor --config /etc/topowatch/agent.toml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_flag(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    checks = examine(args.config)
    if args.json:
        print_json({"checks": checks})
    else:
        rows: list[list[str | tuple[str, str]]] = []
        for check in checks:
            rows.append([(check.status, STYLES.get(check.status, STYLES["critical"])), check.name, check.detail])
            if check.remedy:
                rows.append(["", "", f"-> {check.remedy}"])
        print_table(["STATUS", "CHECK", "DETAIL"], rows)
    return int(any(check.status == "failed" for check in checks))
