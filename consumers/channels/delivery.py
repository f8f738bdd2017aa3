"""Delivering a notification on a channel, and checking a channel without sending anything."""

import re
from collections.abc import Mapping
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Protocol

from consumers.channels.failures import DeliveryError, no_answer
from router.policy.policy import Policy
from schemas.notification import Notification
from schemas.owners import Channel

__all__ = ["DeliveryError", "deliver", "problems", "unusable"]

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
# Apprise imports its plugins when first used, and no thread may see them half loaded.
_LOADING = Lock()


class _Receiver(Protocol):
    def send(self, notification: Notification, time_limit: float) -> None: ...


def deliver(
    channel: Channel,
    notification: Notification,
    environment: Mapping[str, str],
    *,
    time_limit: float = 10,
) -> None:
    """One attempt, which blocks for at most `time_limit` seconds and raises only DeliveryError.

    An attempt that ran out of time is abandoned, not stopped, so its message may yet arrive.
    """
    if unset := _unset(channel, environment):
        raise DeliveryError(f"the variable {unset[0]} is not set", permanent=True)
    outcome: SimpleQueue[DeliveryError | None] = SimpleQueue()

    def attempt() -> None:
        try:
            _receiver(channel, environment).send(notification, time_limit)
        except Exception as error:
            outcome.put(_safe(error))
        else:
            outcome.put(None)

    # Sockets' timeouts bound each read, but not a name lookup or an answer that trickles in.
    try:
        Thread(target=attempt, name="delivery", daemon=True).start()
        failure = outcome.get(timeout=time_limit)
    except Empty:
        failure = no_answer(time_limit)
    except RuntimeError:
        failure = DeliveryError("no thread could be started")
    if failure:
        raise failure


def problems(channel: Channel, environment: Mapping[str, str]) -> list[str]:
    """Each is safe to show, and says what to do."""
    if unset := _unset(channel, environment):
        return [f"the variable {name} is not set; set it where the router runs" for name in unset]
    try:
        _receiver(channel, environment)
    except Exception as error:
        return [str(_safe(error))]
    return []


def unusable(policy: Policy, environment: Mapping[str, str], *, to_run: bool = True) -> list[str]:
    """Every channel's problems. Unless `to_run`, one whose variables are not set is passed over."""
    return [
        f"owners.{name}.notify, channel {number}: {problem}"
        for name, owner in policy.written.owners.items()
        for number, channel in enumerate(owner.notify, 1)
        if to_run or not _unset(channel, environment)
        for problem in problems(channel, environment)
    ]


def _unset(channel: Channel, environment: Mapping[str, str]) -> list[str]:
    values = (channel.apprise, channel.webhook, channel.secret, channel.alertmanager)
    names = dict.fromkeys(name for value in values for name in _VARIABLE.findall(value or ""))
    return [name for name in names if not environment.get(name, "").strip()]


def _receiver(channel: Channel, environment: Mapping[str, str]) -> _Receiver:
    def expanded(value: str | None) -> str:
        # A value that was read from a file often ends in a line break.
        return _VARIABLE.sub(lambda found: environment[found[1]].strip(), value or "").strip()

    # These imports are slow, so a router pays only for the kinds that its policy uses.
    with _LOADING:
        match channel.kind:
            case "apprise":
                from consumers.channels.apprise_urls import AppriseService

                return AppriseService(expanded(channel.apprise))
            case "webhook":
                from consumers.channels.webhook import Webhook

                return Webhook(expanded(channel.webhook), expanded(channel.secret))
            case "alertmanager":
                from consumers.channels.alertmanager import Alertmanager

                return Alertmanager(expanded(channel.alertmanager))


def _safe(error: Exception) -> DeliveryError:
    """A new error, so that no traceback can show the library's error that lay behind it."""
    if isinstance(error, DeliveryError):
        return DeliveryError(str(error), permanent=error.permanent)
    return DeliveryError(f"an unexpected {type(error).__name__}")
