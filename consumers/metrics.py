"""Every metric. No label takes a value that a sender chooses."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from consumers.health import Health, Part
from schemas import topics
from schemas.owners import ChannelKind
from schemas.vocabulary import Action, Result
from store import retention
from store.census import Census
from store.register import Tally

DELIVERY_RESULTS = {"delivered": "delivered", "pending": "retried", "failed": "failed"}  # by state

_PREFIX = "exception_router_"


class Metrics(Collector):
    def __init__(self, health: Health, census: Callable[[], Census | None]) -> None:
        self._health, self._census = health, census
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

        self.events = self._counter("events", "Input events, each counted once.", "result")
        self.published = self._counter("published", "Records committed to Kafka.", "route")
        self.retries_withdrawn = self._counter(
            "retries_withdrawn",
            "Retries and other requests that were cancelled before they reached Kafka.",
        )
        self.deadlines_missed = self._counter(
            "deadlines_missed", "Cases that were still with their owner at their deadline."
        )
        self.acknowledgements_missed = self._counter(
            "acknowledgements_missed", "Cases that their owner did not acknowledge in time."
        )
        self.escalations = self._counter(
            "escalations", "Cases passed up because their owner was late or could not be reached."
        )
        self.actions = self._counter("actions", "People's actions, one for each case.", "action")
        self.deliveries = self._counter(
            "notification_attempts", "Attempts to deliver a notification.", "channel", "result"
        )
        self.expired = self._counter("expired_rows", "Rows removed by retention.", "table")
        self.http_requests = self._counter("http_requests", "Requests to the API.", "status")
        self.input_gaps = self._counter(
            "input_gaps", "Times that a source's records were deleted, perhaps before being read."
        )
        self.internal_errors = self._counter(
            "internal_errors", "Work that was set aside because the router failed on it."
        )
        self.policy_reload_successful = self._setting(
            "policy_reload_successful", "0 while the policy file has mistakes and is not in force."
        )
        self._policy_loaded_at = self._setting(
            "policy_loaded_timestamp_seconds", "When the policy in force was read."
        )
        self._policy = self._setting("policy_info", "The policy in force.", "version")
        for result in Result:
            self.events.labels(result.value)
        for route in topics.OUTPUTS:
            self.published.labels(route)
        for action in Action:
            self.actions.labels(action.value)
        for labels in product(get_args(ChannelKind), DELIVERY_RESULTS.values()):
            self.deliveries.labels(*labels)
        for table in retention.TABLES:
            self.expired.labels(table)
        for hundreds in "2345":
            self.http_requests.labels(f"{hundreds}xx")

    def count(self, tally: Tally) -> None:
        for result, count in tally.results.items():
            self.events.labels(result.value).inc(count)
        self.deadlines_missed.inc(tally.entries["overdue"])
        self.acknowledgements_missed.inc(tally.entries["unacknowledged"])
        self.escalations.inc(tally.entries["escalated"])
        for action, count in tally.actions.items():
            self.actions.labels(action).inc(count)

    def policy_loaded(self, version: str) -> None:
        self.policy_reload_successful.set(1)
        self._policy_loaded_at.set_to_current_time()
        self._policy.clear()
        self._policy.labels(version).set(1)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The gauges, read at each scrape. Those from the store are left out while it is down."""
        ready = _gauge("ready", "1 while this part of the service is working.", "part")
        for part in Part:
            ready.add_metric([part.value], self._health.problem(part) is None)
        yield ready

        if census := self._census():
            open_cases = _gauge("open_cases", "Cases that have not ended.", "state")
            for state, count in census.open_cases.items():
                open_cases.add_metric([state.value], count)
            outbox = _gauge("outbox_records", "Records that have yet to reach Kafka.", "state")
            outbox.add_metric(["waiting"], census.fresh_records)
            outbox.add_metric(["parked"], census.parked_records)
            yield from (open_cases, outbox)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(_PREFIX + name, meaning, labels, registry=self.registry)

    def _setting(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(_PREFIX + name, meaning, labels, registry=self.registry)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(_PREFIX + name, meaning, labels=labels)
