"""Taking in a batch of records: its keys, cases, outgoing records and offsets, all or nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence

import sqlalchemy as sa

from router.cases import arrivals
from router.formats.decode import Decoded, Report
from router.policy.policy import Policy
from schemas.vocabulary import Result
from store import positions, register
from store.database import Database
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
    echoed = register.names(database, connection, echoes)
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
    given = database.listed(seen_events.c.key.type, sorted(keys))
    # Without a WHERE, SQLite would take ON CONFLICT for the start of a join.
    given = given.add_columns(sa.literal(now, sa.BigInteger)).where(sa.true())
    insert = database.upsert(seen_events).from_select(["key", "seen_at"], given)
    statement = insert.on_conflict_do_update(
        index_elements=["key"],
        set_={"seen_at": insert.excluded.seen_at},
        where=seen_events.c.seen_at < now - window,
    )
    return set(connection.scalars(statement.returning(seen_events.c.key)).all())
