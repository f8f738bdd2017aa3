"""API tokens. Only their hashes are kept; 256 random bits need no slow hash."""

import secrets
from collections.abc import Collection
from hashlib import sha256
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from router.cases.authority import Actor
from store.database import Database
from store.tables import tokens

PREFIX = "exr_"


class Token(NamedTuple):
    id: str
    name: str
    roles: list[str]
    created_at: int
    expires_at: int | None
    revoked_at: int | None


def create(
    database: Database, name: str, roles: Collection[str], lifetime: int | None = None
) -> str:
    secret = PREFIX + secrets.token_urlsafe(32)
    with database.writing() as connection:
        now = database.now(connection)
        connection.execute(
            tokens.insert().values(
                id=secrets.token_hex(6),
                hash=_hash(secret),
                name=name,
                roles=orjson.dumps(sorted(set(roles))),
                created_at=now,
                expires_at=None if lifetime is None else now + lifetime,
            )
        )
    return secret


def holder(database: Database, secret: str) -> Actor | None:
    """Never cached, so that a revocation holds at once on every router."""
    query = sa.select(tokens.c.name, tokens.c.roles, tokens.c.expires_at).where(
        tokens.c.hash == _hash(secret), tokens.c.revoked_at.is_(None)
    )
    with database.reading() as connection:
        row = connection.execute(query).first()
        if row is None or (row.expires_at and row.expires_at <= database.now(connection)):
            return None
    return Actor(row.name, frozenset(orjson.loads(row.roles)))


def every(database: Database) -> list[Token]:
    query = sa.select(*(tokens.c[name] for name in Token._fields)).order_by(tokens.c.created_at)
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return [Token(id_, name, orjson.loads(roles), *times) for id_, name, roles, *times in rows]


def revoke(database: Database, id_or_name: str) -> int:
    """Returns how many there were that had not been revoked."""
    meant = (tokens.c.id == id_or_name) | (tokens.c.name == id_or_name)
    with database.writing() as connection:
        live = tokens.update().where(meant, tokens.c.revoked_at.is_(None))
        return connection.execute(live.values(revoked_at=database.now(connection))).rowcount


def _hash(secret: str) -> bytes:
    return sha256(secret.encode()).digest()
