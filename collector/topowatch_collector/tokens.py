"""The three tokens. The database holds their hashes, and the state directory the tokens themselves."""

import hmac
import secrets
import time
from pathlib import Path
from typing import get_args

from sqlalchemy import Connection, delete, insert, or_, select, update

from topowatch.api import Role
from topowatch.errors import ConfigError
from topowatch.files import give_to_folder_owner, write_atomically
from topowatch.text import read_text
from topowatch.wire import digest
from topowatch_collector.store.database import Database
from topowatch_collector.store.schema import tokens

ROLES: tuple[Role, ...] = get_args(Role)
MIN_LENGTH = 32
REFRESH_SECONDS = 2
"""How often a running collector reads the hashes."""
_LOCK = ["tokens"]


def token_file(state_dir: Path, role: Role) -> Path:
    return state_dir / f"{role}.token"


def write_token(path: Path, token: str) -> None:
    write_atomically(path, f"{token}\n".encode())
    give_to_folder_owner(path)


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._valid: list[tuple[str, Role, float | None]] = []

    def make_missing(self, state_dir: Path) -> None:
        """For each role that the database has no token for, takes the one in its file, or makes one."""
        with self._database.writing(_LOCK) as connection:
            for role in sorted(set(ROLES) - set(connection.scalars(select(tokens.c.role)))):
                path = token_file(state_dir, role)
                _add(connection, role, _read(path) if path.exists() else _write_new(path))
        self.refresh()

    def rotate(self, state_dir: Path, role: Role, grace_seconds: float, settle_seconds: float = 0) -> None:
        """Makes a new token. The earlier ones go on working for the grace time, so nothing is cut off meanwhile.

        Running collectors get `settle_seconds` to learn of it before its file does. At each step, the file's is valid.
        """
        token = secrets.token_urlsafe(32)
        with self._database.writing(_LOCK) as connection:
            _add(connection, role, token)
        time.sleep(settle_seconds)
        write_token(token_file(state_dir, role), token)
        now = self._database.clock()
        earlier = tokens.c.role == role, tokens.c.digest != digest(token.encode())
        outlasting = or_(tokens.c.expires.is_(None), tokens.c.expires > now + grace_seconds)
        with self._database.writing(_LOCK) as connection:
            connection.execute(update(tokens).where(*earlier, outlasting).values(expires=now + grace_seconds))
            connection.execute(delete(tokens).where(tokens.c.expires <= now))

    def refresh(self) -> None:
        with self._database.reading() as connection:
            self._valid = [(row.digest, row.role, row.expires) for row in connection.execute(select(tokens))]

    def role_of(self, token: str) -> Role | None:
        return self.role_of_digest(digest(token.encode(errors="replace")))

    def role_of_digest(self, given: str) -> Role | None:
        for known, role, expires in self._valid:
            if hmac.compare_digest(known, given) and (expires is None or self._database.clock() < expires):
                return role
        return None


def _add(connection: Connection, role: Role, token: str) -> None:
    hashed = digest(token.encode())
    if connection.scalar(select(tokens.c.role).where(tokens.c.digest == hashed)):
        raise ConfigError(f"{role}.token is the same as another role's; each role needs its own")
    connection.execute(insert(tokens).values(digest=hashed, role=role))


def _read(path: Path) -> str:
    token = read_text(path).strip()
    if len(token) < MIN_LENGTH:
        raise ConfigError(f"{path} has under {MIN_LENGTH} characters; delete it, and a new token is made")
    return token


def _write_new(path: Path) -> str:
    token = secrets.token_urlsafe(32)
    write_token(path, token)
    return token
