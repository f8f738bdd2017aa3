"""What the service's loops share."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from consumers.health import Health
from consumers.metrics import Metrics
from consumers.settings import Settings
from consumers.topology import Topology
from router.policy.policy import Policy
from store.actions import Terms
from store.database import Database
from store.register import Tally

_CURRENT_FOR = 8.0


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
    # When intake last finished a poll with no backlog from a start, an outage or a rebalance.
    caught_up_at: float | None = None
    stopping: bool = False

    timers: Nudge = field(default_factory=Nudge)
    publisher: Nudge = field(default_factory=Nudge)
    bulk_actions: Nudge = field(default_factory=Nudge)

    def __post_init__(self) -> None:
        self.adopt(self.policy, self.topology)

    def adopt(self, policy: Policy, topology: Topology) -> None:
        self.policy, self.topology = policy.served_at(self.public_url), topology
        self.metrics.policy_loaded(policy.version)

    @property
    def terms(self) -> Terms:
        return Terms(self.policy, self.topology.sources, self.settings.dedup_window)

    @property
    def input_is_current(self) -> bool:
        """While this is false no retry leaves, since unread input may hold its cancellation.

        It lapses by itself, so that it is also false in a process that has been frozen.
        """
        return self.caught_up_at is not None and time.monotonic() - self.caught_up_at < _CURRENT_FOR

    def committed(self, tally: Tally) -> None:
        self.metrics.count(tally)
        self.timers.give()
        self.publisher.give()
