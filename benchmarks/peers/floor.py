"""The least that the router's libraries can do: consume, parse, dump, produce, in transactions.

It has no state, reads only well-formed events, and sends them all to one topic.
"""

import asyncio
import gc
import sys

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord

from schemas.event import Event
from schemas.vocabulary import Route

_BATCH_RECORDS = 2000


async def main(servers: str, source: str, prefix: str) -> None:
    print("starting", flush=True)
    async with (
        AIOKafkaConsumer(
            source,
            bootstrap_servers=servers,
            group_id=prefix,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        ) as consumer,
        AIOKafkaProducer(
            bootstrap_servers=servers,
            acks="all",
            transactional_id=prefix,
            retry_backoff_ms=10,
            max_batch_size=512 * 1024,
        ) as producer,
    ):
        while True:
            fetched = await consumer.getmany(timeout_ms=250, max_records=_BATCH_RECORDS)
            for partition, records in fetched.items():
                async with producer.transaction():
                    await _forward(producer, records, prefix + Route.DEAD_LETTER)
                    offsets = {partition: records[-1].offset + 1}
                    await producer.send_offsets_to_transaction(offsets, prefix)


async def _forward(producer: AIOKafkaProducer, records: list[ConsumerRecord], topic: str) -> None:
    batches = [producer.create_batch()]
    for record in records:
        event = Event.model_validate_json(record.value)
        value = orjson.dumps(event.model_dump(by_alias=True, exclude_unset=True))
        while not batches[-1].append(key=record.key, value=value, timestamp=None):
            batches.append(producer.create_batch())
    await asyncio.gather(*[await producer.send_batch(each, topic, partition=0) for each in batches])


if __name__ == "__main__":
    gc.set_threshold(200_000)  # as the router does
    asyncio.run(main(*sys.argv[1:]))
