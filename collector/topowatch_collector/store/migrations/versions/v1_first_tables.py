"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

revision = "1"
down_revision = None

RowId = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    site = op.create_table(
        "site",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("revision", BigInteger, nullable=False),
        Column("heartbeat", Double, nullable=False),
        Column("listening_since", Double, nullable=False),
    )
    op.bulk_insert(site, [{"id": 1, "revision": 0, "heartbeat": 0, "listening_since": 0}])
    op.create_table(
        "tokens",
        Column("digest", Text, primary_key=True),
        Column("role", Text, nullable=False),
        Column("expires", Double),
    )
    op.create_table(
        "sessions",
        Column("digest", Text, primary_key=True),
        Column("token", Text, nullable=False),
        Column("expires", Double, nullable=False),
    )
    op.create_table("contents", Column("digest", Text, primary_key=True), _body())
    op.create_table(
        "nodes",
        Column("node", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False, index=True),
        Column("due", Double),
        Column("overdue", Double),
        Column("summary", LargeBinary),
        Column("state", LargeBinary),
    )
    op.create_table(
        "cohorts",
        Column("name", Text, primary_key=True),
        Column("revision", BigInteger, nullable=False, index=True),
        _body(),
    )
    op.create_table(
        "findings",
        Column("id", Text, primary_key=True),
        Column("node", Text, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("cohort", "kind", "severity", "signature")),
        Column("since", Double, nullable=False),
        Column("ended", Double, index=True),
        _body(),
    )
    op.create_table(
        "events",
        Column("id", RowId, primary_key=True),
        Column("node", Text),
        Column("type", Text, nullable=False),
        Column("time", Double, nullable=False),
        _body(),
    )
    op.create_index("ix_events_node", "events", ["node", "time"])
    op.create_index("ix_events_type", "events", ["type", "time"])
    for name in ("samples", "sample_days"):
        op.create_table(
            name,
            Column("id", RowId, primary_key=True),
            Column("node", Text, nullable=False, index=True),
            Column("time", Double, nullable=False, index=True),
            _body(),
        )
    _placement_tables()


def _placement_tables() -> None:
    for table, times in (
        ("placements", [Column(name, Double, nullable=False) for name in ("since", "until")]),
        ("open_placements", [Column("since", Double)]),
    ):
        op.create_table(
            table,
            Column("id", RowId, primary_key=True),
            *(Column(name, Text, nullable=False) for name in ("node", "cohort", "owner")),
            Column("scheduler", Text),
            Column("gpus", Double, nullable=False),
            *(Column(name, Integer, nullable=False) for name in ("grade", "verdicts", "better_free")),
            Column("class_rank", Integer),
            Column("advice", Text),
            *times,
        )
    op.create_index("ix_placements_grade", "placements", ["grade", "until", "since", "owner", "gpus", "cohort"])
    op.create_index("ix_placements_owner", "placements", ["owner", "until"])
    op.create_index("ix_placements_node", "placements", ["node", "until"])
    op.create_index("ix_open_placements_node", "open_placements", ["node"])
    op.create_table(
        "placement_days",
        Column("day", Double, primary_key=True),
        Column("node", Text, primary_key=True),
        Column("cohort", Text, primary_key=True),
        *(Column(name, Double, nullable=False) for name in ("remote", "split_group", "unobserved", "unbound", "clean")),
        Column("advice", Text),
    )


def _body() -> "Column[bytes]":
    return Column("body", LargeBinary, nullable=False)
