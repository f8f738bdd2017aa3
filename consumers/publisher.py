"""The publisher loop: from the outbox to Kafka, each record exactly once.

Each transaction carries its batch's id to the state topic. So after a crash or an error, Kafka
itself says whether the claimed batch landed. docs/guarantees.md goes through each step.
"""

import asyncio
import secrets
import time
from collections.abc import Collection

import structlog

from consumers import topology
from consumers.context import Context
from consumers.health import Part
from consumers.kafka.calls import BrokerError
from consumers.kafka.cluster import Cluster, Topics, open_cluster
from consumers.kafka.sink import Fault, Message, Refusal, RefusedError, Sink, open_sink
from consumers.refusals import Refusals
from schemas.durations import SECOND
from store import lease as leases
from store import outbox
from store.lease import Lease
from store.outbox import Claim, Park, Waiting

log = structlog.get_logger()

_POLL_EVERY = 0.25
_LOOK_EVERY = 1.0
_READ_INPUT_FIRST = Park("waiting input is being read first", 0)


class Publisher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._holder = context.settings.instance or secrets.token_hex(8)
        self._refusals = Refusals()
        self._topics = Topics({}, {})
        self.finishing = False  # set once nothing more will be added to the outbox

    async def run(self) -> None:
        """Publishes until something fails. The order of these steps is what keeps the promise."""
        context, settings = self._context, self._context.settings
        async with open_cluster(
            settings.connection, create_topics=settings.create_topics
        ) as cluster:
            await self._look_up(cluster, context.topology.outputs)
            lease = await self._take_lease()
            if lease is None:
                return
            async with open_sink(
                settings.connection,
                transactional_id=settings.group_name,
                state_topic=context.topology.state,
            ) as sink:
                await self._settle(lease, await sink.last_batch_id())
                context.store_trusted.set()
                try:
                    await self._drain(lease, cluster, sink)
                except RefusedError as error:
                    self._learn(error)
                    return
            await asyncio.to_thread(lease.release)

    async def _take_lease(self) -> Lease | None:
        context = self._context
        while not self.finishing:
            if lease := await asyncio.to_thread(leases.take, context.database, self._holder):
                return lease
            context.store_trusted.set()
            context.health.working(Part.PUBLISHER)
            await context.publisher.wait(_LOOK_EVERY)
        return None

    async def _drain(self, lease: Lease, cluster: Cluster, sink: Sink) -> None:
        context, database = self._context, self._context.database
        checked_at = 0.0
        parked_are_moving = False
        while True:
            with_parked = parked_are_moving
            if time.monotonic() - checked_at > _LOOK_EVERY:
                await asyncio.to_thread(lease.renew)
                await self._look_up(cluster, context.topology.outputs)
                checked_at, with_parked = time.monotonic(), True

            parked_are_moving, finishing = False, self.finishing
            if await asyncio.to_thread(outbox.has_work, database, with_parked=with_parked):
                claim = await asyncio.to_thread(
                    outbox.claim, lease, self._obstacle, with_parked=with_parked
                )
                context.metrics.retries_withdrawn.inc(claim.withdrawn)
                if claim.records:
                    await self._publish(lease, cluster, sink, claim)
                parked_are_moving = with_parked and not claim.parked
                context.health.working(Part.PUBLISHER)
            elif finishing:
                return
            else:
                context.health.working(Part.PUBLISHER)
                await context.publisher.wait(_POLL_EVERY)

    async def _publish(self, lease: Lease, cluster: Cluster, sink: Sink, claim: Claim) -> None:
        name = self._context.settings.topic
        messages = [
            Message(row.id, name(row.topic), row.size, key, value, headers)
            for row, key, value, headers in claim.records
        ]
        partitions = await self._partitions(cluster, {message.topic for message in messages})
        batch_bytes = self._refusals.batch_bytes(time.monotonic())
        await sink.send(claim.batch_id, messages, partitions, batch_bytes)
        await sink.commit()
        await self._settle(lease, claim.batch_id)
        self._refusals.accepted(messages)

    async def _settle(self, lease: Lease, committed_batch: str | None) -> None:
        context = self._context
        published = await asyncio.to_thread(outbox.settle, lease, committed_batch, context.policy)
        for route, count in published.items():
            context.metrics.published.labels(route).inc(count)
        context.timers.give()

    def _obstacle(self, row: Waiting) -> Park | None:
        context = self._context
        if row.request and not context.input_is_current:
            return _READ_INPUT_FIRST
        topic = context.settings.topic(row.topic)
        if topic in self._topics.unusable:
            return Park(self._topics.unusable[topic], SECOND)
        return self._refusals.obstacle(topic, row.id, row.size, time.monotonic())

    async def _partitions(self, cluster: Cluster, topics: set[str]) -> dict[str, int]:
        """Asked first, since aiokafka would hold up a whole transaction for one missing topic."""
        if not topics <= self._topics.found.keys():
            await self._look_up(cluster, topics | self._context.topology.outputs)
        if unusable := topics & self._topics.unusable.keys():
            why = self._topics.unusable
            raise RefusedError([Refusal(topic, Fault.TOPIC, why[topic]) for topic in unusable])
        return {topic: self._topics.found[topic].partitions for topic in topics}

    async def _look_up(self, cluster: Cluster, outputs: Collection[str]) -> None:
        state = self._context.topology.state
        wanted = dict.fromkeys(outputs, topology.OUTPUT) | {state: topology.STATE}
        before, self._topics = self._topics, await cluster.ensure(wanted)
        if state in self._topics.unusable:
            raise BrokerError(f"{state}: {self._topics.unusable[state]}")
        for name, why in self._topics.unusable.items():
            if before.unusable.get(name) != why:
                log.warning("destination_unusable", topic=name, reason=why)
        for name, topic in self._topics.found.items():
            # A producer's partition counts and sequence numbers are those of the topic it knew.
            if before.found.get(name, topic) != topic:
                raise BrokerError(f"topic {name} was re-created, or has more partitions")

    def _learn(self, error: RefusedError) -> None:
        for refusal in error.refusals:
            log.warning("destination_refused", topic=refusal.topic, reason=refusal.reason)
            self._refusals.learn(refusal, time.monotonic())
