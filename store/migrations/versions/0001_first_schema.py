"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "bodies",
        sa.Column("opened_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("verdict", sa.LargeBinary(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=False),
        sa.Column("correlation_id", sa.Text()),
        sa.Column("setback", sa.Text()),
        sa.Column("traceparent", sa.Text()),
        sa.Column("tracestate", sa.Text()),
        sa.Column("payload", sa.LargeBinary()),
        sa.Column("original", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("opened_at", "case_id"),
    )
    op.create_index(
        "bodies_by_correlation",
        "bodies",
        ["correlation_id"],
        sqlite_where=sa.text("correlation_id IS NOT NULL"),
        postgresql_where=sa.text("correlation_id IS NOT NULL"),
    )
    op.create_table(
        "breaches",
        sa.Column("at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("workflow", sa.Text(), nullable=False),
        sa.Column("class_", sa.Text(), nullable=False),
        sa.Column("category", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("at", "case_id", "revision"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "bulk_actions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("matched", sa.Integer(), nullable=False),
        sa.Column("selected", sa.Integer(), nullable=False),
        sa.Column("remaining", sa.Integer(), nullable=False),
        sa.Column("done", sa.Integer(), nullable=False),
        sa.Column("roles", sa.LargeBinary(), nullable=False),
        sa.Column("given", sa.LargeBinary(), nullable=False),
        sa.Column("skipped", sa.LargeBinary(), nullable=False),
        sa.Column("finished_at", sa.BigInteger()),
        sa.Column("waits_until", sa.BigInteger()),
        sa.Column("cancelled_by", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "bulk_parts",
        sa.Column("bulk_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("members", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("bulk_id", "number"),
    )
    op.create_table(
        "cases",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("item_key", sa.LargeBinary(), nullable=False),
        sa.Column("opened_at", sa.BigInteger(), nullable=False),
        sa.Column("first_failed_at", sa.BigInteger(), nullable=False),
        sa.Column("last_failed_at", sa.BigInteger(), nullable=False),
        sa.Column("not_before", sa.BigInteger(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("routed_to", sa.Text(), nullable=False),
        sa.Column("workflow", sa.Text(), nullable=False),
        sa.Column("class_", sa.Text(), nullable=False),
        sa.Column("severity", sa.Text(), nullable=False),
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("policy_version", sa.Text(), nullable=False),
        sa.Column("category", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("max_attempts", sa.Integer(), nullable=False),
        sa.Column("payload_revision", sa.Integer(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("recoveries", sa.Integer(), nullable=False),
        sa.Column("compensations", sa.Integer(), nullable=False),
        sa.Column("fallbacks", sa.Integer(), nullable=False),
        sa.Column("escalations", sa.Integer(), nullable=False),
        sa.Column("returns", sa.Integer(), nullable=False),
        sa.Column("told", sa.Integer(), nullable=False),
        sa.Column("probes", sa.Integer(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("failed_since_release", sa.Boolean(), nullable=False),
        sa.Column("witness", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("deadline", sa.BigInteger()),
        sa.Column("acknowledge_by", sa.BigInteger()),
        sa.Column("doubted_at", sa.BigInteger()),
        sa.Column("released_at", sa.BigInteger()),
        sa.Column("published_at", sa.BigInteger()),
        sa.Column("handed_over_at", sa.BigInteger()),
        sa.Column("acknowledged_at", sa.BigInteger()),
        sa.Column("decided_at", sa.BigInteger()),
        sa.Column("ended_at", sa.BigInteger()),
        sa.Column("assigned_at", sa.BigInteger()),
        sa.Column("review_at", sa.BigInteger()),
        sa.Column("erased_at", sa.BigInteger()),
        sa.Column("queued_at", sa.BigInteger()),
        sa.Column("ticket", sa.BigInteger()),
        sa.Column("previous_id", sa.Text()),
        sa.Column("next_id", sa.Text()),
        sa.Column("step", sa.Text()),
        sa.Column("item_id", sa.Text()),
        sa.Column("dependency", sa.Text()),
        sa.Column("origin", sa.Text()),
        sa.Column("reference", sa.Text()),
        sa.Column("root_cause", sa.Text()),
        sa.Column("stop", sa.Text()),
        sa.Column("asked", sa.Text()),
        sa.Column("missed", sa.Text()),
        sa.Column("escalated_from", sa.Text()),
        sa.Column("acknowledged_by", sa.Text()),
        sa.Column("waits_at", sa.Text()),
        sa.Column("request", sa.Integer()),
        sa.Column("idempotent", sa.Boolean()),
        sa.Column("duplicate_effect", sa.Boolean()),
        sa.Column("partial_effect", sa.Boolean()),
        sa.Column("automation_wrong", sa.Boolean()),
        sa.CheckConstraint(
            "(state IN ('retry_scheduled', 'awaiting_outcome', 'needs_review', "
            "'awaiting_information', 'reconciling', 'compensating')) = (due_at IS NOT NULL)",
            name="open_case_is_due",
        ),
        sa.CheckConstraint(
            "NOT held OR state NOT IN ('retry_scheduled', 'awaiting_outcome')",
            name="held_case_is_not_retried",
        ),
        sa.CheckConstraint("due_at IS NULL OR owner <> ''", name="open_case_has_owner"),
        sa.CheckConstraint(
            "(due_at IS NULL) = (ended_at IS NOT NULL)", name="final_case_has_ended"
        ),
        sa.CheckConstraint(
            "waits_at IS NULL OR state = 'retry_scheduled'", name="only_a_retry_waits"
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("cases_by_age", "cases", ["opened_at", "id"])
    op.create_index(
        "cases_by_end",
        "cases",
        ["ended_at"],
        sqlite_where=sa.text("ended_at IS NOT NULL"),
        postgresql_where=sa.text("ended_at IS NOT NULL"),
    )
    op.create_index(
        "cases_by_item",
        "cases",
        ["item_id"],
        sqlite_where=sa.text("item_id IS NOT NULL"),
        postgresql_where=sa.text("item_id IS NOT NULL"),
    )
    op.create_index(
        "cases_to_review",
        "cases",
        ["opened_at", "id"],
        sqlite_where=sa.text("review_at IS NOT NULL"),
        postgresql_where=sa.text("review_at IS NOT NULL"),
    )
    op.create_index(
        "open_cases_by_age",
        "cases",
        ["opened_at", "id", "state", "owner", "class_", "fingerprint", "workflow"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "open_cases_by_due_time",
        "cases",
        ["due_at", "state"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "root_causes",
        "cases",
        ["opened_at", "root_cause"],
        sqlite_where=sa.text("root_cause IS NOT NULL"),
        postgresql_where=sa.text("root_cause IS NOT NULL"),
    )
    op.create_index(
        "overdue_cases",
        "cases",
        ["owner"],
        sqlite_where=sa.text("missed IS NOT NULL"),
        postgresql_where=sa.text("missed IS NOT NULL"),
    )
    op.create_index(
        "waiting_retries",
        "cases",
        ["waits_at", "retries", "queued_at", "dependency"],
        sqlite_where=sa.text("waits_at IS NOT NULL"),
        postgresql_where=sa.text("waits_at IS NOT NULL"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("channel_kind", sa.Text(), nullable=False),
        sa.Column("channel", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("finished_at", sa.BigInteger()),
        sa.Column("problem", sa.Text()),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.Column("fingerprints", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "deliveries_by_due_time",
        "deliveries",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("deliveries_by_message", "deliveries", ["message_id"])
    op.create_table(
        "gates",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("used_at", sa.BigInteger()),
        sa.Column("holding", sa.Boolean()),
        sa.Column("body", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(
        "gates_by_due_time",
        "gates",
        ["due_at"],
        sqlite_where=sa.text("due_at IS NOT NULL"),
        postgresql_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index("holding_gates", "gates", ["holding"])
    op.create_table(
        "history",
        sa.Column("opened_at", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("policy_version", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("actor", sa.Text()),
        sa.Column("detail", sa.LargeBinary()),
        sa.Column("event", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("opened_at", "case_id", "revision"),
    )
    op.create_table(
        "items",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("case_id", sa.Text()),
        sa.Column("succeeded_at", sa.BigInteger()),
        sa.Column("has_case", sa.Boolean()),
        sa.PrimaryKeyConstraint("key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "notices",
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("pending", sa.BigInteger(), nullable=False),
        sa.Column("told_at", sa.BigInteger()),
        sa.Column("looked_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("owner", "kind", "subject"),
    )
    op.create_index("notices_by_due_time", "notices", ["due_at"])
    op.create_table(
        "outbox",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("case_id", sa.Text(), nullable=False),
        sa.Column("route", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("request", sa.Integer()),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("since", sa.BigInteger()),
        sa.Column("parked_until", sa.BigInteger()),
        sa.Column("parked_because", sa.Text()),
        sa.Column("key", sa.LargeBinary()),
        sa.Column("headers", sa.LargeBinary(), nullable=False),
        sa.Column("value", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id"),
        postgresql_with={"toast_tuple_target": 8160},
    )
    op.create_index(
        "outbox_fresh",
        "outbox",
        ["id"],
        sqlite_where=sa.text("parked_until IS NULL"),
        postgresql_where=sa.text("parked_until IS NULL"),
    )
    op.create_index(
        "outbox_parked",
        "outbox",
        ["parked_until", "id"],
        sqlite_where=sa.text("parked_until IS NOT NULL"),
        postgresql_where=sa.text("parked_until IS NOT NULL"),
    )
    op.create_index(
        "outbox_parked_by_case",
        "outbox",
        ["case_id"],
        sqlite_where=sa.text("parked_until IS NOT NULL"),
        postgresql_where=sa.text("parked_until IS NOT NULL"),
    )
    op.create_table(
        "positions",
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("topic_id", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.Column("end_offset", sa.BigInteger()),
        sa.Column("heard_at", sa.BigInteger()),
        sa.Column("read_to", sa.BigInteger()),
        sa.PrimaryKeyConstraint("topic", "topic_id", "partition"),
    )
    op.create_table(
        "publisher",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("token", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text()),
        sa.Column("leased_until", sa.BigInteger(), nullable=False),
        sa.Column("last_batch", sa.Text()),
        sa.Column("claimed_batch", sa.Text()),
        sa.Column("claimed_rows", sa.LargeBinary()),
        sa.Column("abandoned_batches", sa.LargeBinary()),
        sa.Column("settled_token", sa.BigInteger()),
        sa.Column("recovering_since", sa.BigInteger()),
        sa.Column("recovered_to", sa.LargeBinary()),
        sa.CheckConstraint(
            "(claimed_batch IS NULL) = (claimed_rows IS NULL)", name="claim_has_rows"
        ),
        sa.CheckConstraint("id = 1", name="one_publisher"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "seen_events",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("token_id", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_table(
        "successes",
        sa.Column("minute", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("workflow", sa.Text(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("minute", "workflow"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("expires_at", sa.BigInteger()),
        sa.Column("revoked_at", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.execute("INSERT INTO publisher (id, token, leased_until) VALUES (1, 0, 0)")
