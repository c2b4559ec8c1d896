"""Run the collector, or look after its tokens and its database."""

import argparse
from pathlib import Path

from msgspec import structs

from topowatch.configfile import load_config, with_absolute_paths
from topowatch_cli.places import default_state_dir
from topowatch_cli.serving import log_to_stderr
from topowatch_collector.config import CollectorConfig
from topowatch_collector.web.server import Server

EXAMPLE = "topowatch collector serve --state-dir /var/lib/topowatch --listen 127.0.0.1:9473"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, action: object, purpose: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=purpose, description=purpose)
        command.set_defaults(action=action)
        command.add_argument("--config", metavar="FILE", help="the collector's configuration; flags override it")
        command.add_argument(
            "--state-dir", metavar="DIR", help=f"its tokens and SQLite (default: {default_state_dir()})"
        )
        command.add_argument("--database", metavar="URL", help="postgresql://USER@HOST/NAME, instead of SQLite")
        return command

    service = add("serve", serve, "take reports, and serve metrics, the API and the pages")
    service.add_argument("--listen", metavar="HOST:PORT", help=f"default: {CollectorConfig().listen}")
    service.add_argument("--tls-cert-file", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
    service.add_argument("--tls-key-file", metavar="FILE", help="the certificate's key")


def run(args: argparse.Namespace) -> int:
    config = (
        with_absolute_paths(load_config(args.config, CollectorConfig), args.config)
        if args.config
        else CollectorConfig()
    )
    flags = {key: value for key, value in vars(args).items() if value and key in config.__struct_fields__}
    config = structs.replace(config, **flags)
    status: int = args.action(Path(config.state_dir or default_state_dir()), config, args)
    return status


def serve(state_dir: Path, config: CollectorConfig, _args: argparse.Namespace) -> int:
    log_to_stderr()
    Server(state_dir, config).run()
    return 0
