"""From an exception, with its causes and groups, to an event's `error`.

The router takes a chain for one failure and believes its root. So wherever an exception holds
several failures, or some must be left out, the chain says that the action may have applied.
"""

import dis
import re
from contextlib import suppress
from typing import Any, NamedTuple

from exception_router_client import _signs
from exception_router_client._exceptions import StepError

_MAX_LINKS = 10
_MAX_LISTED = 10
_MAX_NESTING = 10
_RAISE = dis.opmap["RAISE_VARARGS"]
_URL = re.compile(r"://\S+")
# A client that tries each address of a host in turn raises these together.
_UNREACHABLE = {"EADDRNOTAVAIL", "ECONNREFUSED", "EHOSTUNREACH", "ENETUNREACH", "ETIMEDOUT"}


class _Link(NamedTuple):
    error: BaseException
    members: dict[str, Any]


def describe(error: BaseException) -> dict[str, Any]:
    links = _chain(error, seen=set(), nesting=0)
    if len(links) > _MAX_LINKS:
        links = _shortened(links)
    described: dict[str, Any] = {}
    for link in reversed(links):
        more = {"stack": _signs.stack(link.error), "cause": described}
        described = link.members | {name: value for name, value in more.items() if value}
    return described


def cause_of(error: BaseException) -> BaseException | None:
    """What Python's own traceback would show before this one."""
    cause = _slot(error, "__cause__")
    if cause is None and not _slot(error, "__suppress_context__"):
        cause = _slot(error, "__context__")
    return cause if isinstance(cause, BaseException) else None


def is_second_failure(error: BaseException) -> bool:
    """Whether this struck while its context was being handled, rather than restating it.

    After a refused connection, a fallback may post the invoice and then fail on the reply.
    """
    context = cause_of(error)
    if context is None or _slot(error, "__cause__") is not None:
        return False
    with suppress(Exception):
        if any(each is context for each in (*error.args, *vars(error).values())):
            return False
        raised, caught = _slot(error, "__traceback__"), _slot(context, "__traceback__")
        while raised.tb_next:
            raised = raised.tb_next
        frame = raised.tb_frame
        # A `raise` statement in the very function that caught the context restates it.
        return frame is not caught.tb_frame or frame.f_code.co_code[raised.tb_lasti] != _RAISE
    return True


def _slot(error: BaseException, name: str) -> Any:
    """As the interpreter set it, whatever a subclass has put in its place."""
    return vars(BaseException)[name].__get__(error)


def _chain(error: BaseException | None, seen: set[int], nesting: int) -> list[_Link]:
    failures: list[list[_Link]] = [[]]
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        link = _Link(error, _signs.read(error) | _stated(error))
        failures[-1].append(link)
        if _members(error):
            failures[-1] += _group_cause(link, seen, nesting)
            break
        if is_second_failure(error):
            failures.append([])
        error = cause_of(error)
    links = [link for failure in failures for link in failure]
    if len({_gist(failure) for failure in failures if failure}) > 1:
        links[0].members["maybe_applied"] = True
    return links


def _stated(error: BaseException) -> dict[str, Any]:
    """What still counts of a StepError that something else has wrapped: its warnings."""
    if not isinstance(error, StepError):
        return {}
    stated, half_done = {}, error._members.get("side_effects")
    if error._flags.get("maybe_applied") or half_done:
        stated["maybe_applied"] = True
    if error._flags.get("retryable") is False or half_done:
        stated["retryable"] = False
    return stated


def _members(error: BaseException) -> list[BaseException]:
    # By name, so that the backport for Python 3.10 counts too.
    if not any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        return []
    return list(_signs.attribute(error, "exceptions") or ())


def _leaves(group: BaseException, seen: set[int]) -> list[BaseException]:
    """A group's own cause is one more failure beside its members."""
    leaves: list[BaseException] = []
    waiting = [cause_of(group), *reversed(_members(group))]
    while waiting:
        error = waiting.pop()
        if error is None or id(error) in seen:
            continue
        if members := _members(error):
            seen.add(id(error))
            waiting += [cause_of(error), *reversed(members)]
        else:
            leaves.append(error)
    return leaves


def _group_cause(group: _Link, seen: set[int], nesting: int) -> list[_Link]:
    """One leaf stands for the group only if the others say the same. Else no leaf does."""
    leaves = _leaves(group.error, seen) if nesting < _MAX_NESTING else []
    chains = [chain for leaf in leaves if (chain := _chain(leaf, seen, nesting + 1))]
    _keep_longest_wait(group, [link for chain in chains for link in chain])
    different = list({_gist(chain): chain for chain in chains}.values())
    if len(different) == 1:
        return chains[0]
    group.members["maybe_applied"] = True
    if chains and all(len(each) == 1 and _is_unreachable(each[0]) for each in chains):
        return chains[0]
    group.members["retryable"] = False
    if nesting == 0:
        group.members["errors"] = [_summary(chain) for chain in different[:_MAX_LISTED]]
    return []


def _is_unreachable(link: _Link) -> bool:
    return isinstance(link.error, OSError) and link.members.get("code") in _UNREACHABLE


def _gist(chain: list[_Link]) -> tuple[object, ...]:
    """Equal for failures that the router would judge alike, whatever address each was calling."""
    return tuple(
        (
            *map(link.members.get, ("type", "code", "status", "retryable", "maybe_applied")),
            "" if _is_unreachable(link) else _URL.sub("", link.members.get("message", "")),
        )
        for link in chain
    )


def _summary(chain: list[_Link]) -> dict[str, Any]:
    return chain[0].members | ({"cause": chain[-1].members} if len(chain) > 1 else {})


def _shortened(links: list[_Link]) -> list[_Link]:
    """Both ends stay: the outermost says what the step was doing, and the root why it failed."""
    half = _MAX_LINKS // 2
    kept, dropped = links[:half] + links[-half:], links[half:-half]
    last = kept[half - 1]
    last.members["causes_left_out"] = len(dropped)
    _keep_longest_wait(last, dropped)
    if {_gist([link]) for link in dropped} - {_gist([link]) for link in kept}:
        last.members["maybe_applied"] = True
    if any(link.members.get("retryable") is False for link in dropped):
        last.members["retryable"] = False
    return kept


def _keep_longest_wait(link: _Link, others: list[_Link]) -> None:
    if longest := max(each.members.get("retry_after", 0) for each in (link, *others)):
        link.members["retry_after"] = longest
