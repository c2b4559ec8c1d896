"""The tables as the latest migration leaves them. Bodies are MessagePack, but for `contents`, which is JSON."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()
RowId = BigInteger().with_variant(Integer, "sqlite")

site = Table(
    "site",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("heartbeat", Double, nullable=False),
    Column("listening_since", Double, nullable=False),
)
"""One row. Each transaction that changes a node or a cohort takes the next revision, so caches can follow."""

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("expires", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("expires", Double, nullable=False),
)
"""The browsers that are signed in, each with the digest of the token that it gave."""

contents = Table(
    "contents",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)
"""Inventories and sheets, each once however many nodes have it."""

nodes = Table(
    "nodes",
    metadata,
    Column("node", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("due", Double),
    Column("overdue", Double),
    Column("summary", LargeBinary),
    Column("state", LargeBinary),
)
"""A retired node keeps a row without a summary or a state, which tells caches to drop it."""

cohorts = Table(
    "cohorts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
)

findings = Table(
    "findings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("node", Text, nullable=False, index=True),
    Column("cohort", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("severity", Text, nullable=False),
    Column("signature", Text, nullable=False),
    Column("since", Double, nullable=False),
    Column("ended", Double, index=True),
    Column("body", LargeBinary, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("node", Text),
    Column("type", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("ix_events_node", "node", "time"),
    Index("ix_events_type", "type", "time"),
)

samples = Table(
    "samples",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("node", Text, nullable=False, index=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
)
"""A row for each report with results."""

sample_days = Table(
    "sample_days",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("node", Text, nullable=False, index=True),
    Column("time", Double, nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
)


def _placement_columns() -> "list[Column[Any]]":
    return [
        Column("id", RowId, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("node", "cohort", "owner")),
        Column("scheduler", Text),
        Column("gpus", Double, nullable=False),
        *(Column(name, Integer, nullable=False) for name in ("grade", "verdicts", "better_free")),
        Column("class_rank", Integer),
        Column("advice", Text),
    ]


placements = Table(
    "placements",
    metadata,
    *_placement_columns(),
    Column("since", Double, nullable=False),
    Column("until", Double, nullable=False),
    Index("ix_placements_grade", "grade", "until", "since", "owner", "gpus", "cohort"),
    Index("ix_placements_owner", "owner", "until"),
    Index("ix_placements_node", "node", "until"),
)
"""Ended intervals, none across a UTC midnight. The owner is the job's id, or the node's outside a scheduler."""

open_placements = Table(
    "open_placements",
    metadata,
    *_placement_columns(),
    Column("since", Double),
    Index("ix_open_placements_node", "node"),
)
"""They hold until their node is `due`. Each node's row with no `since` takes over then, once it is `overdue`."""

placement_days = Table(
    "placement_days",
    metadata,
    Column("day", Double, primary_key=True),
    Column("node", Text, primary_key=True),
    Column("cohort", Text, primary_key=True),
    *(Column(name, Double, nullable=False) for name in ("remote", "split_group", "unobserved", "unbound", "clean")),
    Column("advice", Text),
)
"""The GPU-seconds of the ended intervals."""
