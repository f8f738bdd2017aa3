"""Prometheus's Alertmanager: one alert for each cause."""

from datetime import UTC, datetime, timedelta

import orjson

from consumers.channels import wording
from consumers.channels.posting import http_url, post
from schemas.notification import Cause, Notification
from schemas.vocabulary import NoticeKind

_PATH = "/api/v2/alerts"
# Alertmanager calls an alert resolved five minutes after it last heard of it, unless told its end.
# This outlasts a daily reminder, and still lets the alert for closed cases go away.
_LIFETIME = timedelta(hours=25)


class Alertmanager:
    def __init__(self, base_url: str) -> None:
        base = http_url(base_url, key="alertmanager")
        self._url = base.copy_with(path=base.path.rstrip("/").removesuffix(_PATH) + _PATH)

    def send(self, notification: Notification, time_limit: float) -> None:
        now = datetime.now(UTC)
        alerts = [_alert(notification, cause, now) for cause in notification.causes]
        post(self._url, orjson.dumps(alerts), {}, time_limit)


def _alert(notification: Notification, cause: Cause, now: datetime) -> dict[str, object]:
    # Labels are an alert's identity. A reminder takes the first message's, and so renews its alert.
    kind = NoticeKind.ASSIGNED if notification.kind is NoticeKind.REMINDER else notification.kind
    labels = {
        "alertname": "WorkflowCases" + kind.title().replace("_", ""),
        "kind": kind,
        "owner": notification.owner,
        "fingerprint": cause.fingerprint,
        "severity": cause.severity,
        "class": cause.class_,
        # Alertmanager's templates put labels into chat messages as they are.
        "workflow": wording.inert(cause.workflow),
        "step": wording.inert(cause.step or ""),
        "category": wording.inert(cause.category),
    }
    alone = notification.model_copy(update={"causes": [cause], "more_causes": 0})
    annotations = {
        "summary": wording.title(alone),
        "description": wording.body(alone),
        "count": str(cause.count),
        "rule": cause.rule,
        "case_id": cause.case_id,
        "due_at": cause.due_at and cause.due_at.astimezone(UTC).isoformat(timespec="seconds"),
        "more_causes": str(notification.more_causes or ""),
    }
    return {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {name: value for name, value in annotations.items() if value},
        # Left out, the start would be taken to be the end.
        "startsAt": min(notification.at, now).astimezone(UTC),
        "endsAt": now + _LIFETIME,
        "generatorURL": cause.url,
    }
