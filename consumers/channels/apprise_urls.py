"""Chat, mail and paging services, through Apprise."""

import logging
import re
import smtplib
import sys

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.common import OverflowMode

from consumers.channels import wording
from consumers.channels.failures import DeliveryError, answered, network_fault
from schemas.notification import Notification
from schemas.vocabulary import Severity

# None is SUCCESS, which paging services may take to close an incident.
_TYPES = {
    Severity.LOW: NotifyType.INFO,
    Severity.MEDIUM: NotifyType.WARNING,
    Severity.HIGH: NotifyType.FAILURE,
    Severity.CRITICAL: NotifyType.FAILURE,
}
_SECOND_URL = re.compile(r"[\s,]\w+://")
_LOGGED_STATUS = re.compile(r"\berror=([3-5]\d\d)\b")
_TITLE_MARGIN = 8  # for what Apprise puts around a title that it moves into the body


class AppriseService:
    """Good for one attempt."""

    def __init__(self, url: str) -> None:
        if _SECOND_URL.search(url):
            raise DeliveryError(
                "`apprise` holds several URLs; give each a channel of its own", permanent=True
            )
        # Without the masks, messages would have their readers fetch Apprise's icons from the web.
        asset = AppriseAsset(
            app_id="exception-router",
            app_desc="exception-router",
            image_url_mask="",
            image_url_logo="",
        )
        service = Apprise.instantiate(url, asset=asset)
        if service is None:
            raise DeliveryError(
                "`apprise` is not a URL that Apprise can use; check its scheme and its parts "
                "against Apprise's page for the service",
                permanent=True,
            )
        self._service = service

    def send(self, notification: Notification, time_limit: float) -> None:
        service, witness = self._service, _Witness(time_limit)
        service.logger = witness
        service.redirects = False
        service.socket_connect_timeout = service.socket_read_timeout = time_limit
        if service.overflow_mode is OverflowMode.UPSTREAM:
            service.overflow_mode = OverflowMode.TRUNCATE

        # Apprise turns text into Markdown by escaping it, which breaks the link.
        markdown = service.resolve_format(NotifyFormat.TEXT) is NotifyFormat.MARKDOWN
        title = wording.title(notification)
        room = service.body_maxlen - len(title) - _TITLE_MARGIN
        # Called directly, a service ignores a URL's `retry` and `optional`, which hide a failure.
        if not service.notify(
            title=title,
            body=wording.body(notification, markdown=markdown, room=room),
            body_format=NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT,
            notify_type=_TYPES[wording.severity(notification)],
        ):
            raise witness.failure


class _Witness(logging.Logger):
    """Stands in for a service's log, the only place where Apprise says why it failed.

    It takes a status or an error's type from there, and drops the lines, which quote tokens.
    """

    def __init__(self, time_limit: float) -> None:
        super().__init__("apprise")
        self._time_limit = time_limit
        self.failure = DeliveryError("the service did not take the message")

    def isEnabledFor(self, level: int) -> bool:  # noqa: N802
        return level >= logging.WARNING  # even though the router disables libraries' logs

    def handle(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if isinstance(error, smtplib.SMTPResponseException):
            code = error.smtp_code
            self.failure = DeliveryError(f"the mail server answered {code}", permanent=code >= 500)
        elif isinstance(error, OSError):
            self.failure = network_fault(error, self._time_limit)
        elif found := _LOGGED_STATUS.search(record.getMessage()):
            self.failure = answered(int(found[1]))
