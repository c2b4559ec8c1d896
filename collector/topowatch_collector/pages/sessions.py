"""Signed-in browsers.

The cookie is a random secret, not the token: cookies go to every port of a host, and the API does not take them. The
database ties its digest to the token's, so it holds on every collector, and for no longer than the token does.
"""

import secrets

from sqlalchemy import delete, insert, select

from topowatch.api import Role
from topowatch.wire import digest
from topowatch_collector.site import Site
from topowatch_collector.store.schema import sessions

LIFETIME_SECONDS = 30 * 86400


def begin(site: Site, token: str) -> str:
    secret, now = secrets.token_urlsafe(32), site.clock()
    row = {"digest": digest(secret.encode()), "token": digest(token.encode()), "expires": now + LIFETIME_SECONDS}
    with site.database.writing() as connection:
        connection.execute(delete(sessions).where(sessions.c.expires < now))
        connection.execute(insert(sessions).values(row))
    return secret


def role_of(site: Site, secret: str) -> Role | None:
    live = sessions.c.digest == digest(secret.encode()), sessions.c.expires > site.clock()
    with site.database.reading() as connection:
        token = connection.scalar(select(sessions.c.token).where(*live))
    return site.tokens.role_of_digest(token) if token else None


def end(site: Site, secret: str) -> None:
    with site.database.writing() as connection:
        connection.execute(delete(sessions).where(sessions.c.digest == digest(secret.encode())))


def proof(secret: str) -> str:
    """What a session's forms carry, and another site cannot know."""
    return digest(f"form {secret}".encode())
