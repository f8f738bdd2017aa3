"""A FastStream subscriber that routes by HTTP status, as a Python team might write it."""

import asyncio
import sys
from typing import Any

from faststream import FastStream
from faststream.kafka import KafkaBroker

from schemas.vocabulary import Route


def route(event: dict[str, Any]) -> Route:
    error = event.get("error")
    if error is None:
        return Route.AI if "ai" in event else Route.BUSINESS
    status = error.get("status", 0) if isinstance(error, dict) else 0
    return Route.RETRY if status == 429 or status >= 500 else Route.ENGINEERING


async def main(servers: str, source: str, prefix: str) -> None:
    broker = KafkaBroker(servers, acks="all", linger_ms=0, logger=None)

    @broker.subscriber(source, group_id=prefix, auto_offset_reset="earliest")
    async def handle(event: dict[str, Any]) -> None:
        await broker.publish(event, prefix + route(event))

    print("starting", flush=True)
    await FastStream(broker, logger=None).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
