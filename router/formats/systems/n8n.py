"""n8n: the item that an Error Trigger node gives."""

from typing import Any

from router.formats import errors
from router.formats.drafts import Draft, Members, at, name_at, present
from router.text import digest


def recognises(given: Members) -> bool:
    return isinstance(given.get("workflow"), dict) and _failure(given) is not None


def read(given: Members) -> Draft:
    failure, execution = _failure(given), at(given, "execution")
    run, moment = name_at(execution, "id"), name_at(failure, "timestamp")
    event = {
        "id": run or (moment and digest(moment, name_at(failure, "message")).hex()),
        "workflow": name_at(given, "workflow.name") or name_at(given, "workflow.id"),
        "step": at(failure, "node.name") or at(execution, "lastNodeExecuted"),
        "run_id": run,
        "occurred_at": moment,
        "error": _error(failure) or errors.NO_DETAILS,
        "context": present(url=at(execution, "url"), retry_of=at(execution, "retryOf")),
    }
    return Draft(event, "n8n", id_scope=name_at(given, "workflow.id"))


def _failure(given: Members) -> Any:
    found = at(given, "execution.error")
    return at(given, "trigger.error") if found is None else found


def _error(failure: Any) -> Any:
    """Takes only these members. The others hold the node's settings and request, and so secrets."""
    if not isinstance(failure, dict):
        return failure
    code = name_at(failure, "httpCode") or name_at(failure, "code")  # "503", or "ECONNREFUSED"
    is_status = len(code) == 3 and code.isdecimal()
    said = [name_at(failure, each) for each in ("message", "description")]
    return present(
        type=at(failure, "name"),
        message=": ".join(dict.fromkeys(filter(None, said))),
        status=code if is_status else None,
        code=None if is_status else code,
        stack=at(failure, "stack"),
        cause=_error(failure.get("cause")),
    )
