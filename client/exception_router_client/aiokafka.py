"""The worker for asyncio programs."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError, for_code

from exception_router_client._events import Event
from exception_router_client._exceptions import Headers
from exception_router_client._jobs import Job, log
from exception_router_client._json import encode
from exception_router_client._worker import (
    HANDLER_LIMIT_MS,
    BaseWorker,
    is_near_the_end,
    undelivered,
)

__all__ = ["Worker"]

_CLOSE_SECONDS = 10
_OFFSET_FETCH = 9
_CONSUMER_DEFAULTS = {
    "auto_offset_reset": "earliest",
    "max_poll_interval_ms": HANDLER_LIMIT_MS,
    "rebalance_timeout_ms": HANDLER_LIMIT_MS,
}
_CONSUMER_FIXED = {"isolation_level": "read_committed", "enable_auto_commit": False}
_PRODUCER_FIXED = {"acks": "all", "enable_idempotence": True}
_RESERVED = ("group_id", "transactional_id", "value_serializer", "value_deserializer")


class Worker(BaseWorker):
    """Runs one workflow's retries and decisions, one at a time. Use it with `async with`.

    A handler may be a coroutine function. Any other is called in a thread.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_options([*_CONSUMER_FIXED, *_PRODUCER_FIXED, *_RESERVED])
        known = self._options_of(AIOKafkaConsumer) | self._options_of(AIOKafkaProducer)
        if unknown := sorted(self.kafka.keys() - known.keys()):
            raise ValueError(f"aiokafka has no such options: {', '.join(unknown)}")
        self._producer: Any = None
        self._stopping = asyncio.Event()
        self._busy = asyncio.Lock()

    async def __aenter__(self) -> "Worker":
        producer = AIOKafkaProducer(**self._options_of(AIOKafkaProducer), **_PRODUCER_FIXED)
        try:
            await producer.start()
        except BaseException:
            await _close(producer, producer.client)
            raise
        self._producer = producer
        return self

    async def __aexit__(self, *_error: object) -> None:
        producer, self._producer = self._producer, None
        await _close(producer, producer.client)

    async def report(self, event: Mapping[str, Any] | bytes, /, *, headers: Headers = ()) -> None:
        """Returns once Kafka has the event. Raises `ReportError` otherwise."""
        self._require_open()
        value = event if isinstance(event, bytes) else encode(event)
        topic = self._topic(self.failures_topic)
        try:
            sending = self._producer.send_and_wait(topic, value, headers=list(headers))
            await asyncio.wait_for(sending, self.report_timeout)
        except (KafkaError, asyncio.TimeoutError) as error:
            raise undelivered(value, headers, type(error).__name__) from error

    async def run(self) -> None:
        """Works until `stop`. Cancelling it interrupts the handler that is running."""
        self._require_open()
        options = _CONSUMER_DEFAULTS | self._options_of(AIOKafkaConsumer) | _CONSUMER_FIXED
        while not self._stopping.is_set():
            consumer = AIOKafkaConsumer(group_id=self._group, **options)
            try:
                await self._until_stopped(consumer)
            except (CommitFailedError, IllegalStateError) as error:
                # Another worker may have the record. A new consumer starts from what is committed.
                log.warning("rejoining the group after a failed commit: %s", type(error).__name__)
            finally:
                await _close(consumer, consumer._client)

    def stop(self) -> None:
        """Makes `run` return once the record in hand is reported. Call it on the loop's thread."""
        self._stopping.set()

    def _require_open(self) -> None:
        if self._producer is None:
            raise RuntimeError("use the worker inside `async with`")

    def _options_of(self, client: Any) -> dict[str, Any]:
        accepted = inspect.signature(client).parameters
        return {name: value for name, value in self.kafka.items() if name in accepted}

    async def _until_stopped(self, consumer: Any) -> None:
        consuming = asyncio.create_task(self._consume(consumer))
        stopping = asyncio.create_task(self._stopping.wait())
        try:
            await asyncio.wait([consuming, stopping], return_when=asyncio.FIRST_COMPLETED)
            # The record in hand is finished. A fetch is cancelled, since it may never end.
            await self._busy.acquire()
            self._busy.release()
        finally:
            stopping.cancel()
            consuming.cancel()
            await asyncio.wait([consuming])
        if not consuming.cancelled():
            consuming.result()

    async def _consume(self, consumer: Any) -> None:
        _heed_offset_errors(consumer)
        consumer.subscribe(self._subscription, listener=_FinishFirst(self._busy))
        await consumer.start()
        while not self._stopping.is_set():
            record = await consumer.getone()
            async with self._busy:
                await self._handle(consumer, record)

    async def _handle(self, consumer: Any, record: Any) -> None:
        partition = TopicPartition(record.topic, record.partition)
        past_it = {partition: record.offset + 1}
        place = f"{record.topic}/{record.partition}/{record.offset}"
        job = self._plan(record.value, record.headers, place)
        if job is None:
            if is_near_the_end(record.offset, consumer.highwater(partition)):
                await self._commit(consumer, past_it)
        elif job.commit_first:
            await self._commit(consumer, past_it)
            await self._work(job)
        else:
            await self._work(job)
            await self._commit(consumer, past_it)

    async def _commit(self, consumer: Any, offsets: Mapping[Any, int]) -> None:
        # aiokafka would try for ever, and `stop` would wait for it.
        await asyncio.wait_for(consumer.commit(offsets), self.report_timeout)

    async def _work(self, job: Job) -> None:
        # A task of its own tells our being cancelled from a handler that raises CancelledError.
        calling = asyncio.create_task(_call(job))
        try:
            await asyncio.wait([calling])
        except asyncio.CancelledError as error:
            calling.cancel()
            await self._answer(job, job.interrupted(error))
            raise
        await self._answer(job, calling.result())

    async def _answer(self, job: Job, event: Event | None) -> None:
        if event:
            await self.report(event, headers=job.echo)


class _FinishFirst(ConsumerRebalanceListener):  # type: ignore[misc]
    """aiokafka rebalances in the background, and would give away the record in hand."""

    def __init__(self, busy: asyncio.Lock) -> None:
        self._busy = busy

    async def on_partitions_revoked(self, revoked: object) -> None:
        async with self._busy:
            pass

    async def on_partitions_assigned(self, assigned: object) -> None:
        pass


def _heed_offset_errors(consumer: Any) -> None:
    """aiokafka reads "the coordinator is loading" as "this group has no offsets".

    It would then start from the oldest record, and every old retry would run again.
    """
    send = consumer._client.send

    async def checked(node: int, request: Any, **options: Any) -> Any:
        reply = await send(node, request, **options)
        if request.API_KEY == _OFFSET_FETCH and getattr(reply, "error_code", 0):
            raise for_code(reply.error_code)()
        return reply

    consumer._client.send = checked


async def _call(job: Job) -> Event | None:
    try:
        if inspect.iscoroutinefunction(job.call):
            result: object = job.call()
        else:
            # On the loop, a slow function would hold up the heartbeats.
            result = await asyncio.to_thread(job.call)
        if inspect.isawaitable(result):
            result = await result
    except (Exception, asyncio.CancelledError) as error:
        return job.raised(error)
    return job.returned(result)


async def _close(owner: Any, connections: Any) -> None:
    """With the broker away, aiokafka's `stop` can wait for ever, or raise CancelledError.

    Neither may keep the caller from hearing why the worker ended.
    """
    for close in (owner.stop, connections.close):
        closing = asyncio.wait_for(close(), _CLOSE_SECONDS)
        await asyncio.gather(closing, return_exceptions=True)
