"""Writing items and their cases back: only the parts that differ from what was loaded."""

from collections.abc import Iterable, Mapping, Sequence

import sqlalchemy as sa

from router.cases.case import Case, Item
from store import rows
from store.database import Columns, Database
from store.statements import columns
from store.tables import bodies, cases, items

_ITEM = ["key", "case_id", "succeeded_at", "has_case"]


def save(
    database: Database,
    connection: sa.Connection,
    before: Mapping[bytes, Item],
    after: Mapping[bytes, Item],
    changed: Iterable[Case],
) -> None:
    pointers = [
        (key, *pointer, item.case is not None)
        for key, item in after.items()
        if (pointer := _pointer(item)) != _pointer(before.get(key))
    ]
    database.put(connection, items, columns(_ITEM, pointers))

    stored = {item.case.id: item.case for item in before.values() if item.case}
    new: list[Case] = []
    known: list[Case] = []
    for case in changed:
        (known if case.id in stored else new).append(case)
    if known:
        _update(database, connection, [stored[case.id] for case in known], known)
    if new:
        _insert(database, connection, new)


def _insert(database: Database, connection: sa.Connection, new: Sequence[Case]) -> None:
    database.insert(connection, cases, rows.fixed(new) | rows.progress(new))
    originals = {"original": [case.original for case in new]}
    database.insert(connection, bodies, rows.body_keys(new) | rows.body(new) | originals)
    later = [case for case in new if case.previous_id]
    earlier: Columns = {"id": [case.previous_id for case in later]}
    database.update(connection, cases, earlier, {"next_id": [case.id for case in later]})


def _update(
    database: Database, connection: sa.Connection, old: Sequence[Case], new: Sequence[Case]
) -> None:
    # A column that is left alone spares SQLite its indexes.
    was = rows.progress(old)
    if moved := {name: each for name, each in rows.progress(new).items() if each != was[name]}:
        database.update(connection, cases, {"id": [case.id for case in new]}, moved)
    pairs = zip(old, new, strict=True)
    if rewritten := [now for then, now in pairs if rows.body_fields(then) != rows.body_fields(now)]:
        database.update(connection, bodies, rows.body_keys(rewritten), rows.body(rewritten))


def _pointer(item: Item | None) -> tuple[str | None, int | None]:
    return (item.case.id if item.case else item.gone, item.succeeded_at) if item else (None, None)
