"""The timer queue: the index on each open case's due time."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from router.cases.inputs import TimerDue
from router.policy.policy import Policy
from store import queues, register
from store.database import Database
from store.tables import cases

_BATCH_CASES = 1000


class Due(NamedTuple):
    item_keys: list[bytes]
    next_in: int | None  # milliseconds until the first timer, when none is due yet


def due(database: Database) -> Due:
    """One batch of the items whose timers are due, the longest overdue first."""
    with database.reading() as connection:
        now = database.now(connection)
        first = connection.scalar(
            sa.select(sa.func.min(cases.c.due_at)).where(cases.c.due_at.is_not(None))
        )
        if first is None or first > now:
            return Due([], first and first - now)
        query = sa.select(cases.c.item_key, cases.c.size).where(cases.c.due_at <= now)
        found = connection.execute(query.order_by(cases.c.due_at).limit(_BATCH_CASES)).all()
    return Due([each.item_key for each in queues.fitting(found)], 0)


def fire(database: Database, item_keys: Sequence[bytes], policy: Policy) -> register.Tally:
    with database.writing() as connection:
        return register.apply(
            database, connection, [(key, TimerDue()) for key in item_keys], policy
        )


def postpone(database: Database, item_key: bytes, by: int) -> None:
    """Moves a timer that cannot be fired out of the others' way."""
    with database.writing() as connection:
        database.lock_items(connection, [item_key])
        now = database.now(connection)
        overdue = cases.update().where(cases.c.due_at <= now, cases.c.item_key == item_key)
        connection.execute(overdue.values(due_at=now + by))
