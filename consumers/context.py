"""What the service's loops share."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from consumers.currency import Currency
from consumers.health import Health
from consumers.metrics import Metrics
from consumers.settings import Settings
from consumers.topology import Topology
from router.policy.policy import Policy
from schemas.vocabulary import Breaker, GateKind
from store.actions import Terms
from store.database import Database
from store.tally import Tally

log = structlog.get_logger()


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


class Nudge:
    """Wakes a loop early, from any thread. Loops also poll, so a missed one only costs a moment."""

    def __init__(self) -> None:
        self._event, self._loop = asyncio.Event(), asyncio.get_running_loop()

    def give(self) -> None:
        self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, at_most: float) -> None:
        await set_within(self._event, at_most)
        self._event.clear()


@dataclass
class Context:
    settings: Settings
    policy: Policy
    topology: Topology
    database: Database
    health: Health
    metrics: Metrics
    public_url: str

    store_migrated: bool = False
    # Set once the store is known to match Kafka, or another router is publishing from it.
    store_trusted: asyncio.Event = field(default_factory=asyncio.Event)
    input: Currency = field(default_factory=Currency)
    stopping: bool = False

    timers: Nudge = field(default_factory=Nudge)
    publisher: Nudge = field(default_factory=Nudge)
    bulk_actions: Nudge = field(default_factory=Nudge)

    def __post_init__(self) -> None:
        self.adopt(self.policy, self.topology)

    def adopt(self, policy: Policy, topology: Topology) -> None:
        self.policy, self.topology = policy.served_at(self.public_url), topology
        self.metrics.policy_loaded(policy)

    @property
    def terms(self) -> Terms:
        return Terms(self.policy, self.topology.sources, self.settings.dedup_window)

    def committed(self, tally: Tally) -> None:
        self.metrics.count(tally)
        for gate in tally.breakers:
            if gate.kind is GateKind.DEPENDENCY:
                say = log.warning if gate.breaker is Breaker.OPEN else log.info
                say(f"breaker_{gate.breaker}", dependency=gate.name)
        self.timers.give()
        self.publisher.give()
