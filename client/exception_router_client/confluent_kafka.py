"""The worker for programs without asyncio."""

import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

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

_POLL_SECONDS = 0.1
_CONSUMER_DEFAULTS = {"auto.offset.reset": "earliest", "max.poll.interval.ms": HANDLER_LIMIT_MS}
_CONSUMER_FIXED = {"isolation.level": "read_committed", "enable.auto.commit": False}
_PRODUCER_FIXED = {"acks": "all", "enable.idempotence": True}
_RESERVED = ("group.id", "transactional.id", "delivery.timeout.ms", "message.timeout.ms")
_DENIED = (KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class _CommitError(Exception):
    """The group did not take the offset, so the record may be another worker's."""


class Worker(BaseWorker):
    """Runs one workflow's retries and decisions, one at a time. Use it with `with`.

    Handlers are called on the thread that calls `run`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_options([*_CONSUMER_FIXED, *_PRODUCER_FIXED, *_RESERVED])
        self._producer: Any = None
        self._stopping = False

    def __enter__(self) -> "Worker":
        timeout = {"delivery.timeout.ms": int(self.report_timeout * 1000)}
        self._producer = Producer({**self.kafka, **_PRODUCER_FIXED, **timeout})
        return self

    def __exit__(self, *_error: object) -> None:
        # Only a report whose sender was interrupted can still be waiting.
        producer, self._producer = self._producer, None
        if waiting := producer.flush(min(self.report_timeout, 10)):
            log.error("closed with %d reports that Kafka has not confirmed", waiting)

    def report(self, event: Mapping[str, Any] | bytes, /, *, headers: Headers = ()) -> None:
        """Returns once Kafka has the event. Raises `ReportError` otherwise. Thread-safe."""
        self._require_open()
        value = event if isinstance(event, bytes) else encode(event)
        deadline = time.monotonic() + self.report_timeout
        results: list[KafkaError | None] = []
        try:
            self._producer.produce(
                self._topic(self.failures_topic),
                value,
                headers=list(headers),
                on_delivery=lambda error, _: results.append(error),
            )
            while not results and time.monotonic() < deadline:
                self._producer.poll(_POLL_SECONDS)
        except KafkaException as error:
            raise undelivered(value, headers, error.args[0].name()) from error
        if not results:
            raise undelivered(value, headers, "timed out")
        if results[0] is not None:
            raise undelivered(value, headers, results[0].name())

    def run(self) -> None:
        """Works until `stop`."""
        self._require_open()
        options = {**_CONSUMER_DEFAULTS, **self.kafka, **_CONSUMER_FIXED, "group.id": self._group}
        while not self._stopping:
            with closing(Consumer(options)) as consumer:
                consumer.subscribe(self._subscription)
                try:
                    self._consume(consumer)
                except _CommitError as error:
                    # A new consumer starts from what is committed.
                    log.warning("rejoining the group after a failed commit: %s", error)

    def stop(self) -> None:
        """Makes `run` return once the record in hand is reported. Safe in a signal handler."""
        self._stopping = True

    def _require_open(self) -> None:
        if self._producer is None:
            raise RuntimeError("use the worker inside `with`")

    def _consume(self, consumer: Consumer) -> None:
        # Partitions change hands only inside `poll`, so never while a record is in hand.
        while not self._stopping:
            record = consumer.poll(_POLL_SECONDS)
            if record is None:
                continue
            if error := record.error():
                _raise_if_lasting(error)
                log.warning("Kafka: %s", error.str())
            else:
                self._handle(consumer, record)

    def _handle(self, consumer: Consumer, record: Any) -> None:
        place = f"{record.topic()}/{record.partition()}/{record.offset()}"
        job = self._plan(record.value(), record.headers(), place)
        if job is None:
            partition = TopicPartition(record.topic(), record.partition())
            _, end = consumer.get_watermark_offsets(partition, cached=True)
            if is_near_the_end(record.offset(), end):
                _commit(consumer, record)
        elif job.commit_first:
            _commit(consumer, record)
            self._work(job)
        else:
            self._work(job)
            _commit(consumer, record)

    def _work(self, job: Job) -> None:
        try:
            result = job.call()
        except Exception as error:
            event = job.raised(error)
        except BaseException as error:
            self._answer(job, job.interrupted(error))
            raise
        else:
            event = job.returned(result)
        self._answer(job, event)

    def _answer(self, job: Job, event: Event | None) -> None:
        if event:
            self.report(event, headers=job.echo)


def _commit(consumer: Consumer, record: Any) -> None:
    try:
        (committed,) = consumer.commit(message=record, asynchronous=False)
        error = committed.error
    except KafkaException as refusal:
        error = refusal.args[0]
    if error:
        _raise_if_lasting(error)
        raise _CommitError(error.name())


def _raise_if_lasting(error: KafkaError) -> None:
    if error.fatal() or error.code() in (KafkaError._FATAL, *_DENIED):
        raise KafkaException(error)
