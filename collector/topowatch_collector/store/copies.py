"""Copies of a SQLite site: a backup, its restoring, and the move to PostgreSQL."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Table, delete, func, insert, literal, select, text

from topowatch.errors import ConfigError, InputError
from topowatch.files import give_to_folder_owner, put_in_place
from topowatch.text import read_text
from topowatch_collector.store import schema
from topowatch_collector.store.database import MOVED, Database, sqlite_url
from topowatch_collector.tokens import ROLES, token_file, write_token

ROWS_PER_INSERT = 1000


def back_up(database: Database, state_dir: Path, target: Path) -> None:
    """One SQLite file: the database at one moment, and a table of the tokens themselves."""
    _need_sqlite(database, "back it up with pg_dump, and copy the .token files")
    if target.resolve() == database.file:
        raise InputError(f"{target} is the database itself")
    tokens = [(role, read_text(path).strip()) for role in ROLES if (path := token_file(state_dir, role)).exists()]
    with _draft_of(target) as draft:
        with database.explaining_errors(), database.reading() as connection:
            connection.execute(text("VACUUM INTO :draft"), {"draft": str(draft)})
        with _opened(draft, f"cannot write {target}") as copy:
            copy.execute("CREATE TABLE token_files (role, token)")
            copy.executemany("INSERT INTO token_files VALUES (?, ?)", tokens)
        put_in_place(draft, target)


def restore(database: Database, state_dir: Path, backup: Path, *, replace: bool) -> None:
    """Nothing is touched until the backup has proved whole."""
    _need_sqlite(database, "restore it with pg_restore")
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with database.claimed(), _draft_of(database.file) as draft:
        if database.file.exists() and not replace:
            raise ConfigError(f"{database} is already there; --force replaces it and the tokens")
        shutil.copyfile(backup, draft)
        with _opened(draft, f"{backup} is not a whole topowatch backup") as copy:
            if copy.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            tokens = dict(copy.execute("SELECT role, token FROM token_files"))
            copy.execute("DROP TABLE token_files")
        with closing(Database(sqlite_url(draft))) as restored:
            restored.migrate()
        # SQLite would replay the old database's log into the new one.
        for suffix in ("-wal", "-shm"):
            database.beside(suffix).unlink(missing_ok=True)
        give_to_folder_owner(draft)
        put_in_place(draft, database.file)
        for role in ROLES:
            if role in tokens:
                write_token(token_file(state_dir, role), tokens[role])


def move(source: Database, target: Database) -> int:
    """All in one transaction. Returns the number of rows."""
    _need_sqlite(source, "move it with pg_dump")
    if target.is_sqlite:
        raise ConfigError("the target must be postgresql://USER@HOST/NAME")
    with source.claimed():
        source.migrate()
        target.migrate()
        with target.explaining_errors(), source.reading() as old, target.writing() as new:
            tables = schema.metadata.sorted_tables
            new.execute(text(f"LOCK TABLE {', '.join(table.name for table in tables)}"))
            for table in tables:
                if table is not schema.site and new.scalar(select(literal(1)).select_from(table).limit(1)):
                    raise ConfigError(f"database {target} already holds {table.name}; move to an empty one")
            new.execute(delete(schema.site))
            rows = sum(_copy(table, old, new) for table in tables)
        source.close()
        # A collector that was started without the new URL must not take reports that nobody will see.
        put_in_place(source.file, source.beside(MOVED))
    return rows


def _copy(table: Table, old: Connection, new: Connection) -> int:
    count = 0
    for rows in old.execute(select(table)).mappings().partitions(ROWS_PER_INSERT):
        new.execute(insert(table), [dict(row) for row in rows])
        count += len(rows)
    if (number := table.autoincrement_column) is not None:
        new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, number.name), func.max(number))))
    return count


def _need_sqlite(database: Database, otherwise: str) -> None:
    if not database.is_sqlite:
        raise ConfigError(f"{database} is not SQLite; {otherwise}")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """An empty file beside it that only its owner may read."""
    if not path.parent.is_dir():
        raise InputError(f"there is no directory {path.parent}")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    os.close(descriptor)
    try:
        yield Path(draft)
    finally:
        Path(draft).unlink(missing_ok=True)


@contextmanager
def _opened(file: Path, failure: str) -> Iterator[sqlite3.Connection]:
    """Its commit also syncs the whole file to disk."""
    try:
        with closing(sqlite3.connect(file)) as connection, connection:
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"{failure}: {error}") from None
