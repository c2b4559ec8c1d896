from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from topowatch.errors import ConfigError
from topowatch_collector.store import schema
from topowatch_collector.store.database import Database


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        database.migrate()
        yield database


def test_the_migrations_give_exactly_the_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        keys = {name: inspect(connection).get_pk_constraint(name) for name in schema.metadata.tables}
    assert {name: key["constrained_columns"] for name, key in keys.items()} == {
        name: table.primary_key.columns.keys() for name, table in schema.metadata.tables.items()
    }


def test_a_database_from_a_newer_version_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '999'"))
    with pytest.raises(ConfigError, match="written by a newer topowatch"):
        database.migrate()
