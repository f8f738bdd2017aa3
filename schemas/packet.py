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
    rule: str
    policy_version: str
    reason: str = Field(min_length=1)
    recommendation: str = Field(min_length=1)
    actions: list[Action]
    owner: str
    due_at: AwareDatetime
    fingerprint: str
    maybe_applied: bool
    held: bool
    attempt: int
    max_attempts: int
    first_failed_at: AwareDatetime
    source: Source
    event_id: str | None = None
