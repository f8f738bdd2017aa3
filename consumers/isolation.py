"""Keeping one bad member from failing a whole batch."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from store.database import StoreUnavailableError

Member = TypeVar("Member")


async def isolating(
    batch: Sequence[Member],
    attempt: Callable[[Sequence[Member]], Awaitable[None]],
    set_aside: Callable[[Member, Exception], Awaitable[None]],
) -> None:
    """Attempts the batch; if that fails on its data, each half in turn, down to the culprit."""
    try:
        await attempt(batch)
    except StoreUnavailableError:
        raise
    except Exception as error:
        if len(batch) == 1:
            await set_aside(batch[0], error)
            return
        if not batch:
            raise
        middle = len(batch) // 2
        await isolating(batch[:middle], attempt, set_aside)
        await isolating(batch[middle:], attempt, set_aside)
