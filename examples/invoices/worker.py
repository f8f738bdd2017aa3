"""The workflow's side of the router: it reports its failures, and runs the retries it is sent."""

import asyncio
from collections.abc import Callable
from typing import Any

from examples.invoices.steps import INBOX, STEPS, Invoice
from exception_router_client import Packet, Step, encode, failure_event
from exception_router_client.aiokafka import Worker

WORKFLOW = "invoice-posting"
# Posting is not among them: a second call would post a second time.
IDEMPOTENT = ("extract", "match-po")


class InvoiceWorkflow:
    def __init__(self, bootstrap_servers: str, erp_url: str, say: Callable[[str], None]) -> None:
        self._erp_url, self._say = erp_url, say
        self.worker = Worker(
            workflow=WORKFLOW,
            steps={name: Step(run=self._retry, idempotent=name in IDEMPOTENT) for name in STEPS},
            kafka={"bootstrap_servers": bootstrap_servers},
        )
        self._last_report: dict[str, Any] = {}
        self.reports_sent = 0

    async def process_inbox(self) -> None:
        for invoice in INBOX:
            await self._carry_on(dict(invoice), done=0)
        self._say("  The last report is delivered a second time, as happens after a crash.")
        await self._report(self._last_report)
        self._say("  Another is cut off half-way.")
        await self._report(encode(self._last_report)[:60])

    async def _carry_on(self, invoice: Invoice, done: int) -> None:
        """Runs the steps after the first `done`, and reports the one that fails."""
        names = list(STEPS)
        for index in range(done, len(names)):
            try:
                await self._run(names[index], invoice)
            except Exception as error:
                self._last_report = failure_event(
                    error,
                    workflow=WORKFLOW,
                    step=names[index],
                    item_id=invoice["number"],
                    payload=invoice,
                    completed_steps=names[:index],
                )
                await self._report(self._last_report)
                return

    async def _retry(self, packet: Packet) -> str | None:
        """The worker reports what this returns or raises."""
        step, invoice = str(packet.step), packet.payload
        self.reports_sent += 1
        self._say(f"  {packet.item_id} is retried: attempt {packet.attempt}")
        reference = await self._run(step, invoice)
        self._say(f"  {packet.item_id} succeeds at {step}")
        await self._carry_on(invoice, done=list(STEPS).index(step) + 1)
        return reference

    async def _run(self, step: str, invoice: Invoice) -> str | None:
        try:
            return await asyncio.to_thread(STEPS[step], invoice, self._erp_url)
        except Exception as error:
            self._say(f"  {invoice['number']} fails at {step}: {error}")
            raise

    async def _report(self, event: dict[str, Any] | bytes) -> None:
        self.reports_sent += 1
        await self.worker.report(event)
