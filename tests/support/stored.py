"""What a collector has stored, read from outside it."""

from collections import defaultdict
from contextlib import closing

import msgspec
from sqlalchemy import select

from topowatch_collector.store import schema
from topowatch_collector.store.database import Database


def token_files(state_dir):
    return {path.name: path.read_text().strip() for path in state_dir.glob("*.token")}


def rows(database_url, query):
    with closing(Database(database_url)) as database, database.reading() as connection:
        return connection.execute(query).all()


def stored_numbers(database_url):
    """By node, in the order in which they were committed."""
    numbers, samples = defaultdict(list), schema.samples.c
    for node, body in rows(database_url, select(samples.node, samples.body).order_by(samples.id)):
        numbers[node] += msgspec.msgpack.decode(body).values()
    return dict(numbers)
