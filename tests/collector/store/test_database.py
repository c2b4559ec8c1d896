import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, inspect, text, update

from support.collector_thread import CollectorThread
from support.reports import id_of, two_gpus
from support.stepped_site import SteppedSite
from topowatch.errors import ConfigError
from topowatch_agent.client import UnavailableError
from topowatch_collector.ingest import ingest
from topowatch_collector.store import schema
from topowatch_collector.store.database import Database, StoreError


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


def test_a_collector_that_lags_does_not_undo_anothers_finding(fleet, database_url, tmp_path):
    fleet.report("a", two_gpus(8))
    with closing(SteppedSite(tmp_path, database_url)) as lagging:
        fleet.report("b c", two_gpus())
        opened = fleet.findings("a")
        assert ingest(lagging.site, [fleet.batch("a", two_gpus(8))])[0].reports == 1
    assert fleet.findings("a", state="all") == opened != []


def test_a_database_that_went_back_in_time_is_not_given_states_that_name_what_it_lost(fleet):
    fleet.report("a", two_gpus())
    with fleet.site.database.writing() as connection:
        for table in schema.nodes, schema.contents, schema.events:
            connection.execute(delete(table))
        connection.execute(update(schema.site).values(revision=0))
    batch = fleet.batch("a", two_gpus())
    with pytest.raises(StoreError, match="went back in time"):
        fleet.send(batch)
    fleet.wait(1)
    assert fleet.send(batch).reports == 1
    fleet.restart()
    assert len(fleet.site.store.state(id_of("a")).configuration.topology.gpus) == 2


def test_a_report_is_kept_for_later_where_the_database_has_lost_an_inventory(tmp_path):
    with CollectorThread(tmp_path) as collector:
        collector.report("a", two_gpus())
        with collector.site.database.writing() as connection:
            connection.execute(delete(schema.contents))
        collector.site.store.contents.forget()
        with pytest.raises(UnavailableError, match="HTTP 503"):
            collector.report("a", two_gpus())


@pytest.mark.parametrize("jump", [-9 * 3600, 9 * 3600])
def test_no_node_is_stale_because_the_collectors_clock_jumped(fleet, jump):
    fleet.report("a", two_gpus())
    fleet.now += jump
    fleet.wait(300)
    assert fleet.findings(state="all") == []


@pytest.mark.slow
def test_collectors_go_by_postgresqls_clock(postgres, monkeypatch):
    now = time.time()
    with closing(Database(postgres.new_database())) as database:
        database.migrate()
        monkeypatch.setattr(time, "time", lambda: now + 9 * 3600)
        assert database.clock() == pytest.approx(now, abs=600)


@pytest.mark.slow
def test_one_collector_at_a_time_has_the_fleet_pass_and_may_outlast_its_turn(postgres):
    url = postgres.new_database()
    with closing(Database(url)) as first, closing(Database(url)) as second:
        with first.fleet_turn() as ours, second.fleet_turn() as theirs:
            assert (ours, theirs) == (True, False)
            postgres.crash()
            postgres.start()
        with second.fleet_turn() as theirs:
            assert theirs
