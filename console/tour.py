"""The demo itself. All that it shows is read back from Kafka, the store and the metrics."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from typing import Any

import click

from console import display
from console.api.server import serve_http
from consumers.kafka.plain import watch
from consumers.service import Service
from consumers.settings import Settings
from examples.invoices import erp
from examples.invoices.worker import InvoiceWorkflow
from router.cases.case import Case
from router.policy.policy import Policy
from schemas.vocabulary import Route, State
from store import register
from store.database import open_database

_TIMEOUT = 120


async def run(settings: Settings, policy: Policy) -> None:
    service = Service(settings, policy, serve_http)
    with erp.serving() as ledger:
        async with asyncio.timeout(_TIMEOUT), asyncio.TaskGroup() as tasks:
            tasks.create_task(service.run())
            await _until(lambda: service.health.ready)
            click.echo("\nThe invoice workflow starts:")
            invoices = InvoiceWorkflow(settings.bootstrap_servers, ledger.url, say=click.echo)
            async with invoices.worker as worker:
                retrying = tasks.create_task(worker.run())
                await invoices.process_inbox()
                await _until(lambda: _has_settled(service, invoices.reports_sent))
                worker.stop()
                await retrying
            counts = _events_by_result(service)
            service.stop()

    journeys: dict[str, list[dict[str, Any]]] = defaultdict(list)
    async for record in watch(settings.connection, policy.output_topics(), back=None, follow=False):
        packet = display.members(record)
        journeys[packet["case_id"]].append(packet)
    with closing(open_database(settings.store)) as database, database.reading() as connection:
        cases = register.read(database, connection, journeys)

    click.echo("\nWhere each failure went:")
    rows = [_row(journey, cases[case_id]) for case_id, journey in journeys.items()]
    display.show_table(["Invoice", "Topics", "Now", "Why"], sorted(rows))
    click.echo("Events: " + ", ".join(f"{n:g} {result}" for result, n in counts.items() if n) + ".")
    click.echo(f"The ERP's ledger: {', '.join(sorted(ledger.postings))}.")


async def _until(condition: Callable[[], bool]) -> None:
    while not await asyncio.to_thread(condition):  # noqa: ASYNC110  (there is nothing to wake us)
        await asyncio.sleep(0.1)


def _has_settled(service: Service, reports_sent: int) -> bool:
    heard = sum(_events_by_result(service).values())
    # One scrape, so that a case moving from one state to the next is not missed in both.
    moving = (State.RETRY_SCHEDULED, State.AWAITING_OUTCOME, "waiting", "parked")
    gauges = [sample for family in service.metrics.collect() for sample in family.samples]
    busy = any(each.value and each.labels.get("state") in moving for each in gauges)
    return heard == reports_sent and not busy


def _events_by_result(service: Service) -> dict[str, float]:
    (family,) = service.metrics.events.collect()
    return {
        each.labels["result"]: each.value for each in family.samples if each.name.endswith("_total")
    }


def _row(journey: list[dict[str, Any]], case: Case) -> list[list[str]]:
    retries = sum(packet["route"] == Route.RETRY for packet in journey)
    routed = [packet for packet in journey if packet["route"] != Route.RETRY]
    last = (routed or journey)[-1]
    if case.is_open:
        now = [f"{case.state}{', held' if case.held else ''}", f"owner: {case.owner}"]
        why = [last["reason"], last.get("recommendation", "")]
    else:
        now, why = [case.state, f"reference: {case.reference}"], [last["reason"]]
    topics = [f"{Route.RETRY} x{retries}" if retries else "", *(each["route"] for each in routed)]
    return [[case.item_id or "garbled", case.class_], topics, now, why]
