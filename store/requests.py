"""The cases' side of publishing a retry, or another request to a workflow."""

from collections.abc import Collection

import sqlalchemy as sa

from router.cases.timers import answer_due
from router.policy.policy import Policy
from store.database import Columns, Database
from store.lists import among
from store.tables import cases

_AWAITED = sa.select(cases.c.id, cases.c.request).where(among(cases.c.id))
_ITEM_KEYS = sa.select(cases.c.item_key).where(among(cases.c.id))
_UNPUBLISHED = _AWAITED.add_columns(cases.c.workflow, cases.c.step).where(
    cases.c.published_at.is_(None)
)


def awaited(connection: sa.Connection, case_ids: Collection[str]) -> dict[str, int | None]:
    return dict(connection.execute(_AWAITED, {"listed": case_ids}).all())


def start_waits(
    database: Database, connection: sa.Connection, sent: set[tuple[str, int]], policy: Policy
) -> None:
    """Given pairs of a case's id and its request.

    This change alone bypasses the register, which would load whole cases to set two times.
    """
    theirs = {"listed": {case_id for case_id, _ in sent}}
    if database.shared:
        database.lock_items(connection, set(connection.scalars(_ITEM_KEYS, theirs).all()))
    now = database.now(connection)
    due = {
        case_id: answer_due(policy.step(workflow, step), now)
        for case_id, request, workflow, step in connection.execute(_UNPUBLISHED, theirs).all()
        if (case_id, request) in sent
    }
    times: Columns = {"published_at": [now] * len(due), "due_at": list(due.values())}
    database.update(connection, cases, {"id": list(due)}, times)
