"""Connections, transactions and locks: all that differs between SQLite and PostgreSQL."""

import fcntl
import os
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, Engine, Executable, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from topowatch.errors import ConfigError, TopowatchError

SQLITE_FILE = "topowatch.db"
MOVED = ".moved"
_NAMED_LOCKS, _FLEET_PASS_LOCK, _MIGRATION_LOCK = 1, 2, 3
_LOCK_ALL = text(f"SELECT pg_advisory_xact_lock({_NAMED_LOCKS}, key) FROM unnest(CAST(:keys AS integer[])) AS key")
_LOCK_KEYS = 2**31
_TRY_FLEET_TURN = text(f"SELECT pg_try_advisory_xact_lock({_FLEET_PASS_LOCK}, 0)")
_SERVER_TIME = text("SELECT CAST(extract(epoch FROM clock_timestamp()) AS double precision)")
_POSTGRESQL_SIZE = text("SELECT pg_database_size(current_database())")
_SQLITE_SIZE = text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
# Neither a server that has vanished nor a collector that has frozen may hold the others up for long.
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
    "options": "-c idle_in_transaction_session_timeout=60s",
}


class StoreError(TopowatchError):
    """The database answers, but lacks what was committed to it. No request is at fault."""


FAILURES = (DBAPIError, StoreError)


def default_url(state_dir: Path) -> str:
    return sqlite_url(state_dir / SQLITE_FILE)


def sqlite_url(file: Path) -> str:
    return make_url("sqlite://").set(database=str(file)).render_as_string()


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._clock_offset: float | None = None
        # SQLite makes a second writer poll, so this process's own wait in line instead.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.is_sqlite else nullcontext()

    def __str__(self) -> str:
        url = self.engine.url
        return url.database or "" if self.is_sqlite else url.set(drivername="postgresql", query={}).render_as_string()

    @property
    def file(self) -> Path:
        """SQLite's."""
        return Path(str(self)).resolve()

    def beside(self, suffix: str) -> Path:
        return Path(f"{self.file}{suffix}")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps any other collector from a SQLite file. They may share a PostgreSQL."""
        if not self.is_sqlite:
            yield
            return
        # A file of its own: closing the database's would drop the locks that SQLite holds on it.
        descriptor = os.open(self.beside(".lock"), os.O_RDONLY | os.O_CREAT, 0o644)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(f"a collector is running on {self}; stop it first") from None
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise ConfigError(f"database {self}: {cause_of(error)}") from None

    def migrate(self) -> None:
        if self.is_sqlite and self.beside(MOVED).exists() and not self.file.exists():
            raise ConfigError(f"{self} was moved to PostgreSQL; give its URL with --database, or in the configuration")
        config = Config()
        config.set_main_option("script_location", "topowatch_collector.store:migrations")
        try:
            with self.explaining_errors(), self.writing() as connection:
                if not self.is_sqlite:
                    self._set_clock(connection)
                    connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK}, 0)"))
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError:
            raise ConfigError(f"database {self} was written by a newer topowatch; upgrade this one") from None

    def clock(self) -> float:
        """PostgreSQL's, so that collectors whose own clocks differ agree on which nodes are silent."""
        return time.time() if self._clock_offset is None else time.monotonic() + self._clock_offset

    def size(self) -> int:
        with self.reading() as connection:
            return int(connection.execute(_SQLITE_SIZE if self.is_sqlite else _POSTGRESQL_SIZE).scalar_one())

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
        with self.engine.connect() as connection:
            self._set_clock(connection)
            yield bool(connection.scalar(_TRY_FLEET_TURN))
            # The server ends a turn that takes very long. The pass counts all the same, or none would ever finish.
            with suppress(DBAPIError):
                connection.rollback()

    def upsert(self, table: Table, *, keep_first: bool = False) -> Executable:
        return _upsert(table, self.engine.dialect.name, keep_first)

    def close(self) -> None:
        self.engine.dispose()

    def _set_clock(self, connection: Connection) -> None:
        self._clock_offset = connection.execute(_SERVER_TIME).scalar_one() - time.monotonic()


def cause_of(error: Exception) -> str:
    """The database's own first line, without the statement and its values."""
    return str(error.orig if isinstance(error, DBAPIError) else error).strip().partition("\n")[0]


def dialect_insert(table: Table, dialect: str) -> sqlite.Insert | postgresql.Insert:
    """An insert that can be told what to do on a conflict."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache
def _upsert(table: Table, dialect: str, keep_first: bool) -> Executable:
    insert = dialect_insert(table, dialect)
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
        raise ConfigError("the database must be PostgreSQL or a SQLite file")
    try:
        return create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={name: value for name, value in _CONNECTION_DEFAULTS.items() if name not in url.query},
            # What is read after taking a lock must be what its last holder wrote, whatever the server's default.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            # The threads bound the connections. With a bound here, slow pages could leave none for reports.
            max_overflow=-1,
        )
    except ImportError:
        raise ConfigError(
            'PostgreSQL needs psycopg; in the checkout, run: pip install ".[collector,postgres]"'
        ) from None


def _tune_sqlite(connection: Any, _record: object) -> None:
    # A report is acknowledged, and so deleted on its node, as soon as its commit returns.
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864")
