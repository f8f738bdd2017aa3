"""The packet: what the router publishes, the same on every topic."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from schemas.event import Facts
from schemas.vocabulary import Action, Class, Route, Severity


class Source(BaseModel):
    topic: str
    partition: int
    offset: int


class Packet(Facts):
    version: Literal[1]
    message_id: str
    case_id: str
    previous_case_id: str | None = None
    route: Route
    class_: Class = Field(alias="class")
    category: str
    severity: Severity
    rule: str = Field(description="A policy rule's name, or builtin: or event: and a cause.")
    policy_version: str
    reason: str = Field(min_length=1)
    recommendation: str = Field(min_length=1)
    actions: list[Action]
    owner: str
    due_at: AwareDatetime = Field(description="The owner's deadline, or when a retry fell due.")
    fingerprint: str = Field(description="Shared by failures with one cause.")
    maybe_applied: bool
    held: bool = Field(description="Not to be repeated until someone confirms what happened.")
    attempt: int = Field(description="The first run is attempt 1.")
    max_attempts: int
    first_failed_at: AwareDatetime
    source: Source
    event_id: str | None = None
