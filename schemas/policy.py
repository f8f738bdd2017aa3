"""The policy file. Unknown keys are errors; a setting left out is inherited."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from schemas import topics
from schemas.durations import Duration
from schemas.limits import MAX_ATTEMPT, MAX_LABEL, MAX_TEXT
from schemas.vocabulary import Class, Route, Severity

Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL, pattern=r"^[^\x00]*$")]
Topic = Annotated[str, StringConstraints(pattern=topics.NAME_PATTERN)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, str_max_length=MAX_TEXT
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: Any) -> Any:
        """In YAML, a key with nothing after it is null."""
        if isinstance(given, dict):
            known = cls.keys()
            return {k: v for k, v in given.items() if v is not None or k not in known}
        return {} if given is None else given

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class Retry(_Section):
    max_attempts: int | None = Field(default=None, ge=1, lt=MAX_ATTEMPT)
    initial_delay: Duration | None = None
    multiplier: float | None = Field(default=None, ge=1)
    max_delay: Duration | None = None
    max_age: Duration | None = None
    jitter: float | None = Field(default=None, ge=0, le=1)
    topic: Topic | None = None


class Outcomes(_Section):
    expected: bool | None = None
    within: Duration | None = Field(default=None, gt=0)


class Step(_Section):
    idempotent: bool | None = None
    dependency: Name | None = None
    retry: Retry = Retry()
    outcomes: Outcomes = Outcomes()


class Workflow(Step):
    steps: dict[Name, Step] = {}


class Source(_Section):
    topic: Topic
    workflow: Name | None = None
    start: Literal["earliest", "latest"] = "earliest"


class Then(_Section):
    class_: Class | None = Field(default=None, alias="class")
    route: Route | None = None
    category: Name | None = None
    severity: Severity | None = None
    owner: Name | None = None
    maybe_applied: bool | None = None
    reason: str | None = None
    recommendation: str | None = None
    retry: Retry = Retry()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.class_ is Class.UNREADABLE:
            raise ValueError("class unreadable is only for records that are not events")
        if self.class_ is Class.UNKNOWN and self.route is Route.RETRY:
            raise ValueError("an unknown error is never retried; use class transient")
        return self


class Rule(_Section):
    name: Name
    when: dict[str, Any]
    then: Then


class PolicyFile(_Section):
    defaults: Step = Step()
    sources: list[Source] = Field(default=[Source(topic=topics.FAILURES)], min_length=1)
    workflows: dict[Name, Workflow] = {}
    rules: list[Rule] = []
