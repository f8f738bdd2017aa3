"""Connections and transactions. All that differs between SQLite and PostgreSQL is here."""

import fcntl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from store import tables

Clock = Callable[[], int]
Upsert = sqlite.Insert | postgresql.Insert

# Beside the five that are kept open: enough for every loop and every API thread at once.
_MORE_CONNECTIONS = 22
_BUSY_SECONDS = 4  # of this thread's own processor time, which a frozen router does not use


class StoreSetupError(Exception):
    """Waiting will not help: the operator has to change something."""


class TryAgainError(Exception):
    """The transaction failed through no fault of its data."""


class StoreUnavailableError(TryAgainError):
    """The store cannot be used just now. The message holds none of the data."""


class TooMuchWorkError(Exception):
    """The store gave up on a transaction while the router was busy with its data."""


class Database(ABC):
    shared: ClassVar[bool]  # whether several routers may use it at once

    def __init__(self, writer: sa.Engine, reader: sa.Engine, clock: Clock | None) -> None:
        self._writer, self._reader, self._clock = writer, reader, clock
        self._held = ExitStack()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        began = time.thread_time()
        try:
            with _unavailability(), self._writer.begin() as connection:
                yield connection
        except StoreUnavailableError:
            # PostgreSQL ends a transaction that is left idle. Trying again would never get past it.
            if time.thread_time() - began > _BUSY_SECONDS:
                raise TooMuchWorkError from None
            raise

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with _unavailability(), self._reader.connect() as connection:
            yield connection

    def now(self, connection: sa.Connection) -> int:
        """The database's clock, so that routers with different clocks agree on what is due."""
        return self._clock() if self._clock else self._now(connection)

    def close(self) -> None:
        self._writer.dispose()
        self._reader.dispose()
        self._held.close()

    @abstractmethod
    def _now(self, connection: sa.Connection) -> int: ...

    @abstractmethod
    def upsert(self, table: sa.Table) -> Upsert:
        """An INSERT that can say ON CONFLICT."""

    @abstractmethod
    def among(
        self, column: sa.Column[Any], values: Collection[Any]
    ) -> Iterator[sa.ColumnElement[bool]]:
        """`column IN values`, as one condition for each statement that it takes."""

    def lock_items(self, connection: sa.Connection, keys: Collection[bytes]) -> None:
        """Until the transaction ends, no other changes these items or their cases."""
        self.lock(connection, tables.items, keys)

    @abstractmethod
    def lock(self, connection: sa.Connection, table: sa.Table, keys: Collection[Any]) -> None:
        """The rows with these keys, whether or not they exist."""

    @abstractmethod
    def lock_schema(self, connection: sa.Connection) -> None: ...

    @abstractmethod
    def end_stalled_sessions(self) -> int:
        """Those of routers that have frozen, or been cut off, while holding locks."""


class Sqlite(Database):
    """Its one writing connection locks the whole file, which stands in for every finer lock."""

    shared = False
    _MAX_VARIABLES = 10_000
    _PRAGMAS = (
        "journal_mode=WAL",
        "synchronous=FULL",
        "cache_size=-65536",  # 64 MiB
        "wal_autocheckpoint=25000",  # pages; by default, every batch would be written twice
        "journal_size_limit=268435456",  # it grows while a long report is read
        "secure_delete=FAST",  # some builds would also write zeros over every sent record
    )

    def __init__(self, path: Path, clock: Clock | None, *, as_router: bool) -> None:
        # The timeout is for another process's transaction, such as that of `token create`.
        url = sa.URL.create("sqlite", database=str(path), query={"timeout": "30"})
        writer = sa.create_engine(url, hide_parameters=True, pool_size=1, max_overflow=0)
        reader = sa.create_engine(url, hide_parameters=True, max_overflow=_MORE_CONNECTIONS)
        super().__init__(writer, reader, clock)
        sa.event.listen(writer, "connect", self._configure)
        sa.event.listen(writer, "begin", lambda begun: begun.exec_driver_sql("BEGIN IMMEDIATE"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if as_router:
                lock = self._held.enter_context(path.with_name(f"{path.name}.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with self.writing():
                pass
        except (OSError, StoreUnavailableError) as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise StoreSetupError(
                    f"another router is using {path}; replicas need a PostgreSQL store"
                ) from None
            raise StoreSetupError(f"cannot open {path}: {error}") from None

    @staticmethod
    def _configure(connection: Any, _record: object) -> None:
        connection.isolation_level = None  # BEGIN is ours to say
        for pragma in Sqlite._PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    def _now(self, connection: sa.Connection) -> int:
        return time.time_ns() // 1_000_000

    def upsert(self, table: sa.Table) -> Upsert:
        return sqlite.insert(table)

    def among(
        self, column: sa.Column[Any], values: Collection[Any]
    ) -> Iterator[sa.ColumnElement[bool]]:
        listed = list(values)
        for start in range(0, len(listed), self._MAX_VARIABLES):
            yield column.in_(listed[start : start + self._MAX_VARIABLES])

    def lock(self, connection: sa.Connection, table: sa.Table, keys: Collection[Any]) -> None:
        pass

    def lock_schema(self, connection: sa.Connection) -> None:
        pass

    def end_stalled_sessions(self) -> int:
        return 0


class Postgres(Database):
    shared = True
    _SCHEMA_LOCK = 0x657872  # "exr"
    # Without these, a server that vanishes would hang a transaction for hours. The URL's own win.
    _TIMEOUTS: ClassVar = {
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "tcp_user_timeout": "30000",
        "application_name": "exception-router",
    }

    _STALLED_AFTER = 8  # seconds
    # The server's own timeout misses a client that froze in the middle of a pipeline.
    _END_STALLED = sa.text("""
        WITH ours AS MATERIALIZED (
            SELECT pid, wait_event_type, clock_timestamp() - state_change AS silent
            FROM pg_stat_activity
            WHERE datname = current_database() AND usename = current_user AND xact_start IS NOT NULL
            AND application_name = current_setting('application_name')
        ), stalled AS MATERIALIZED (
            SELECT pid FROM ours
            WHERE wait_event_type = 'Client' AND silent > make_interval(secs => :after)
            AND (silent > interval '45 s' OR pid IN (
                SELECT unnest(pg_blocking_pids(pid)) FROM ours WHERE wait_event_type = 'Lock'
            ))
        )
        SELECT pg_terminate_backend(pid) FROM stalled
    """)

    def __init__(self, url: sa.URL, clock: Clock | None) -> None:
        url = url.set(drivername="postgresql+psycopg", query=self._TIMEOUTS | dict(url.query))
        # Whatever the server's default, each statement must see what the last lock waited for.
        engine = sa.create_engine(
            url,
            hide_parameters=True,
            isolation_level="READ COMMITTED",
            paramstyle="format",
            max_overflow=_MORE_CONNECTIONS,
        )
        super().__init__(engine, engine, clock)
        sa.event.listen(engine, "connect", self._configure)

    @staticmethod
    def _configure(connection: Any, _record: object) -> None:
        # A router that freezes in a transaction must not keep its locks for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '45s'")
        connection.commit()

    def _now(self, connection: sa.Connection) -> int:
        clock = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"
        return int(connection.exec_driver_sql(clock).scalar_one())

    def upsert(self, table: sa.Table) -> Upsert:
        return postgresql.insert(table)

    def among(
        self, column: sa.Column[Any], values: Collection[Any]
    ) -> Iterator[sa.ColumnElement[bool]]:
        if values:
            yield column == sa.any_(sa.literal(list(values), postgresql.ARRAY(column.type)))

    def lock(self, connection: sa.Connection, table: sa.Table, keys: Collection[Any]) -> None:
        # A row must exist to be locked. The false update locks those that do, without writing,
        # and the sorted order is what keeps two routers from deadlocking.
        wanted = sa.func.unnest(sa.literal(sorted(keys), postgresql.ARRAY(table.c.key.type)))
        insert = postgresql.insert(table).from_select(["key"], sa.select(wanted))
        connection.execute(
            insert.on_conflict_do_update(
                index_elements=["key"], set_={table.c[1].name: None}, where=sa.false()
            )
        )

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(self._SCHEMA_LOCK)))

    def end_stalled_sessions(self) -> int:
        with self.reading() as connection:
            return len(connection.execute(self._END_STALLED, {"after": self._STALLED_AFTER}).all())


def open_database(url: str, clock: Clock | None = None, *, as_router: bool = True) -> Database:
    """A SQLite file serves one router at a time. A command may open it beside that router."""
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(parsed, clock)
    if parsed and parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return Sqlite(Path(str(parsed.database)).expanduser(), clock, as_router=as_router)
    # The URL may hold a password, so it is not repeated.
    raise StoreSetupError("the store must be sqlite:///PATH or postgresql://USER@HOST/DATABASE")


@contextmanager
def _unavailability() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DataError, sa.exc.IntegrityError):
        raise
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        # Only the first line: those after it can quote a row.
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise StoreUnavailableError(f"the store is unavailable: {cause}") from None
