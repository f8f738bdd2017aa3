"""Notices, gathered into one row for each owner, kind and cause."""

from collections.abc import Iterable

import sqlalchemy as sa

from router.cases.case import Notice
from router.policy.owners import Pace
from schemas.vocabulary import NoticeKind
from store.bulk import Bulk
from store.database import Database, Upsert
from store.tables import notices


def _upsert(database: Database) -> Upsert:
    """A group keeps its due time: that of its first notice, or the end of its quiet time."""
    insert = database.upsert(notices)
    is_review = notices.c.kind == sa.literal_column(f"'{NoticeKind.REVIEW_DUE}'")
    due_at = sa.case((is_review, insert.excluded.due_at), else_=notices.c.due_at)
    return insert.on_conflict_do_update(
        index_elements=["owner", "kind", "subject"],
        set_={"pending": insert.excluded.pending, "due_at": due_at},
    )


_ADD = Bulk(["owner", "kind", "subject", "due_at", "pending"], _upsert)


def add(database: Database, connection: sa.Connection, told: Iterable[Notice], pace: Pace) -> None:
    groups = sorted({(each.owner, each.kind, each.subject): each.at for each in told}.items())
    _ADD.run(database, connection, [(*key, at + pace.group_wait, True) for key, at in groups])
