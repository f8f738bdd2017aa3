"""The policy as decisions consult it: rules compiled, and settings inherited down to each step."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from router.policy import templates
from router.policy.conditions import Condition, MistakeError, compile_condition
from schemas import policy as file
from schemas import topics
from schemas.durations import HOUR, MINUTE, SECOND
from schemas.vocabulary import Class, Route


@dataclass(frozen=True, slots=True)
class Budget:
    max_attempts: int = 5
    initial_delay: int = 5 * SECOND
    multiplier: float = 3
    max_delay: int = 10 * MINUTE
    max_age: int = 24 * HOUR
    jitter: float = 0.5
    topic: str = Route.RETRY.value

    def overridden_by(self, retry: file.Retry) -> "Budget":
        return replace(self, **retry.model_dump(exclude_none=True))


@dataclass(frozen=True, slots=True)
class StepSettings:
    budget: Budget = Budget()
    idempotent: bool = False
    vetoed: bool = False  # the workflow or the step says `idempotent: false`
    dependency: str | None = None
    outcomes_expected: bool = False
    outcome_within: int = HOUR

    def safe_to_repeat(self, claim: bool | None) -> bool:
        """`claim` is the event's own word on whether the step is idempotent."""
        return not self.vetoed and (self.idempotent if claim is None else claim)

    def overridden_by(self, step: file.Step, *, may_veto: bool = True) -> "StepSettings":
        expected = step.outcomes.expected
        return StepSettings(
            budget=self.budget.overridden_by(step.retry),
            idempotent=self.idempotent if step.idempotent is None else step.idempotent,
            vetoed=self.vetoed or (may_veto and step.idempotent is False),
            dependency=step.dependency or self.dependency,
            outcomes_expected=self.outcomes_expected if expected is None else expected,
            outcome_within=step.outcomes.within or self.outcome_within,
        )


@dataclass(frozen=True, slots=True)
class Rule:
    name: str
    matches: Condition
    then: file.Then


class Policy:
    def __init__(self, written: file.PolicyFile | None = None, version: str = "built-in") -> None:
        """Raises MistakeError for what the file's schema cannot catch."""
        written = written or file.PolicyFile()
        self.version = version
        self.sources = written.sources
        self._defaults = StepSettings().overridden_by(written.defaults, may_veto=False)
        self._steps: dict[tuple[str, str | None], StepSettings] = {}
        for name, workflow in written.workflows.items():
            inherited = self._steps[name, None] = self._defaults.overridden_by(workflow)
            for step, settings in workflow.steps.items():
                self._steps[name, step] = inherited.overridden_by(settings)

        self._rules: dict[str, Rule] = {}
        for index, rule in enumerate(written.rules):
            if rule.name in self._rules:
                raise MistakeError(("rules", index, "name"), f"two rules are named `{rule.name}`")
            for key in ("reason", "recommendation"):
                templates.check(getattr(rule.then, key) or "", ("rules", index, "then", key))
            matches = compile_condition(rule.when, ("rules", index, "when"))
            self._rules[rule.name] = Rule(rule.name, matches, rule.then)

    def step(self, workflow: str, step: str | None) -> StepSettings:
        steps = self._steps
        return steps.get((workflow, step)) or steps.get((workflow, None)) or self._defaults

    def budget(self, settings: StepSettings, rule: str) -> Budget:
        found = self._rules.get(rule)
        if found and found.then.retry.model_fields_set:
            return settings.budget.overridden_by(found.then.retry)
        return settings.budget

    def first_match(self, members: Mapping[str, Any], class_: Class, attempt: int) -> Rule | None:
        """Rules see the class that the failure would have without them, and the attempt counted."""
        if not self._rules:
            return None
        seen = {**members, "class": class_, "attempt": attempt}
        return next((rule for rule in self._rules.values() if rule.matches(seen)), None)

    def output_topics(self) -> set[str]:
        """Every topic that records may be sent to, before the prefix is applied."""
        of_steps = {each.budget.topic for each in (self._defaults, *self._steps.values())}
        of_rules = {topic for rule in self._rules.values() if (topic := rule.then.retry.topic)}
        return {*topics.OUTPUTS, *of_steps, *of_rules}
