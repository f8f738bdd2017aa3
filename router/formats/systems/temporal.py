"""Temporal: one event of a workflow's history, in proto-JSON."""

from typing import Any

from router.formats import drafts, errors, traces, values
from router.formats.drafts import Draft, Members, Skipped, at, name_at, present, word_at
from router.text import brief

_SUFFIX = "eventattributes"
_FAILED = ("workflowexecutionfailed", "activitytaskfailed")
_TIMED_OUT = ("workflowexecutiontimedout", "activitytasktimedout")
_SUCCEEDED = ("workflowexecutioncompleted", "activitytaskcompleted")


def recognises(given: Members) -> bool:
    # Not by `eventType`, which older histories spell another way.
    return _attributes_key(given) is not None


def read(given: Members) -> Draft | Skipped:
    key = _attributes_key(given) or ""
    kind, attributes = values.fold(key).removesuffix(_SUFFIX), given[key]
    # An event's number is unique only within its run, which it does not name.
    marks = [name_at(given, each) for each in ("eventId", "taskId", "eventTime")]
    run = name_at(given, "runId")
    event: Members = {
        "id": "/".join(filter(None, [run, *marks])) if run or marks[-1] else None,
        "workflow": _name(at(given, "workflowType")),
        "step": _name(at(given, "activityType")),
        "item_id": at(given, "workflowId"),
        "run_id": run,
        "occurred_at": at(given, "eventTime"),
    }
    if kind in _SUCCEEDED:
        if kind.startswith("activity") and not (event["step"] or given.get("step")):
            return Skipped("an activity completed, and the event does not say which")
        return Draft(event | {"outcome": "succeeded"}, "temporal")
    if kind not in _FAILED + _TIMED_OUT:
        return Skipped(f"it is a Temporal event that ends nothing in failure ({brief(key, 80)})")
    if word_at(attributes, "retryState").endswith("inprogress"):
        return Skipped("Temporal is still retrying it")

    chain = _chain(at(attributes, "failure"))
    activities = [_name(at(each, "activityFailureInfo.activityType")) for each in chain]
    event["step"] = event["step"] or next(filter(None, activities), None)
    error: Members = {}
    for failure in reversed(chain):
        error = _error(failure) | present(cause=error or None)
    if not error:
        error = {"message": "it timed out" if kind in _TIMED_OUT else errors.NO_DETAILS}
    if word_at(attributes, "retryState").endswith("nonretryablefailure"):
        error["retryable"] = False
    return Draft(event | {"error": error}, "temporal")


def _attributes_key(given: Members) -> str | None:
    keys = (key for key, value in given.items() if isinstance(value, dict))
    return next((key for key in keys if values.fold(key).endswith(_SUFFIX)), None)


def _name(named: Any) -> Any:
    return at(named, "name") if isinstance(named, dict) else named


def _chain(failure: Any) -> list[Members]:
    chain = []
    while isinstance(failure, dict):
        chain.append(failure)
        failure = failure.get("cause")
    traces.drop_middle(chain)
    return chain


def _error(failure: Members) -> Members:
    application = at(failure, "applicationFailureInfo")
    # With encoded attributes the text has moved there. It can be read unless it is encrypted.
    encoded = drafts.unbase64(at(failure, "encodedAttributes.data")) or b""
    moved = drafts.json_or_text(encoded.decode("utf-8", "replace"))
    final = (
        at(application, "nonRetryable") is True
        or at(failure, "serverFailureInfo.nonRetryable") is True
        or word_at(failure, "activityFailureInfo.retryState").endswith("nonretryablefailure")
    )
    return present(
        type=at(application, "type") or at(failure, "timeoutFailureInfo.timeoutType"),
        message=at(moved, "message") or at(failure, "message"),
        stack=at(moved, "stackTrace") or at(failure, "stackTrace"),
        retryable=False if final else None,
        retry_after=at(application, "nextRetryDelay"),
    )
