"""The timer loop: releases retries, and ends waits, as they fall due."""

import asyncio
from collections.abc import Sequence

import structlog

from consumers import logs
from consumers.batching import isolating
from consumers.context import Context
from consumers.health import Part
from schemas.durations import MINUTE
from store import outbox, timers

log = structlog.get_logger()

_POLL_EVERY = 0.5
_HELD_BACK_PAUSE = 0.1


class Timers:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def run(self) -> None:
        context = self._context
        while not context.stopping:
            draining = await asyncio.to_thread(outbox.is_draining, context.database)
            context.health.working(Part.TIMERS)
            if not (draining and context.input_is_current):
                await asyncio.sleep(_HELD_BACK_PAUSE)
                continue
            due = await asyncio.to_thread(timers.due, context.database)
            if due.item_keys:
                await isolating(due.item_keys, self._fire, self._set_aside)
            else:
                wait = _POLL_EVERY if due.next_in is None else due.next_in / 1000
                await context.timers.wait(min(wait, _POLL_EVERY))

    async def _fire(self, item_keys: Sequence[bytes]) -> None:
        context = self._context
        tally = await asyncio.to_thread(timers.fire, context.database, item_keys, context.policy)
        context.committed(tally)

    async def _set_aside(self, item_key: bytes, error: Exception) -> None:
        log.error("timer_set_aside", item_key=item_key.hex(), **logs.without_data(error))
        await asyncio.to_thread(timers.postpone, self._context.database, item_key, MINUTE)
        self._context.metrics.internal_errors.inc()
