"""The workflow's steps, and the invoices that go through them."""

import re
import urllib.request
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from examples.invoices import erp
from exception_router_client import StepError, encode

Invoice = dict[str, Any]

PURCHASE_ORDERS = {"PO-1": Decimal("120.00"), "PO-2": Decimal("4000.00")}
API_KEYS = {"stale": "last-year's-key"}
_MISREAD_DIGITS = str.maketrans("lOS", "105")
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _invoice(number: str, company: str, scan: str = "Total 120.00", order: str = "PO-1") -> Invoice:
    return {"number": number, "company": company, "scan": scan, "purchase_order": order}


INBOX = [
    _invoice("INV-1001", "busy"),
    _invoice("INV-1002", "down"),
    _invoice("INV-1003", "stale"),
    _invoice("INV-1004", "usual", scan="Total 4350.00", order="PO-2"),
    _invoice("INV-1005", "usual", scan="Total l2O.00"),
    _invoice("INV-1006", "slow"),
]


def extract(invoice: Invoice, _erp_url: str) -> None:
    """Stands in for a model: the more characters it has to guess, the less sure it is."""
    printed = invoice["scan"].split()[-1]
    total = Decimal(printed.translate(_MISREAD_DIGITS))
    confidence = round(len(re.findall(r"[\d.]", printed)) / len(printed), 2)
    if confidence < 0.9:
        raise StepError(
            f"The total was read as {total:.2f}, with only {confidence:.0%} confidence.",
            ai={
                "confidence": confidence,
                "best_guess": {"total": total},
                "source": invoice["scan"],
            },
        )
    invoice["total"] = total


def match_purchase_order(invoice: Invoice, _erp_url: str) -> None:
    order, billed = invoice["purchase_order"], invoice["total"]
    ordered = PURCHASE_ORDERS[order]
    if billed != ordered:
        raise StepError(
            f"The invoice is for {billed:.2f}, but {order} is for {ordered:.2f}.",
            recommendation="Ask the supplier for a corrected invoice, or raise the order.",
            evidence=[{"label": "Total", "expected": ordered, "actual": billed}],
        )


def post_to_erp(invoice: Invoice, erp_url: str) -> str:
    key = API_KEYS.get(invoice["company"], erp.VALID_KEY)
    request = urllib.request.Request(
        f"{erp_url}/invoices", encode(invoice), {"Authorization": f"Bearer {key}"}
    )
    with _NO_PROXY.open(request, timeout=erp.SLOW_REPLY_SECONDS / 2) as reply:
        return str(reply.read().decode())


STEPS: dict[str, Callable[[Invoice, str], str | None]] = {
    "extract": extract,
    "match-po": match_purchase_order,
    "post-to-erp": post_to_erp,
}
