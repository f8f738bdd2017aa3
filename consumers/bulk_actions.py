"""The bulk loop: works through each bulk action's selection, no faster than Kafka takes it."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog

from consumers import logs
from consumers.batching import isolating
from consumers.context import Context
from consumers.health import Part
from store import bulk, outbox
from store.selection import Member

log = structlog.get_logger()

_POLL_EVERY = 1.0
_HELD_BACK_PAUSE = 0.1


class BulkActions:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def run(self) -> None:
        context = self._context
        await context.store_trusted.wait()
        while not context.stopping:
            part = await asyncio.to_thread(bulk.next_part, context.database)
            context.health.working(Part.BULK_ACTIONS)
            if part is None:
                await context.bulk_actions.wait(_POLL_EVERY)
            elif await asyncio.to_thread(outbox.is_draining, context.database):
                act, set_aside = partial(self._act, part), partial(self._set_aside, part)
                await isolating(part.members, act, set_aside)
            else:
                # What has not been decided can still be cancelled.
                await asyncio.sleep(_HELD_BACK_PAUSE)

    async def _act(self, part: bulk.Part, members: Sequence[Member]) -> None:
        context = self._context
        context.committed(
            await asyncio.to_thread(bulk.advance, context.database, part, members, context.terms)
        )

    async def _set_aside(self, part: bulk.Part, member: Member, error: Exception) -> None:
        place = {"bulk_action": part.bulk_id, "case_id": member[0]}
        log.error("case_set_aside", **place, **logs.without_data(error))
        await asyncio.to_thread(bulk.advance, self._context.database, part, [member], None)
        self._context.metrics.internal_errors.inc()
