"""Counts of what the store holds, for metrics."""

from typing import NamedTuple

import sqlalchemy as sa

from schemas.vocabulary import OPEN_STATES, State
from store.database import Database
from store.tables import cases, outbox


class Census(NamedTuple):
    open_cases: dict[State, int]
    fresh_records: int
    parked_records: int


def take(database: Database) -> Census:
    """Reads only indexes, and only those of open cases and unsent records."""
    by_state = sa.select(
        *(sa.func.count().filter(cases.c.state == state.value) for state in OPEN_STATES)
    ).where(cases.c.due_at.is_not(None))
    records = sa.select(sa.func.count()).select_from(outbox)
    with database.reading() as connection:
        return Census(
            dict(zip(OPEN_STATES, connection.execute(by_state).one(), strict=True)),
            connection.execute(records.where(outbox.c.parked_until.is_(None))).scalar_one(),
            connection.execute(records.where(outbox.c.parked_until.is_not(None))).scalar_one(),
        )
