"""The case register: lock and load items, decide, and write all that results."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from router.cases.case import Case, Entry, Item
from router.cases.decide import decide
from router.cases.identity import CaseName
from router.cases.inputs import Input
from router.policy.policy import Policy
from router.records import Outgoing
from router.text import label
from schemas.vocabulary import Result
from store import rows
from store.database import Database
from store.tables import cases, history, items, outbox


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
    """Applies each input to the item with that key, in order. No case changes any other way."""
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

    _save_items(database, connection, before, after.values())
    _save_cases(connection, {item.case.id for item in before.values() if item.case}, changed)
    _execute_many(connection, history.insert(), [rows.of_entry(entry) for entry in entries])
    _execute_many(connection, outbox.insert(), [rows.of_outgoing(each, now) for each in outgoing])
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
            for row in connection.execute(sa.select(cases).where(wanted))
        }


def _load(
    database: Database, connection: sa.Connection, keys: Collection[bytes]
) -> dict[bytes, Item]:
    query = sa.select(items.c.key, items.c.succeeded_at, cases).select_from(
        items.outerjoin(cases, cases.c.id == items.c.case_id)
    )
    return {
        key: Item(key, rows.to_case(case) if case[0] else None, succeeded_at)
        for wanted in database.among(items.c.key, keys)
        for key, succeeded_at, *case in connection.execute(query.where(wanted))
    }


def _save_items(
    database: Database, connection: sa.Connection, before: dict[bytes, Item], after: Iterable[Item]
) -> None:
    changed = [
        row
        for item in after
        if (row := rows.of_item(item)) != rows.of_item(before.get(item.key) or Item(item.key))
    ]
    insert = database.upsert(items)
    latest = {"case_id": insert.excluded.case_id, "succeeded_at": insert.excluded.succeeded_at}
    _execute_many(
        connection, insert.on_conflict_do_update(index_elements=["key"], set_=latest), changed
    )


def _save_cases(connection: sa.Connection, stored: set[str], changed: dict[str, Case]) -> None:
    new = [rows.of_case(case) for case in changed.values() if case.id not in stored]
    old = [rows.of_case(case) for case in changed.values() if case.id in stored]
    for row in old:
        row["stored_id"] = row.pop("id")
    _execute_many(connection, cases.insert(), new)
    _execute_many(connection, cases.update().where(cases.c.id == sa.bindparam("stored_id")), old)


def _execute_many(
    connection: sa.Connection, statement: sa.Executable, parameters: list[dict[str, Any]]
) -> None:
    if parameters:
        connection.execute(statement, parameters)
