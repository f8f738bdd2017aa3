"""The workflow's steps, and the actions that undo them. None of them knows of Kafka."""

import re
import urllib.request
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from exception_router_client import StepError, encode

Invoice = dict[str, Any]


class Order(NamedTuple):
    total: Decimal
    goods: Sequence[str] = ()  # none, for a service
    settled_by: str | None = None  # the invoice that has been paid for it


PURCHASE_ORDERS = {
    "PO-1": Order(Decimal("120.00")),
    "PO-2": Order(Decimal("4000.00")),
    "PO-3": Order(Decimal("640.00"), ["desk", "chair", "lamp"]),
    "PO-4": Order(Decimal("720.00"), ["cabinet"]),
    "PO-5": Order(Decimal("86.40"), settled_by="INV-0988"),
}
_MISREAD_DIGITS = str.maketrans("lOS", "105")
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def scanned(
    number: str, total: str = "120.00", order: str = "PO-1", company: str = "uk"
) -> Invoice:
    return {"number": number, "company": company, "scan": f"Total {total}", "purchase_order": order}


@dataclass
class ErpClient:
    url: str
    keys: dict[str, str]  # one for each of our companies
    timeout: float = 1.5

    def call(self, method: str, invoice: Invoice, path: str = "") -> str:
        """Returns the reference of the invoice's posting, or "" if it has none."""
        request = urllib.request.Request(
            f"{self.url}/invoices/{invoice['number']}{path}",
            encode(invoice) if method == "POST" else None,
            {"Authorization": f"Bearer {self.keys[invoice['company']]}"},
            method=method,
        )
        with _NO_PROXY.open(request, timeout=self.timeout) as reply:
            return str(reply.read().decode())


def extract(invoice: Invoice, _erp: ErpClient) -> None:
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


def match_purchase_order(invoice: Invoice, _erp: ErpClient) -> None:
    order, billed = invoice["purchase_order"], invoice["total"]
    ordered, _, settled_by = PURCHASE_ORDERS[order]
    if settled_by:
        raise StepError(
            f"This looks like a duplicate: {order} was already paid, on {settled_by}.",
            category="duplicate",
            recommendation="Reject it, unless the supplier shows that it is for other goods.",
            evidence=[
                {
                    "label": f"Invoice for {order}",
                    "expected": settled_by,
                    "actual": invoice["number"],
                }
            ],
        )
    if billed != ordered:
        raise StepError(
            f"The invoice is for {billed:.2f}, but {order} is for {ordered:.2f}.",
            recommendation="Ask the supplier for a corrected invoice, or raise the order.",
            evidence=[{"label": "Total", "expected": ordered, "actual": billed}],
        )


def post_to_erp(invoice: Invoice, erp: ErpClient) -> str:
    return erp.call("POST", invoice)


def receive_order(invoice: Invoice, erp: ErpClient) -> None:
    """Books the goods into stock one by one, so it can fail half-way."""
    order = invoice["purchase_order"]
    goods = PURCHASE_ORDERS[order].goods
    for done, article in enumerate(goods):
        try:
            erp.call("PUT", invoice, f"/goods/{article}")
        except OSError as error:
            raise StepError(
                f"The {article} of {order} was not booked in, after {done} of its articles were.",
                side_effects=goods[:done],
            ) from error


def find_posting(invoice: Invoice, erp: ErpClient) -> str | None:
    return erp.call("GET", invoice) or None


def reverse_posting(invoice: Invoice, erp: ErpClient, _effects: Sequence[str]) -> None:
    if find_posting(invoice, erp):
        erp.call("DELETE", invoice)


def return_goods(invoice: Invoice, erp: ErpClient, articles: Sequence[str]) -> None:
    for article in articles:
        erp.call("DELETE", invoice, f"/goods/{article}")


STEPS: dict[str, Callable[[Invoice, ErpClient], str | None]] = {
    "extract": extract,
    "match-po": match_purchase_order,
    "post-to-erp": post_to_erp,
    "receive-order": receive_order,
}
# By the names that the policy gives as `compensate`.
UNDO: dict[str, Callable[[Invoice, ErpClient, Sequence[str]], None]] = {
    "reverse-posting": reverse_posting,
    "return-goods": return_goods,
}
