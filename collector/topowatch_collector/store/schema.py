"""The tables as the latest migration leaves them. Bodies are MessagePack, but for `contents`, which is JSON."""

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
