"""The policy file. Unknown keys are errors; a setting left out is inherited."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from schemas import topics
from schemas.durations import Duration
from schemas.limits import MAX_ATTEMPT, MAX_LABEL, MAX_TEXT
from schemas.vocabulary import Class, Format, Route, Severity

Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_LABEL, pattern=r"^[^\x00]*$")]
Topic = Annotated[str, StringConstraints(pattern=topics.NAME_PATTERN)]


FORMAT_ALIASES = {
    "airflow": Format.OPENLINEAGE,
    "connect": Format.KAFKA_CONNECT,
    "lambda": Format.LAMBDA_DESTINATION,
    "streams": Format.KAFKA_STREAMS,
}
_Format = Annotated[
    Format,
    BeforeValidator(
        lambda name: FORMAT_ALIASES.get(name, name) if isinstance(name, str) else name,
        json_schema_input_type=Format | Literal[tuple(FORMAT_ALIASES)],
    ),
]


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
    max_attempts: int | None = Field(
        default=None, ge=1, lt=MAX_ATTEMPT, description="Counts the first run."
    )
    initial_delay: Duration | None = None
    multiplier: float | None = Field(default=None, ge=1)
    max_delay: Duration | None = None
    max_age: Duration | None = Field(default=None, description="From the first failure.")
    jitter: float | None = Field(
        default=None, ge=0, le=1, description="The random share of a delay."
    )
    topic: Topic | None = None
    send: Literal["packet", "original"] | None = None
    all_consumers_idempotent: bool | None = None


class Outcomes(_Section):
    expected: bool | None = None
    within: Duration | None = Field(default=None, gt=0)


class Step(_Section):
    idempotent: bool | None = Field(default=None, description="Whether it is safe to repeat.")
    all_consumers_idempotent: bool | None = Field(default=None, description="As under `retry`.")
    dependency: Name | None = None
    retry: Retry = Retry()
    outcomes: Outcomes = Outcomes()


class Workflow(Step):
    steps: dict[Name, Step] = {}


class Source(_Section):
    topic: Topic
    format: _Format = Format.AUTO
    workflow: Name | None = None
    class_: Class | None = Field(default=None, alias="class")
    start: Literal["earliest", "latest"] = "earliest"

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.class_ is Class.UNREADABLE:
            raise ValueError("class unreadable is only for records that are not events")
        if self.class_ and not self.format.is_dead_letters:
            raise ValueError("`class` is for dead letters with no error; add `format: plain`")
        return self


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
    when: dict[str, Any] = Field(
        description="Fields, each with a value or operators; and any, all, not."
    )
    then: Then


class PolicyFile(_Section):
    defaults: Step = Step()
    sources: list[Source] = Field(default=[Source(topic=topics.FAILURES)], min_length=1)
    workflows: dict[Name, Workflow] = {}
    rules: list[Rule] = []

    def retry_sections(self) -> Iterator[tuple[tuple[str | int, ...], Retry]]:
        """Each `retry`, with the keys that lead to it."""
        yield ("defaults", "retry"), self.defaults.retry
        for name, workflow in self.workflows.items():
            yield ("workflows", name, "retry"), workflow.retry
            for step, settings in workflow.steps.items():
                yield ("workflows", name, "steps", step, "retry"), settings.retry
        for index, rule in enumerate(self.rules):
            yield ("rules", index, "then", "retry"), rule.then.retry


class Example(_Section):
    name: Name
    topic: Topic | None = None
    event: Any = None
    key: Any = None
    headers: Any = None
    now: Any = None
    expect: dict[str, Any] = Field(min_length=1)


class ExamplesFile(_Section):
    """The file of examples that is kept beside a policy."""

    examples: list[Example] = Field(min_length=1)
