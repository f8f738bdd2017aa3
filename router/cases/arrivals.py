"""From decoded events to inputs, each addressed to its item."""

from collections import Counter
from collections.abc import Iterable, Mapping

from router.cases import identity
from router.cases.identity import CaseName
from router.cases.inputs import Garbled, Input, Reported
from router.formats.decode import Decoded, Report, Unreadable
from schemas.vocabulary import Result

Arrival = Report | Unreadable


def by_event_key(decoded: Iterable[Decoded]) -> tuple[dict[bytes, Arrival], Counter[Result]]:
    """The first arrival under each key, in order, and a count of those left out."""
    arrivals: dict[bytes, Arrival] = {}
    left_out: Counter[Result] = Counter()
    for each in decoded:
        if not isinstance(each, Report | Unreadable):
            left_out[Result.SKIPPED] += 1
        elif arrivals.setdefault(identity.event_key(each), each) is not each:
            # A record's unreadable events share one dead letter, which holds the whole record.
            left_out[Result.DUPLICATE if isinstance(each, Report) else Result.UNREADABLE] += 1
    return arrivals, left_out


def address(
    arrival: Arrival, event_key: bytes, echoed: Mapping[str, CaseName]
) -> tuple[bytes, Input]:
    """The key of the item that this concerns, and the input. `echoed` has the cases that exist."""
    if isinstance(arrival, Unreadable):
        return event_key, Garbled(arrival, event_key)
    for case_id in arrival.case_ids:
        case = echoed.get(case_id)
        if case and identity.agrees(arrival, case):
            return case.item_key, Reported(arrival, event_key, echo=case_id)
    return identity.item_key(arrival), Reported(arrival, event_key)
