"""Taking in a batch of records: its keys, cases, outgoing records and offsets, all or nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

import sqlalchemy as sa

from router.cases import arrivals
from router.formats.decode import Decoded, Report
from router.policy.policy import Policy
from schemas.vocabulary import Result
from store import positions, register
from store.database import Database, Upsert
from store.lists import listed
from store.positions import Partition, Step
from store.tables import seen_events
from store.tally import Tally


def take_in(
    database: Database,
    decode: Callable[[int], Sequence[Decoded]],
    steps: Mapping[Partition, Step],
    *,
    policy: Policy,
    dedup_window: int,
) -> Tally:
    """`decode` is given the time of receipt, by the store's clock."""
    with database.reading() as connection:
        now = database.now(connection)
    keyed, left_out = arrivals.by_event_key(decode(now))

    with database.writing() as connection:
        tally = admit(database, connection, keyed, now, policy=policy, dedup_window=dedup_window)
        positions.advance(connection, steps)
    tally.results.update(left_out)
    return tally


def admit(
    database: Database,
    connection: sa.Connection,
    keyed: Mapping[bytes, arrivals.Arrival],
    now: int,
    *,
    policy: Policy,
    dedup_window: int,
) -> Tally:
    """Applies the arrivals whose event keys are new, and counts the rest as duplicates."""
    unseen = _mark_seen(database, connection, keyed, now, dedup_window)
    new = {key: arrival for key, arrival in keyed.items() if key in unseen}
    echoes = [echo for each in new.values() if isinstance(each, Report) for echo in each.case_ids]
    echoed = register.names(connection, echoes)
    inputs = [arrivals.address(arrival, key, echoed) for key, arrival in new.items()]
    tally = register.apply(database, connection, inputs, policy)
    tally.results[Result.DUPLICATE] += len(keyed) - len(new)
    return tally


def _mark_seen(
    database: Database, connection: sa.Connection, keys: Collection[bytes], now: int, window: int
) -> set[bytes]:
    """Returns the keys that are new, or were last seen before the window."""
    if not keys:
        return set()
    # Sorted, so that two routers with the same keys wait for each other and never deadlock.
    given = {"listed": sorted(keys), "now": now, "expired": now - window}
    return set(connection.scalars(_marking(database.upsert), given).all())


@cache
def _marking(upsert: Callable[[sa.Table], Upsert]) -> sa.Executable:
    seen = listed(seen_events.c.key).add_columns(sa.bindparam("now", type_=sa.BigInteger))
    # Without a WHERE, SQLite would take ON CONFLICT for the start of a join.
    insert = upsert(seen_events).from_select(["key", "seen_at"], seen.where(sa.true()))
    return insert.on_conflict_do_update(
        index_elements=["key"],
        set_={"seen_at": insert.excluded.seen_at},
        where=seen_events.c.seen_at < sa.bindparam("expired"),
    ).returning(seen_events.c.key)
