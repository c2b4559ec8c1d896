import pytest

from support.stored import token_files
from topowatch_collector.store.database import Database
from topowatch_collector.tokens import Tokens


def test_a_rotated_token_works_until_its_grace_is_over(fleet, cli, database_url, tmp_path, monkeypatch):
    monkeypatch.setattr("topowatch_cli.commands.collector.REFRESH_SECONDS", 0)
    old = token_files(tmp_path)
    rotated = cli(
        "collector", "rotate-token", "agent", "--grace=2h", "--database", database_url, "--state-dir", tmp_path
    )
    new, tokens, now = token_files(tmp_path), fleet.site.tokens, fleet.site.database.clock()
    assert rotated.status == 0 and new["agent.token"] not in rotated.out
    tokens.refresh()
    for later, role_of_old in (7100, "agent"), (7300, None):
        monkeypatch.setattr(Database, "clock", lambda self, later=later: now + later)
        roles = [tokens.role_of(token) for token in (old["agent.token"], new["agent.token"], old["read.token"])]
        assert roles == [role_of_old, "agent", "read"]


def test_a_rotation_without_grace_also_ends_an_earlier_grace(fleet, tmp_path):
    tokens, seen = fleet.site.tokens, [token_files(tmp_path)["admin.token"]]
    for grace in (3600, 0):
        tokens.rotate(tmp_path, "admin", grace)
        seen.append(token_files(tmp_path)["admin.token"])
    tokens.refresh()
    assert [tokens.role_of(token) for token in seen] == [None, None, "admin"]


def test_a_rotation_that_cannot_write_the_file_leaves_the_old_token_working(fleet, tmp_path):
    with pytest.raises(FileNotFoundError):
        Tokens(fleet.site.database).rotate(tmp_path / "gone", "agent", 0)
    fleet.site.tokens.refresh()
    assert fleet.site.tokens.role_of(token_files(tmp_path)["agent.token"]) == "agent"
