"""One contender's run through the preloaded events."""

import time
from collections import Counter
from contextlib import nullcontext

import click
import orjson
from confluent_kafka import Consumer, Message

from benchmarks import process, traffic
from benchmarks.contenders import Contender
from benchmarks.events import Events
from benchmarks.figures import Figure, Run

_WARM_SECONDS = 20


def measure(servers: str, contender: Contender, events: Events) -> Run:
    """Fails unless the router sends one record for each event, and a peer one for each record."""
    wanted = Counter(set(events.ids) if contender.is_router else events.ids)
    server_pid = contender.server_pid
    with (
        traffic.fresh_topics(servers) as prefix,
        traffic.reader(servers, prefix) as reader,
        contender.run(prefix) as pid,
    ):
        with (
            process.metered(server_pid) if server_pid else nullcontext() as server,
            process.metered(pid) as cost,
        ):
            messages = traffic.read(reader, wanted.total())
        _check(contender, wanted, messages, reader)
    count = len(events.records)
    return {
        Figure.RATE: count / cost.seconds,
        Figure.CPU: cost.cpu_seconds / count * 1e6,
        Figure.MEMORY: cost.megabytes,
    } | ({Figure.SERVER_CPU: server.cpu_seconds / count * 1e6} if server else {})


def warm(servers: str, contender: Contender, events: Events) -> None:
    """Whole runs, unmeasured, until the JVM has had time to compile all that they use."""
    until = time.monotonic() + _WARM_SECONDS
    while time.monotonic() < until:
        measure(servers, contender, events)


def _check(
    contender: Contender, wanted: Counter[str], messages: list[Message], reader: Consumer
) -> None:
    member = "event_id" if contender.is_router else "id"
    late = reader.consume(1000, 0.5)
    found = Counter(orjson.loads(each.value() or b"")[member] for each in (*messages, *late))
    if found != wanted:
        lost, doubled = (wanted - found).total(), (found - wanted).total()
        raise click.ClickException(f"{contender.name} lost {lost:,} and doubled {doubled:,}")
