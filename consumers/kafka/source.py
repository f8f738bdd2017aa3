"""Reading source topics as a member of the consumer group.

The group only shares the partitions out. Where to read from is always the caller's to say, and
after any error the caller starts a new source, since aiokafka drops what it had fetched.
"""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError

from consumers.kafka import calls
from consumers.kafka.cluster import Topic
from consumers.kafka.connection import Connection
from consumers.kafka.reader import Place, Reader, open_consumer
from router.records import Record
from router.text import digest

_REBALANCE_TIMEOUT = 40.0


class OutOfRangeError(calls.BrokerError):
    def __init__(self, place: Place, offset: int) -> None:
        super().__init__(f"offset {offset} is not in {place[0]}/{place[1]}")
        self.place, self.offset = place, offset


class Source(Reader, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, topics: Collection[str]) -> None:
        super().__init__(consumer)
        self.placed = False  # whether `place` has been called since the last rebalance
        self._assigned: list[Any] | None = None
        self._backlog: dict[Any, int | None] = {}
        consumer.subscribe(list(topics), listener=self)

    # aiokafka sends no heartbeats during these two, and swallows their exceptions.

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._assigned, self.placed = None, False

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._assigned, self.placed = list(assigned), False
        self._consumer.pause(*assigned)
        for partition in assigned:
            # Any position will do. With none, aiokafka would ask the group for its offsets.
            self._consumer.seek(partition, 0)

    @property
    def assigned(self) -> list[Place] | None:
        """None during a rebalance."""
        return self._assigned

    def place(self, offsets: Mapping[Place, int]) -> None:
        """Starts reading the assigned partitions. One with no offset starts from 0."""
        if self._assigned is None or self._consumer.assignment() != set(self._assigned):
            return
        self.seek({partition: offsets.get(partition, 0) for partition in self._assigned})
        self._consumer.resume(*self._assigned)
        self._backlog, self.placed = dict.fromkeys(self._assigned), True

    async def poll(self, *, wait: float, limit: int) -> tuple[list[Record], dict[Place, int]]:
        """Records, and the offset that each assigned partition has reached with them."""
        async with calls.bounded("reading", _REBALANCE_TIMEOUT):
            try:
                records = await self._fetch(wait, limit)
            except OffsetOutOfRangeError as error:
                raise OutOfRangeError(*next(iter(error.args[0].items()))) from None
            # Placed partitions have positions, so nothing yields to a rebalance from here on.
            if not self.placed:
                return [], {}
            reached = {each: await self._consumer.position(each) for each in self._assigned or ()}
            self._shrink_backlog(reached)
        return records, reached

    @property
    def caught_up(self) -> bool:
        """Whether `poll` has returned all that was waiting when the partitions were placed."""
        return self.placed and not self._backlog

    def _shrink_backlog(self, reached: Mapping[Place, int]) -> None:
        for partition, end in list(self._backlog.items()):
            if end is None:
                end = self._backlog[partition] = self._consumer.last_stable_offset(partition)
            if end is not None and reached[partition] >= end:
                del self._backlog[partition]

    async def mirror(self, offsets: Mapping[Place, int]) -> bool:
        """Copies offsets to the group, for lag tools. Nothing rests on it, so it may fail."""
        with suppress(calls.BrokerError):
            async with calls.bounded("committing offsets", 2):
                await self._consumer.commit({TopicPartition(*p): n for p, n in offsets.items()})
            return True
        return False


@asynccontextmanager
async def open_source(
    connection: Connection, topics: Mapping[str, Topic], *, group: str, instance: str | None
) -> AsyncIterator[Source]:
    """A router that restarts under the same `instance` gets its partitions back at once."""
    if instance:
        # The broker gives a returning name its old partitions, even if it now asks for others.
        layout = [f"{name}/{topics[name].partitions}" for name in sorted(topics)]
        instance = f"{instance}-{digest(*layout, size=4).hex()}"
    async with open_consumer(
        connection,
        group_id=group,
        group_instance_id=instance,
        auto_offset_reset="none",
        heartbeat_interval_ms=1000,
        rebalance_timeout_ms=30_000,
        metadata_max_age_ms=30_000,
    ) as consumer:
        yield Source(consumer, topics)
