"""Getting aiokafka past two kinds of record batch on which it would raise at every fetch.

Each would block its partition for good. Importing this module installs the cure.
"""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

_LENGTH_AT, _BODY_AT = 8, 12
_COMMIT_MARKER = SimpleNamespace(key=b"\x00\x00\x00\x01")


class _LenientBuffer(bytearray):
    """Its slices decode bad UTF-8 to lone surrogates, by which intake knows the record as bad."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _LenientBuffer(found) if isinstance(index, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return super().decode(encoding, "surrogateescape")


class _Batch:
    def __init__(self, batch: Any, raw: memoryview) -> None:
        self._batch, self._raw = batch, raw

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        """A header name that is not UTF-8 fails the fast parser, so the slow one takes over."""
        try:
            return iter(list(self._batch))
        except UnicodeDecodeError:
            slow = iter(_DefaultRecordBatchPy(self._raw))
            slow._buffer = _LenientBuffer(slow._buffer)
            return iter(list(slow))

    def __next__(self) -> Any:
        """Asked only of a control batch. Compaction can leave one empty; it then aborts nothing."""
        return next(self._batch, _COMMIT_MARKER)


class TolerantRecords:
    def __init__(self, data: bytes) -> None:
        self._records = MemoryRecords(data)
        self._rest = memoryview(data)
        self.has_next = self._records.has_next
        self.size_in_bytes = self._records.size_in_bytes

    def next_batch(self) -> _Batch:
        end = _BODY_AT + int.from_bytes(self._rest[_LENGTH_AT:_BODY_AT])
        raw, self._rest = self._rest[:end], self._rest[end:]
        return _Batch(self._records.next_batch(), raw)


fetcher.MemoryRecords = TolerantRecords
