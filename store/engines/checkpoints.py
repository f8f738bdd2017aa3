"""Copying SQLite's write-ahead log into its file, beside the writer instead of in its commits."""

import sqlite3
import threading
from contextlib import closing, suppress

import sqlalchemy as sa

_LOOK_EVERY = 1.0  # seconds
_LONG_LOG = 25_000  # pages


class Checkpoints:
    def __init__(self, writer: sa.Engine, reader: sa.Engine) -> None:
        self._writer, self._reader = writer, reader
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="checkpoints", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed.wait(_LOOK_EVERY):
            # Nothing rests on it, and the writer reports a disk that is full or failing.
            with suppress(sqlite3.Error, sa.exc.SQLAlchemyError):
                if _checkpoint(self._reader) > _LONG_LOG:
                    # The log starts again only when all of it has been copied. The writer has to
                    # wait for the last part, so that is made as short as it can be.
                    _checkpoint(self._reader)
                    _checkpoint(self._writer)


def _checkpoint(engine: sa.Engine) -> int:
    """Returns the length of the log, in pages."""
    with closing(engine.raw_connection()) as connection:
        cursor = connection.cursor()
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return int(cursor.fetchall()[0][1])
