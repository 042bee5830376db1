"""The shop behind support_desk: invented orders, and a ledger of all that is done to them."""

import json
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

PRICES = {
    "kettle": Decimal(40),
    "teapot": Decimal(40),
    "toaster": Decimal(55),
    "mixer": Decimal(240),
}


class Order(BaseModel):
    number: str
    email: str
    item: str
    status: Literal["open", "shipped", "cancelled"]
    refunded: Decimal = Decimal(0)

    @property
    def refundable(self) -> Decimal:
        return PRICES[self.item] - self.refunded


ORDERS = [
    Order(number="A-1", email="ada@example.com", item="kettle", status="open"),
    Order(number="A-2", email="ada@example.com", item="mixer", status="shipped"),
    Order(number="B-1", email="ben@example.com", item="mixer", status="open"),
    Order(number="B-2", email="ben@example.com", item="kettle", status="shipped"),
]


@dataclass
class Shop:
    ledger: Path | None = None  # JSON lines. With none, entries last as long as this object.
    entries: list[dict[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.ledger and self.ledger.exists():
            self.entries = [json.loads(line) for line in self.ledger.read_text().splitlines()]

    def order(self, number: str) -> Order | None:
        """The order as the ledger leaves it."""
        order = next((order.model_copy() for order in ORDERS if order.number == number), None)
        for entry in self.entries:
            if order and entry["order"] == number:
                order.item = entry.get("item", order.item)
                order.refunded += Decimal(entry.get("refund", 0))
                order.status = "cancelled" if entry["action"] == "cancel" else order.status
        return order

    def record(self, key: str, action: str, order: str, **details: object) -> None:
        """Do something, unless it has been done under this key."""
        if any(entry["key"] == key for entry in self.entries):
            return
        entry = {"key": key, "action": action, "order": order}
        entry |= {name: str(value) for name, value in details.items()}
        if self.ledger:
            with self.ledger.open("a") as file:
                print(json.dumps(entry), file=file)
        self.entries.append(entry)
