"""The event: a workflow's report of a failure or an outcome, in its clean form.

`router.formats.native` turns the many ways of writing an event into this one.
"""

from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from schemas.limits import MAX_ATTEMPT
from schemas.vocabulary import Class, Outcome, Severity


class Error(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str | None = None
    message: str | None = None
    code: str | None = None
    status: int | None = None
    stack: str | None = None
    retryable: bool | None = None
    retry_after: float | None = Field(default=None, ge=0, description="Seconds")
    maybe_applied: bool | None = None
    cause: "Error | None" = None

    def chain(self) -> list["Error"]:
        """This error and its causes, the root cause last."""
        return [self, *self.cause.chain()] if self.cause else [self]


class Evidence(BaseModel):
    model_config = ConfigDict(extra="allow")

    label: str | None = None
    expected: Any = None
    actual: Any = None
    url: str | None = None


class Ai(BaseModel):
    model_config = ConfigDict(extra="allow")

    confidence: float | None = Field(default=None, ge=0, le=1)
    best_guess: Any = None
    alternatives: list[Any] | None = None
    source: Any = None
    model: str | None = None


class Facts(BaseModel):
    """The members that a packet repeats from its event."""

    model_config = ConfigDict(extra="forbid")

    workflow: str
    step: str | None = None
    item_id: str | None = None
    run_id: str | None = None
    occurred_at: AwareDatetime | None = None
    dependency: str | None = None
    idempotency_key: str | None = None
    error: Error | None = None
    evidence: list[Evidence] | None = None
    ai: Ai | None = None
    completed_steps: list[Any] | None = None
    side_effects: list[Any] | None = None
    context: dict[str, Any] | None = None
    payload: Any = None
    payload_encoding: Literal["base64"] | None = None


class Event(Facts):
    id: str | None = None
    class_: Class | None = Field(default=None, alias="class")
    category: str | None = None
    severity: Severity | None = None
    reason: str | None = None
    recommendation: str | None = None
    idempotent: bool | None = None
    attempt: int | None = Field(default=None, ge=1, le=MAX_ATTEMPT)
    case_id: str | None = None
    outcome: Outcome = Outcome.FAILED
    reference: str | None = None
