"""How far each source partition has been read. The store, not the consumer group, is the truth."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from store.database import Database
from store.tables import positions


class Partition(NamedTuple):
    topic: str
    topic_id: str
    partition: int


def load(database: Database) -> dict[Partition, int]:
    with database.reading() as connection:
        found = connection.execute(sa.select(positions))
        return {Partition(*partition): next_offset for *partition, next_offset in found}


def advance(
    database: Database, connection: sa.Connection, offsets: Mapping[Partition, int]
) -> None:
    """Never backwards: a router that has lost a partition may still be finishing a batch of it."""
    _write(connection, _overwriting(database, only_forwards=True), offsets)


def start(database: Database, offsets: Mapping[Partition, int]) -> None:
    """Sets where partitions begin, unless another router has just done so."""
    with database.writing() as connection:
        _write(connection, database.upsert(positions).on_conflict_do_nothing(), offsets)


def move(database: Database, offsets: Mapping[Partition, int]) -> None:
    with database.writing() as connection:
        _write(connection, _overwriting(database, only_forwards=False), offsets)


def _overwriting(database: Database, *, only_forwards: bool) -> sa.Executable:
    insert = database.upsert(positions)
    return insert.on_conflict_do_update(
        index_elements=list(Partition._fields),
        set_={"next_offset": insert.excluded.next_offset},
        where=positions.c.next_offset < insert.excluded.next_offset if only_forwards else None,
    )


def _write(
    connection: sa.Connection, statement: sa.Executable, offsets: Mapping[Partition, int]
) -> None:
    if offsets:
        rows = [{**key._asdict(), "next_offset": offsets[key]} for key in sorted(offsets)]
        connection.execute(statement, rows)
