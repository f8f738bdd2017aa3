"""The outbox: records that have been decided, and that Kafka has not yet confirmed."""

import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from router.cases import timers
from router.policy.policy import Policy
from router.records import Headers
from schemas.durations import SECOND
from store import rows
from store.database import Columns, Database
from store.lease import Lease, LeaseLostError
from store.tables import cases, outbox, publisher

_BATCH_ROWS = 5000
_BATCH_BYTES = 8 * 1024 * 1024
_ABANDONED_KEPT = 50
_STALLED_AFTER = 2 * SECOND
_FRESH = outbox.c.parked_until.is_(None)


class StoreMismatchError(Exception):
    """Kafka's last batch is not one that this store knows of."""


class Waiting(NamedTuple):
    """A row, less its body."""

    id: int
    case_id: str
    topic: str
    request: int | None
    size: int


class Park(NamedTuple):
    because: str
    duration: int


class Claimed(NamedTuple):
    row: Waiting
    key: bytes | None
    value: bytes | None
    headers: Headers


class Claim(NamedTuple):
    batch_id: str
    follows: str | None  # the store's last batch
    records: list[Claimed]
    withdrawn: int  # requests dropped because their cases no longer await them
    parked: int


class Published(NamedTuple):
    route: str
    latency: int | None  # from `Outgoing.since`


_BEHIND = Park("an earlier record of its case is parked", SECOND)
_WAITING = sa.select(*(outbox.c[name] for name in Waiting._fields))


def has_work(database: Database, *, with_parked: bool) -> bool:
    with database.reading() as connection:
        return bool(_waiting(database, connection, with_parked=with_parked, limit=1))


def is_draining(database: Database) -> bool:
    """False once the publisher has fallen behind, when nothing more should be added."""
    with database.reading() as connection:
        query = sa.select(outbox.c.created_at).where(_FRESH).order_by(outbox.c.id).limit(1)
        oldest = connection.scalar(query)
        return oldest is None or database.now(connection) - oldest < _STALLED_AFTER


def claim(lease: Lease, obstacle: Callable[[Waiting], Park | None], *, with_parked: bool) -> Claim:
    """Claims the next rows under a new batch id, and parks those that cannot go now."""
    database = lease.database
    with database.writing() as connection:
        state = lease.check(connection)
        if state.claimed_batch is not None:
            raise LeaseLostError("the store has a claim that this publisher has not settled")
        waiting = _waiting(database, connection, with_parked=with_parked, limit=_BATCH_ROWS)
        wanted = _without_obsolete_requests(database, connection, waiting)
        chosen, parked = _choose(wanted, _first_parked(database, connection, wanted), obstacle)

        now = database.now(connection)
        for park, ids in parked.items():
            parking = {"parked_until": now + park.duration, "parked_because": park.because}
            these = database.among(outbox.c.id, ids)
            connection.execute(outbox.update().where(these).values(parking))

        batch_id = secrets.token_hex(16)
        if chosen:
            ids_json = orjson.dumps([row.id for row in chosen])
            connection.execute(
                publisher.update().values(claimed_batch=batch_id, claimed_rows=ids_json)
            )
        records = _with_bodies(database, connection, chosen)
    withdrawn = len(waiting) - len(wanted)
    return Claim(batch_id, state.last_batch, records, withdrawn, sum(map(len, parked.values())))


def settle(lease: Lease, committed_batch: str | None, policy: Policy) -> list[Published]:
    """Squares the store with the last batch that Kafka committed, and returns its records.

    If that is the claimed batch, its rows are deleted. If it is the one before, the claimed batch
    never landed, and its rows are free to be claimed again.
    """
    database = lease.database
    with database.writing() as connection:
        state = lease.check(connection)
        settled = {"claimed_batch": None, "claimed_rows": None, "settled_token": lease.token}
        unclaimed = publisher.update().values(settled)
        abandoned = orjson.loads(state.abandoned_batches or b"[]")
        # With no transactions to fence it, a replaced publisher can still write its batch's id.
        if committed_batch == state.last_batch or committed_batch in abandoned:
            earlier = [each for each in abandoned if each != committed_batch]
            latest = [*earlier, *filter(None, [state.claimed_batch])][-_ABANDONED_KEPT:]
            connection.execute(
                unclaimed.values(last_batch=committed_batch, abandoned_batches=orjson.dumps(latest))
            )
            return []
        if committed_batch is None or committed_batch != state.claimed_batch:
            raise StoreMismatchError(
                f"Kafka's last batch is {committed_batch or 'none'} "
                f"and the store's is {state.last_batch or 'none'}"
            )

        connection.execute(unclaimed.values(last_batch=committed_batch))
        deleting = outbox.delete().returning(*outbox.c["route", "case_id", "request", "since"])
        claimed = database.among(outbox.c.id, orjson.loads(state.claimed_rows))
        sent = connection.execute(deleting.where(claimed)).all()
        if requests := {(case_id, request) for _, case_id, request, _ in sent if request}:
            _start_waits(database, connection, requests, policy)
        now = database.now(connection)
    return [Published(route, since and max(0, now - since)) for route, _, _, since in sent]


def _start_waits(
    database: Database, connection: sa.Connection, sent: set[tuple[str, int]], policy: Policy
) -> None:
    """The one change that bypasses the register, which would load whole cases to set two times."""
    theirs = database.among(cases.c.id, {case_id for case_id, _ in sent})
    if database.shared:
        keys = connection.scalars(sa.select(cases.c.item_key).where(theirs)).all()
        database.lock_items(connection, set(keys))
    query = sa.select(*cases.c["id", "request", "workflow", "step"])
    unstarted = connection.execute(query.where(theirs, cases.c.published_at.is_(None))).all()
    now = database.now(connection)
    due = {
        case_id: timers.answer_due(policy.step(workflow, step), now)
        for case_id, request, workflow, step in unstarted
        if (case_id, request) in sent
    }
    times: Columns = {"published_at": [now] * len(due), "due_at": list(due.values())}
    database.update(connection, cases, {"id": list(due)}, times)


def _waiting(
    database: Database, connection: sa.Connection, *, with_parked: bool, limit: int
) -> list[Waiting]:
    queries = [_WAITING.where(_FRESH).order_by(outbox.c.id)]
    if with_parked:
        due = _WAITING.where(outbox.c.parked_until <= database.now(connection))
        queries.append(due.order_by(outbox.c.parked_until, outbox.c.id))
    found = [row for query in queries for row in connection.execute(query.limit(limit)).all()]
    return sorted(map(Waiting._make, found))


def _without_obsolete_requests(
    database: Database, connection: sa.Connection, waiting: list[Waiting]
) -> list[Waiting]:
    """A success that comes while a retry is still here, perhaps parked for days, cancels it."""
    requests = [row for row in waiting if row.request]
    if not requests:
        return waiting
    theirs = database.among(cases.c.id, {row.case_id for row in requests})
    awaited = dict(connection.execute(sa.select(cases.c.id, cases.c.request).where(theirs)).all())
    if obsolete := {row.id for row in requests if awaited.get(row.case_id) != row.request}:
        connection.execute(outbox.delete().where(database.among(outbox.c.id, obsolete)))
    return [row for row in waiting if row.id not in obsolete]


def _first_parked(
    database: Database, connection: sa.Connection, waiting: Sequence[Waiting]
) -> dict[str, int]:
    """For each of these rows' cases, the first of its parked rows that is not among them."""
    parked = sa.select(outbox.c.case_id, outbox.c.id).where(outbox.c.parked_until.is_not(None))
    if connection.execute(parked.limit(1)).first() is None:
        return {}
    own = {row.id for row in waiting}
    these = database.among(outbox.c.case_id, {row.case_id for row in waiting})
    return {
        case_id: row_id
        for case_id, row_id in sorted(connection.execute(parked.where(these)), reverse=True)
        if row_id not in own
    }


def _choose(
    waiting: Sequence[Waiting],
    first_parked: dict[str, int],
    obstacle: Callable[[Waiting], Park | None],
) -> tuple[list[Waiting], dict[Park, list[int]]]:
    chosen: list[Waiting] = []
    parked: dict[Park, list[int]] = {}
    room = _BATCH_BYTES
    for row in waiting:
        behind = first_parked.get(row.case_id, row.id) < row.id
        if park := (_BEHIND if behind else obstacle(row)):
            parked.setdefault(park, []).append(row.id)
            if not behind:
                first_parked[row.case_id] = row.id
            continue
        chosen.append(row)
        if (room := room - row.size) <= 0:
            break
    return chosen, parked


def _with_bodies(
    database: Database, connection: sa.Connection, chosen: Sequence[Waiting]
) -> list[Claimed]:
    query = sa.select(outbox.c.id, outbox.c.key, outbox.c.value, outbox.c.headers)
    found = connection.execute(query.where(database.among(outbox.c.id, [row.id for row in chosen])))
    bodies = {
        row_id: (key, value, rows.to_headers(headers))
        for row_id, key, value, headers in found.all()
    }
    return [Claimed(row, *bodies[row.id]) for row in chosen]
