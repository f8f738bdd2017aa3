"""The schema. Times are epoch milliseconds; keys are 16-byte hashes; bodies are JSON as bytes."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from schemas.vocabulary import OPEN_STATES

metadata = MetaData()

_OPEN = ", ".join(f"'{state}'" for state in OPEN_STATES)


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


seen_events = Table(
    "seen_events",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("seen_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

items = Table(
    "items",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("case_id", Text),
    Column("succeeded_at", BigInteger),
    sqlite_with_rowid=False,
)

# One column for each field of `router.cases.case.Case`, which says what they mean.
cases = Table(
    "cases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("item_key", LargeBinary, nullable=False),
    Column("previous_id", Text),
    Column("opened_at", BigInteger, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("workflow", Text, nullable=False),
    Column("step", Text),
    Column("item_id", Text),
    Column("state", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("due_at", BigInteger),
    Column("deadline", BigInteger),
    Column("policy_version", Text, nullable=False),
    Column("class_", Text, nullable=False),
    Column("route", Text, nullable=False),
    Column("stop", Text),
    Column("idempotent", Boolean),
    Column("doubted_at", BigInteger),
    Column("held", Boolean, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("max_attempts", Integer, nullable=False),
    Column("first_failed_at", BigInteger, nullable=False),
    Column("last_failed_at", BigInteger, nullable=False),
    Column("not_before", BigInteger, nullable=False),
    Column("released_at", BigInteger),
    Column("published_at", BigInteger),
    Column("failed_since_release", Boolean, nullable=False),
    Column("reference", Text),
    Column("traceparent", Text),
    Column("tracestate", Text),
    Column("origin", Text),
    Column("verdict", LargeBinary, nullable=False),
    Column("details", LargeBinary, nullable=False),
    Column("payload", LargeBinary),
    Column("original", LargeBinary),
    CheckConstraint(f"(state IN ({_OPEN})) = (due_at IS NOT NULL)", name="open_case_is_due"),
    CheckConstraint("due_at IS NULL OR owner <> ''", name="open_case_has_owner"),
    CheckConstraint(
        "NOT held OR state NOT IN ('retry_scheduled', 'awaiting_outcome')",
        name="held_case_is_not_retried",
    ),
    _partial_index("open_cases_by_due_time", "due_at", "state", where="due_at IS NOT NULL"),
)

history = Table(
    "history",
    metadata,
    # The case's. It leads the key so that new entries land together, which a hash alone would not.
    Column("opened_at", BigInteger, primary_key=True, autoincrement=False),
    Column("case_id", Text, primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("summary", Text, nullable=False),
    Column("policy_version", Text, nullable=False),
    Column("event", LargeBinary),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("case_id", Text, nullable=False),
    Column("route", Text, nullable=False),
    Column("topic", Text, nullable=False),
    Column("attempt", Integer),
    Column("size", Integer, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("parked_until", BigInteger),
    Column("parked_because", Text),
    Column("key", LargeBinary),
    Column("headers", LargeBinary, nullable=False),
    Column("value", LargeBinary),
    _partial_index("outbox_fresh", "id", where="parked_until IS NULL"),
    _partial_index("outbox_parked", "parked_until", "id", where="parked_until IS NOT NULL"),
    _partial_index("outbox_parked_by_case", "case_id", where="parked_until IS NOT NULL"),
)

# Its single row is why there can be only one lease and one claimed batch.
publisher = Table(
    "publisher",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("token", BigInteger, nullable=False),
    Column("holder", Text),
    Column("leased_until", BigInteger, nullable=False),
    Column("last_batch", Text),
    Column("claimed_batch", Text),
    Column("claimed_rows", LargeBinary),
    CheckConstraint("id = 1", name="one_publisher"),
    CheckConstraint("(claimed_batch IS NULL) = (claimed_rows IS NULL)", name="claim_has_rows"),
)

positions = Table(
    "positions",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("topic_id", Text, primary_key=True),  # a re-created topic has a new one
    Column("partition", Integer, primary_key=True, autoincrement=False),
    Column("next_offset", BigInteger, nullable=False),
)
