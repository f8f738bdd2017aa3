"""The case register: lock and load items, decide, and write all that results."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from router.cases.case import CASE_FIELDS, Case, Entry, Item
from router.cases.decide import decide
from router.cases.identity import CaseName
from router.cases.inputs import Input
from router.policy.policy import Policy
from router.records import Outgoing
from router.text import label
from schemas.vocabulary import Result
from store import rows
from store.bulk import Bulk
from store.database import Database, Upsert
from store.tables import cases, history, items, outbox


def _upsert_item(database: Database) -> Upsert:
    insert = database.upsert(items)
    latest = {"case_id": insert.excluded.case_id, "succeeded_at": insert.excluded.succeeded_at}
    return insert.on_conflict_do_update(index_elements=["key"], set_=latest)


_CASE_COLUMNS = [cases.c[name] for name in CASE_FIELDS]
_UPDATE_CASE = cases.update().where(cases.c.id == sa.bindparam("stored_id"))

_SET_ITEM = Bulk(["key", "case_id", "succeeded_at"], _upsert_item)
_ADD_CASE = Bulk([*rows.FIXED, *rows.PROGRESS, *rows.BODY], lambda _: cases.insert())
_SET_PROGRESS = Bulk(["stored_id", *rows.PROGRESS], lambda _: _UPDATE_CASE)
_SET_BODY = Bulk(["stored_id", *rows.BODY], lambda _: _UPDATE_CASE)
_ADD_ENTRY = Bulk(rows.ENTRY, lambda _: history.insert())
_ADD_OUTGOING = Bulk(rows.OUTGOING, lambda _: outbox.insert())


@dataclass(slots=True)
class Tally:
    """What one transaction did, for metrics once it has committed."""

    results: Counter[Result] = field(default_factory=Counter)
    entries: Counter[str] = field(default_factory=Counter)  # by kind


def apply(
    database: Database,
    connection: sa.Connection,
    inputs: Sequence[tuple[bytes, Input]],
    policy: Policy,
) -> Tally:
    """Applies each input to the item with that key, in order. Every decision takes this path."""
    tally = Tally()
    if not inputs:
        return tally
    keys = {key for key, _ in inputs}
    database.lock_items(connection, keys)
    before = _load(database, connection, keys)
    now = database.now(connection)

    after = dict(before)
    changed: dict[str, Case] = {}
    entries: list[Entry] = []
    outgoing: list[Outgoing] = []
    for key, happening in inputs:
        item = after.get(key) or Item(key)
        decision = decide(item, happening, policy, now)
        after[key] = decision.item
        if (case := decision.item.case) and case is not item.case:
            changed[case.id] = case
        entries += decision.entries
        outgoing += decision.outgoing
        if decision.result:
            tally.results[decision.result] += 1
    tally.entries.update(entry.kind for entry in entries)

    _save(database, connection, before, after, changed.values())
    _ADD_ENTRY.run(database, connection, [rows.of_entry(entry) for entry in entries])
    _ADD_OUTGOING.run(database, connection, [rows.of_outgoing(each, now) for each in outgoing])
    return tally


def names(
    database: Database, connection: sa.Connection, case_ids: Iterable[str]
) -> dict[str, CaseName]:
    """Those of the ids that exist. They may come from a sender, so they may be any text."""
    columns = (cases.c.id, cases.c.item_key, cases.c.workflow, cases.c.step, cases.c.item_id)
    return {
        case_id: CaseName(*name)
        for wanted in database.among(cases.c.id, {label(each) for each in case_ids})
        for case_id, *name in connection.execute(sa.select(*columns).where(wanted))
    }


def read(database: Database, case_ids: Collection[str]) -> dict[str, Case]:
    with database.reading() as connection:
        return {
            row.id: rows.to_case(row)
            for wanted in database.among(cases.c.id, case_ids)
            for row in connection.execute(sa.select(*_CASE_COLUMNS).where(wanted))
        }


def _load(
    database: Database, connection: sa.Connection, keys: Collection[bytes]
) -> dict[bytes, Item]:
    query = sa.select(items.c.key, items.c.succeeded_at, *_CASE_COLUMNS).select_from(
        items.outerjoin(cases, cases.c.id == items.c.case_id)
    )
    return {
        key: Item(key, rows.to_case(case) if case[0] else None, succeeded_at)
        for wanted in database.among(items.c.key, keys)
        for key, succeeded_at, *case in connection.execute(query.where(wanted)).all()
    }


def _save(
    database: Database,
    connection: sa.Connection,
    before: Mapping[bytes, Item],
    after: Mapping[bytes, Item],
    changed: Iterable[Case],
) -> None:
    """Writes only the parts that differ from what was loaded."""
    pointers = [
        (key, *pointer)
        for key, item in after.items()
        if (pointer := _pointer(item)) != _pointer(before.get(key))
    ]
    stored = {item.case.id: item.case for item in before.values() if item.case}
    new, progressed, rewritten = [], [], []
    for case in changed:
        if (old := stored.get(case.id)) is None:
            new.append(rows.fixed(case) + rows.progress(case) + rows.body(case))
            continue
        progressed.append((case.id, *rows.progress(case)))
        if (case.verdict, case.details, case.payload) != (old.verdict, old.details, old.payload):
            rewritten.append((case.id, *rows.body(case)))
    _SET_ITEM.run(database, connection, pointers)
    _ADD_CASE.run(database, connection, new)
    _SET_PROGRESS.run(database, connection, progressed)
    _SET_BODY.run(database, connection, rewritten)


def _pointer(item: Item | None) -> tuple[str | None, int | None]:
    return (item.case.id if item.case else None, item.succeeded_at) if item else (None, None)
