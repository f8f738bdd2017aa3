"""Events a second through one router, every guarantee on. docs/performance.md has the method."""

import os
import platform
import statistics
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import click
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks import events, process
from console.display import say
from console.local.kafka import local_kafka
from schemas import topics
from schemas.vocabulary import Route

# The only setting that is not the default. Retries are due at once, so that their release and
# publication are part of the work measured, and no time goes on waiting.
_POLICY = "defaults: {retry: {initial_delay: 1ms}}"
_STALL_SECONDS = 60


class Timing(NamedTuple):
    """Seconds from the router's `starting` line until a committed reader has these records."""

    routed: float  # all but the retries, which wait until the preloaded input has been read
    finished: float  # all


@click.command()
@click.option("--events", "count", default=100_000, show_default=True)
@click.option("--runs", default=3, show_default=True)
def main(count: int, runs: int) -> None:
    records, unique = events.make(count)
    with local_kafka(say) as broker:
        say("Warming the broker")
        _measure(broker.bootstrap_servers, *events.make(20_000))
        timings = []
        for run in range(1, runs + 1):
            timings.append(_measure(broker.bootstrap_servers, records, unique))
            say(f"Run {run} of {runs} took {timings[-1].finished:.1f} s")
    click.echo(
        f"\nEvents a second on SQLite, as the median (and range) of {runs} runs:\n"
        f"  taken in and routed:       {_rates(count, [each.routed for each in timings])}\n"
        f"  and every retry published: {_rates(count, [each.finished for each in timings])}\n"
        f"{count:,} events of {statistics.mean(map(len, records)):.0f} bytes, "
        f"{count - unique:,} of them duplicates; {unique:,} records read back, each once.\n"
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}."
    )


def _rates(count: int, seconds: list[float]) -> str:
    rates = [count / each for each in seconds]
    return f"{statistics.median(rates):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})"


def _measure(servers: str, records: list[bytes], expected: int) -> Timing:
    prefix = f"bench-{uuid.uuid4().hex[:8]}-"
    _preload(servers, prefix, records)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "policy.yaml").write_text(_POLICY)
        files = {"store": f"sqlite:///{folder}/store.db", "policy": f"{folder}/policy.yaml"}
        with process.started(bootstrap_servers=servers, topic_prefix=prefix, **files):
            return _read_back(servers, prefix, expected)


def _preload(servers: str, prefix: str, records: list[bytes]) -> None:
    admin = AdminClient({"bootstrap.servers": servers})
    names = [prefix + name for name in (topics.FAILURES, *topics.OUTPUTS)]
    for created in admin.create_topics([NewTopic(name, 1) for name in names]).values():
        created.result()
    producer = Producer({"bootstrap.servers": servers, "queue.buffering.max.messages": 0})
    for record in records:
        producer.produce(prefix + topics.FAILURES, record)
    producer.flush()


def _read_back(servers: str, prefix: str, expected: int) -> Timing:
    started = routed_at = heard_at = time.monotonic()
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "bench",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
        }
    )
    consumer.assign([TopicPartition(prefix + name, 0, 0) for name in topics.OUTPUTS])
    cases: list[bytes | None] = []
    while len(cases) < expected and time.monotonic() - heard_at < _STALL_SECONDS:
        if messages := consumer.consume(10_000, 0.05):
            cases += [message.key() for message in messages if not message.error()]
            heard_at = time.monotonic()
            if any(message.topic() != prefix + Route.RETRY for message in messages):
                routed_at = heard_at
    consumer.close()
    if not len(cases) == len(set(cases)) == expected:
        raise click.ClickException(
            f"expected {expected} records, and read {len(cases)} for {len(set(cases))} cases"
        )
    return Timing(routed_at - started, heard_at - started)


if __name__ == "__main__":
    main()
