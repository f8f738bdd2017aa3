"""Finding and creating topics."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import errors
from aiokafka.client import AIOKafkaClient

from consumers.kafka import calls, protocol
from consumers.kafka.connection import Connection

_BROKER_DEFAULT = -1


@dataclass(frozen=True)
class NewTopic:
    partitions: int = _BROKER_DEFAULT
    config: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Topic:
    id: str  # empty on brokers that have no topic ids
    partitions: int


@dataclass
class Topics:
    found: dict[str, Topic]
    unusable: dict[str, str]  # with the reason for each


class Cluster:
    def __init__(self, client: Any, *, create_topics: bool) -> None:
        self._client = client
        self._create_topics = create_topics

    async def ensure(self, wanted: Mapping[str, NewTopic]) -> Topics:
        """Looks the topics up, first creating the missing ones if that is allowed."""
        async with calls.bounded("looking up topics"):
            topics, missing = await self._describe(list(wanted))
            if missing and self._create_topics:
                refused = await self._create({name: wanted[name] for name in missing})
                # The controller answers before every broker has heard.
                while set(missing) - set(refused):
                    await asyncio.sleep(0.05)
                    topics, missing = await self._describe(list(wanted))
                topics.unusable |= refused
        return topics

    async def _describe(self, names: list[str]) -> tuple[Topics, list[str]]:
        topics, missing = Topics({}, {}), []
        for topic in (await self._ask_any(protocol.DescribeTopics(names))).to_object()["topics"]:
            name, error = topic["topic"], errors.for_code(topic["error_code"])
            if topic["partitions"]:
                topics.found[name] = Topic(topic.get("topic_id", ""), len(topic["partitions"]))
            elif error is errors.UnknownTopicOrPartitionError:
                topics.unusable[name] = "the topic does not exist"
                missing.append(name)
            else:
                topics.unusable[name] = f"the broker answers {error.message}"
        return topics, missing

    async def _create(self, wanted: Mapping[str, NewTopic]) -> dict[str, str]:
        """Returns the reason for each that was not created."""
        request = protocol.CreateTopics(
            [
                (name, topic.partitions, _BROKER_DEFAULT, [], list(topic.config.items()))
                for name, topic in wanted.items()
            ],
            timeout_ms=5000,
        )
        await self._client.force_metadata_update()
        response = await self._client.send(self._client.cluster.controller.nodeId, request)
        return {
            name: f"the topic does not exist, and cannot be created: {message}"
            for name, code, message in response.topic_errors
            if errors.for_code(code) not in (errors.NoError, errors.TopicAlreadyExistsError)
        }

    async def _ask_any(self, request: Any) -> Any:
        for broker in self._client.cluster.brokers():
            if await self._client.ready(broker.nodeId):
                return await self._client.send(broker.nodeId, request)
        raise calls.BrokerError("no Kafka broker can be reached")


@asynccontextmanager
async def open_cluster(connection: Connection, *, create_topics: bool) -> AsyncIterator[Cluster]:
    client = AIOKafkaClient(**connection.options())
    try:
        async with calls.bounded("connecting"):
            await client.bootstrap()
        yield Cluster(client, create_topics=create_topics)
    finally:
        await calls.close(client.close())
