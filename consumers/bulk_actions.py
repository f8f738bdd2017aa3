"""The bulk loop: works through each bulk action's selection, no faster than Kafka takes it."""

import asyncio
from collections.abc import Sequence
from functools import partial

import structlog

from consumers import logs
from consumers.batching import isolating
from consumers.context import Context
from consumers.health import Part
from store import bulk
from store.selection import Member

log = structlog.get_logger()

_POLL_EVERY = 5.0
_HELD_BACK_PAUSE = 0.1


class BulkActions:
    def __init__(self, context: Context) -> None:
        self._context = context

    async def run(self) -> None:
        context = self._context
        await context.store_trusted.wait()
        while not context.stopping:
            part = await asyncio.to_thread(bulk.next_part, context.database, context.policy)
            context.health.working(Part.BULK_ACTIONS)
            if not isinstance(part, bulk.Part):
                await context.bulk_actions.wait(_POLL_EVERY if part is None else part / 1000)
            elif await self._may_act():
                await self._work_on(part)
            else:
                # What has not been decided can still be cancelled.
                await asyncio.sleep(_HELD_BACK_PAUSE)

    async def _may_act(self) -> bool:
        context = self._context
        return await context.outbox_is_draining() and context.input.recovering_since is None

    async def _work_on(self, part: bulk.Part) -> None:
        if part.members:
            await isolating(part.members, partial(self._act, part), partial(self._set_aside, part))
        if not part.whole:
            await asyncio.to_thread(bulk.put_back, self._context.database, part)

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
