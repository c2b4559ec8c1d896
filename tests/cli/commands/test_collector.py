import os
import re
import stat
from contextlib import closing

import pytest
from sqlalchemy import select

from support.collector_thread import CollectorThread
from support.programs import CHECKOUT
from support.reports import loopback, two_gpus
from support.stepped_site import SteppedSite
from support.stored import rows, token_files
from topowatch.configfile import load_config
from topowatch.wire import GpuUser, Job
from topowatch_collector.config import CollectorConfig
from topowatch_collector.store import schema
from topowatch_collector.store.database import default_url

JOBS = (Job("7", "slurm", (GpuUser(("0000:00:00.0",), "0-3"),)),)


@pytest.fixture
def site(tmp_path):
    """On SQLite, with some history."""
    with closing(SteppedSite(tmp_path / "site")) as stepped:
        stepped.report("a b c", two_gpus(), probes=loopback(mlx5_0=390), jobs=JOBS)
        stepped.report("a", two_gpus(8), jobs=())
        yield stepped


@pytest.fixture
def run(cli, tmp_path):
    return lambda *args, on="site": cli("collector", *args, "--state-dir", tmp_path / on)


@pytest.fixture
def backup(run, site, tmp_path):
    assert run("backup", tmp_path / "backup").status == 0
    return tmp_path / "backup"


def everything(url):
    return {name: set(rows(url, select(table))) for name, table in schema.metadata.tables.items()}


def refused(outcome, cause):
    return outcome.status == 2 and cause in outcome.err and outcome.err.count("\n") == 1


@pytest.mark.parametrize("action", [("rotate-token", "agent"), ("backup", "x"), ("move", "--to", "postgresql:///x")])
def test_a_directory_with_no_site_does_not_become_one(run, tmp_path, action):
    assert refused(run(*action, on="."), "topowatch.db is not there")
    assert os.listdir(tmp_path) == []


def test_a_backup_restores_every_row_and_the_tokens(run, backup, tmp_path):
    assert run("restore", backup, on="new").status == 0
    assert everything(default_url(tmp_path / "new")) == everything(default_url(tmp_path / "site"))
    assert token_files(tmp_path / "new") == token_files(tmp_path / "site")
    secret = backup, tmp_path / "new/topowatch.db", tmp_path / "new/admin.token"
    assert {stat.S_IMODE(path.stat().st_mode) for path in secret} == {0o600}


def test_nothing_is_replaced_unless_told(run, site, backup, tmp_path):
    before = everything(default_url(tmp_path / "site"))
    site.report("d", two_gpus())
    assert refused(run("backup", backup), "--force")
    assert refused(run("backup", tmp_path / "site/topowatch.db", "--force"), "the database itself")
    assert refused(run("restore", backup), "--force")
    crashed = {path: path.read_bytes() for path in (tmp_path / "site").glob("topowatch.db*")}
    site.close()
    for path, content in crashed.items():
        path.write_bytes(content)
    assert run("restore", backup, "--force").status == 0
    assert everything(default_url(tmp_path / "site")) == before


@pytest.mark.parametrize(
    "damage", [lambda whole: b"", lambda whole: b"text\n" * 999, lambda whole: whole[: len(whole) // 2]]
)
def test_a_damaged_backup_changes_nothing(run, backup, tmp_path, damage):
    before = everything(default_url(tmp_path / "site"))
    backup.write_bytes(damage(backup.read_bytes()))
    assert refused(run("restore", backup, "--force"), "is not a whole topowatch backup")
    assert everything(default_url(tmp_path / "site")) == before
    assert not list((tmp_path / "site").glob(".draft*"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write in another user's directory")
def test_what_root_restores_belongs_to_the_service(run, backup, tmp_path):
    (tmp_path / "new").mkdir()
    os.chown(tmp_path / "new", 4242, 4242)
    assert run("restore", backup, on="new").status == 0
    assert {(tmp_path / "new" / name).stat().st_uid for name in ("topowatch.db", "agent.token")} == {4242}


def test_a_running_collector_keeps_its_sqlite_to_itself(run, backup, tmp_path):
    others = ("serve", "--listen", "127.0.0.1:0"), ("restore", backup, "--force"), ("move", "--to", "postgresql:///x")
    with CollectorThread(tmp_path):
        for action in others:
            assert refused(run(*action, on="topowatch"), "a collector is running")
        assert run("backup", backup, "--force", on="topowatch").status == 0
    assert run("restore", backup, "--force", on="topowatch").status == 0


def test_postgresql_is_left_to_its_own_tools_and_its_password_is_not_shown(run, site, tmp_path):
    url = f"postgresql://me:hunter2@/site?host={tmp_path}"
    for action, cause in ("backup", "pg_dump"), ("restore", "pg_restore"):
        outcome = run(action, tmp_path / "backup", "--database", url)
        assert refused(outcome, cause) and "hunter2" not in outcome.err
    outcome = run("move", "--to", url)
    assert refused(outcome, "connection") and "hunter2" not in outcome.err


@pytest.mark.slow
def test_a_site_moves_whole_and_goes_on(run, site, postgres, tmp_path):
    url, before, findings = postgres.new_database(), everything(default_url(tmp_path / "site")), site.findings()
    site.close()
    assert run("move", "--to", url).status == 0
    assert everything(url) == before
    assert refused(run("serve", "--listen", "127.0.0.1:0"), "was moved to PostgreSQL")
    with closing(SteppedSite(tmp_path / "site", url)) as moved:
        moved.now = site.now
        assert moved.findings() == findings != []
        for jobs in JOBS, ():
            moved.report("a", two_gpus(), epoch="f" * 16, probes=loopback(mlx5_0=390), jobs=jobs)
        assert moved.findings() == []
        assert moved.site.tokens.role_of(token_files(tmp_path / "site")["agent.token"]) == "agent"


@pytest.mark.slow
def test_a_move_onto_another_site_is_refused(run, site, postgres, tmp_path):
    url = postgres.new_database()
    SteppedSite(tmp_path / "other", url).close()
    before = everything(url)
    assert refused(run("move", "--to", url), "already holds")
    assert everything(url) == before
    assert (tmp_path / "site/topowatch.db").exists()


def test_the_manual_lists_every_key_with_its_default(tmp_path):
    manual = (CHECKOUT / "docs/collector.md").read_text().partition("## Configuration")[2]
    listed = dict(re.findall(r"(?m)^\| `(\w+)` \| ([^|]*) \|", manual.partition("\n## ")[0]))
    assert list(listed) == list(CollectorConfig.__struct_fields__)
    literals = {key: cell[1:-1] for key, cell in listed.items() if re.fullmatch("`[^`]*`", cell)}
    assert set(literals) == {key for key in listed if getattr(CollectorConfig(), key) is not None}
    (tmp_path / "collector.toml").write_text("".join(f"{key} = {value}\n" for key, value in literals.items()))
    assert load_config(tmp_path / "collector.toml", CollectorConfig) == CollectorConfig()
