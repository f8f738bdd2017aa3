"""A worker: it reports its failures, runs the retries that it is sent, and says how they went."""

import asyncio
import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self
from urllib.error import HTTPError

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from examples.invoices.steps import INBOX, STEPS, Invoice, NeedsReviewError

WORKFLOW = "invoice-posting"
ECHOED = ("exr-case-id", "exr-attempt")

Headers = Sequence[tuple[str, bytes]]


class Worker:
    def __init__(self, bootstrap_servers: str, erp_url: str, say: Callable[[str], None]) -> None:
        self._erp_url, self._say = erp_url, say
        self._producer = AIOKafkaProducer(bootstrap_servers=bootstrap_servers, acks="all")
        self._consumer = AIOKafkaConsumer(
            "retry-with-delay",
            bootstrap_servers=bootstrap_servers,
            group_id=WORKFLOW,
            isolation_level="read_committed",  # or a retry could be seen twice
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        )
        self._last_report = b""
        self.reports_sent = 0

    async def __aenter__(self) -> Self:
        await self._producer.start()
        await self._consumer.start()
        return self

    async def __aexit__(self, *_error: object) -> None:
        await self._consumer.stop()
        await self._producer.stop()

    async def process_inbox(self) -> None:
        for invoice in INBOX:
            await self._run(dict(invoice), first_step=next(iter(STEPS)))
        self._say("  The last report is delivered a second time, as happens after a crash.")
        await self._send(self._last_report)
        self._say("  Another is cut off half-way.")
        await self._send(self._last_report[:60])

    async def consume_retries(self) -> None:
        async for record in self._consumer:
            # Committed first: posting is not idempotent, so after a crash it is better that the
            # router hears nothing and asks a person than that the retry runs twice.
            await self._consumer.commit()
            packet = json.loads(record.value)
            if packet["workflow"] == WORKFLOW:
                echo = [(name, value) for name, value in record.headers if name in ECHOED]
                self._say(f"  {packet['item_id']} is retried: attempt {packet['attempt']}")
                await self._run(packet["payload"], first_step=packet["step"], echo=echo)

    async def _run(self, invoice: Invoice, first_step: str, echo: Headers = ()) -> None:
        names = list(STEPS)
        for index, step in list(enumerate(names))[names.index(first_step) :]:
            about = {"workflow": WORKFLOW, "step": step, "item_id": invoice["number"]}
            try:
                reference = await asyncio.to_thread(STEPS[step], invoice, self._erp_url)
            except Exception as error:
                self._say(f"  {invoice['number']} fails at {step}: {error}")
                state = {"completed_steps": names[:index], "payload": invoice}
                await self._report(about | state | _describe(error), echo)
                return
            if echo:
                self._say(f"  {invoice['number']} succeeds at {step}")
                await self._report(about | {"outcome": "succeeded", "reference": reference}, echo)
                echo = ()  # the retry was of this step alone

    async def _report(self, event: dict[str, Any], echo: Headers) -> None:
        report = json.dumps({"id": str(uuid.uuid4())} | event).encode()
        self._last_report = self._last_report if echo else report
        await self._send(report, echo)

    async def _send(self, value: bytes, headers: Headers = ()) -> None:
        self.reports_sent += 1
        await self._producer.send_and_wait("workflow-failures", value, headers=list(headers))


def _describe(error: Exception) -> dict[str, Any]:
    if isinstance(error, NeedsReviewError):
        return error.members
    described: dict[str, Any] = {"type": type(error).__name__, "message": str(error)}
    if isinstance(error, HTTPError):
        described |= {"status": error.code, "retry_after": error.headers["Retry-After"]}
    return {"error": described}
