"""AWS Lambda: the record of an asynchronous invocation, as sent to a destination."""

from typing import Any

from router.formats import drafts, errors
from router.formats.drafts import Draft, Members, at, name_at, present, word_at


def recognises(given: Members) -> bool:
    return all(name_at(given, f"requestContext.{each}") for each in ("functionArn", "condition"))


def read(given: Members) -> Draft:
    request, step_input = at(given, "requestContext"), at(given, "requestPayload")
    # arn:aws:lambda:REGION:ACCOUNT:function:NAME:VERSION
    arn = name_at(request, "functionArn").split(":")
    event = drafts.echo_in(step_input) | {
        "id": at(request, "requestId"),
        "workflow": arn[6] if len(arn) > 6 else arn[-1],
        "run_id": at(request, "requestId"),
        "occurred_at": at(given, "timestamp"),
    }
    if word_at(request, "condition") == "success":
        return Draft(event | {"outcome": "succeeded"}, "lambda")

    condition = name_at(request, "condition")
    if (response := at(given, "responsePayload")) is not None:
        error = lambda_error(response) or {"type": condition}
    elif name_at(request, "approximateInvokeCount") == "0":
        error = {"type": condition, "message": "the function never ran", "maybe_applied": False}
    else:
        # It ran, or may have, and how that went is not said.
        error = {"type": condition, "maybe_applied": True}
    event |= {"error": error, "payload": step_input, "context": {"condition": condition}}
    return Draft(event, "lambda", tries=drafts.count(at(request, "approximateInvokeCount")))


def lambda_error(response: Any) -> Members:
    """What a function's runtime says of an exception. Its `statusCode` is never the error's."""
    if not isinstance(response, dict):
        return errors.assemble(message=response)
    stack = at(response, "stackTrace") or at(response, "trace") or at(response, "stack")
    error = errors.assemble(name_at(response, "errorType"), at(response, "errorMessage"), stack)
    return error | present(code=at(response, "code"), cause=at(response, "cause"))
