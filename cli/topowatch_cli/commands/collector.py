"""Run the collector, or look after its tokens and its database."""

import argparse
import time
from contextlib import closing
from pathlib import Path

from msgspec import structs

from topowatch.configfile import load_config, with_absolute_paths
from topowatch.errors import ConfigError, InputError
from topowatch_cli import times
from topowatch_cli.output import print_line
from topowatch_cli.places import default_state_dir
from topowatch_cli.serving import log_to_stderr
from topowatch_cli.subcommands import action_adder
from topowatch_collector.config import CollectorConfig
from topowatch_collector.store import copies
from topowatch_collector.store.database import MOVED, Database, default_url
from topowatch_collector.tokens import REFRESH_SECONDS, ROLES, Tokens, token_file
from topowatch_collector.web.server import Server

EXAMPLE = """\
topowatch collector serve --state-dir /var/lib/topowatch --listen 127.0.0.1:9473
topowatch collector rotate-token agent --grace 2d --state-dir /var/lib/topowatch
topowatch collector backup /srv/backups/topowatch.backup --state-dir /var/lib/topowatch"""


def _add_site_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the collector's configuration; flags override it")
    parser.add_argument("--state-dir", metavar="DIR", help=f"its tokens and SQLite (default: {default_state_dir()})")
    parser.add_argument("--database", metavar="URL", help="postgresql://USER@HOST/NAME, instead of SQLite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = action_adder(parser, _add_site_flags)
    service = add("serve", serve, "take reports, and serve metrics, the API and the pages")
    service.add_argument("--listen", metavar="HOST:PORT", help=f"default: {CollectorConfig().listen}")
    service.add_argument("--tls-cert-file", metavar="FILE", help="serve HTTPS with this PEM certificate chain")
    service.add_argument("--tls-key-file", metavar="FILE", help="the certificate's key")

    rotation = add("rotate-token", rotate_token, "make a new token, while the old one goes on working for a time")
    rotation.add_argument("role", choices=ROLES, help="which token")
    rotation.add_argument(
        "--grace", default="7d", metavar="TIME", help="how long the old one works: 12h, a date, or 0 (default: 7d)"
    )

    saving = add("backup", backup, "copy SQLite and the tokens into one file, also while the collector runs")
    saving.add_argument("file", metavar="FILE", type=Path, help="the backup to write; it holds the tokens")
    saving.add_argument("--force", action="store_true", help="replace the file if it is there")

    restoring = add("restore", restore, "put a backup in place, while the collector is stopped")
    restoring.add_argument("file", metavar="FILE", type=Path, help="the backup to read")
    restoring.add_argument("--force", action="store_true", help="replace the database and the tokens that are there")

    moving = add("move", move, "move a SQLite site to PostgreSQL, while the collector is stopped")
    moving.add_argument("--to", required=True, metavar="URL", help="an empty database: postgresql://USER@HOST/NAME")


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


def rotate_token(state_dir: Path, config: CollectorConfig, args: argparse.Namespace) -> int:
    grace = 0 if args.grace in ("0", "0s", "now") else times.future(args.grace) - time.time()
    with closing(_database(state_dir, config)) as database, database.explaining_errors():
        database.migrate()
        Tokens(database).rotate(state_dir, args.role, grace, settle_seconds=2 * REFRESH_SECONDS)
    print_line(f"The new {args.role} token is in {token_file(state_dir, args.role)}.")
    print_line(
        f"Hand it out before {times.date(time.time() + grace)}, when earlier ones stop working."
        if grace
        else "Earlier ones no longer work."
    )
    return 0


def backup(state_dir: Path, config: CollectorConfig, args: argparse.Namespace) -> int:
    if args.file.is_dir():
        raise InputError(f"{args.file} is a directory; name the file to write")
    if args.file.exists() and not args.force:
        raise InputError(f"{args.file} is already there; --force replaces it")
    with closing(_database(state_dir, config)) as database:
        copies.back_up(database, state_dir, args.file)
    print_line(f"Wrote {args.file}. It holds the tokens, so keep it as secret as they are.")
    return 0


def restore(state_dir: Path, config: CollectorConfig, args: argparse.Namespace) -> int:
    with closing(Database(config.database or default_url(state_dir))) as database:
        copies.restore(database, state_dir, args.file, replace=args.force)
    print_line(f"Restored {database}. The tokens are the backup's: rotate again any that was rotated since.")
    return 0


def move(state_dir: Path, config: CollectorConfig, args: argparse.Namespace) -> int:
    with closing(_database(state_dir, config)) as source, closing(Database(args.to)) as target:
        rows = copies.move(source, target)
    print_line(f"Moved {rows:,} rows to {target}. Start the collector with that database; the tokens are the same.")
    print_line(f"{source.beside(MOVED)} is no longer used.")
    return 0


def _database(state_dir: Path, config: CollectorConfig) -> Database:
    """Opening a SQLite file that is not there would make an empty site."""
    database = Database(config.database or default_url(state_dir))
    for path in (state_dir, database.file) if database.is_sqlite else (state_dir,):
        if not path.exists():
            raise ConfigError(f"{path} is not there; give the collector's own --config, --state-dir or --database")
    return database
