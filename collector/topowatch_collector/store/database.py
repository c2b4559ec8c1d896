"""Connections, transactions and locks: all that differs between SQLite and PostgreSQL."""

import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, Executable, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from topowatch.errors import ConfigError

SQLITE_FILE = "topowatch.db"
_NAMED_LOCKS, _FLEET_PASS_LOCK, _MIGRATION_LOCK = 1, 2, 3
_LOCK_ALL = text(f"SELECT pg_advisory_xact_lock({_NAMED_LOCKS}, key) FROM unnest(CAST(:keys AS integer[])) AS key")
_LOCK_KEYS = 2**31


def default_url(state_dir: Path) -> str:
    return make_url("sqlite://").set(database=str(state_dir / SQLITE_FILE)).render_as_string()


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes a second writer poll, so this process's own wait in line instead.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def __str__(self) -> str:
        url = self.engine.url
        return url.database or "" if self.is_sqlite else url.set(drivername="postgresql", query={}).render_as_string()

    def migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "topowatch_collector.store:migrations")
        try:
            with self.writing() as connection:
                if not self.is_sqlite:
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK}, 0)"))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError:
            raise ConfigError(f"database {self} was written by a newer topowatch; upgrade this one") from None
        except DBAPIError as error:
            raise ConfigError(f"database {self}: {cause_of(error)}") from None

    def reading(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def writing(self, locks: Iterable[str] = ()) -> Iterator[Connection]:
        """A transaction that holds these names' locks until it ends. On SQLite it holds the only lock there is."""
        with self._writer, self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif keys := sorted({zlib.crc32(name.encode()) % _LOCK_KEYS for name in locks}):
                connection.execute(_LOCK_ALL, {"keys": keys})
            yield connection

    @contextmanager
    def fleet_turn(self) -> Iterator[bool]:
        """Whether this collector has the fleet pass to itself for now."""
        if self.is_sqlite:
            yield True
            return
        with self.engine.begin() as connection:
            yield bool(connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({_FLEET_PASS_LOCK}, 0)")))

    def upsert(self, table: Table, *, keep_first: bool = False) -> Executable:
        return _upsert(table, self.is_sqlite, keep_first)

    def close(self) -> None:
        self.engine.dispose()


def cause_of(error: DBAPIError) -> str:
    """The database's own first line, without the statement and its values."""
    return str(error.orig).strip().partition("\n")[0]


@cache
def _upsert(table: Table, is_sqlite: bool, keep_first: bool) -> Executable:
    insert = sqlite.insert(table) if is_sqlite else postgresql.insert(table)
    if keep_first:
        return insert.on_conflict_do_nothing()
    others = {column.name: insert.excluded[column.name] for column in table.columns if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def _engine(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise ConfigError("the database must be a URL: postgresql://USER@HOST/NAME or sqlite:///PATH") from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        engine = create_engine(url, connect_args={"timeout": 30, "isolation_level": None}, max_overflow=-1)
        event.listen(engine, "connect", _tune_sqlite)
        return engine
    if backend not in ("postgresql", "postgres"):
        raise ConfigError(f"database {url}: only PostgreSQL and a SQLite file are supported")
    try:
        options = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=60s"}
        defaults = {name: value for name, value in options.items() if name not in url.query}
        return create_engine(url.set(drivername="postgresql+psycopg"), connect_args=defaults, pool_pre_ping=True)
    except ImportError:
        raise ConfigError(
            'PostgreSQL needs psycopg; in the checkout, run: pip install ".[collector,postgres]"'
        ) from None


def _tune_sqlite(connection: Any, _record: object) -> None:
    # A report is acknowledged, and so deleted on its node, as soon as its commit returns.
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864")
