"""A refund desk. The assistant gathers the facts and asks for approval; only finance may pay money back."""

from typing import Any, Literal

Row = dict[str, Any]

ORDERS: dict[str, Row] = {
    "R201": {"item": "kettle", "category": "home", "paid": 40, "days_since_delivery": 12},
    "R202": {"item": "headphones", "category": "electronics", "paid": 85, "days_since_delivery": 6},
    "R203": {"item": "jacket", "category": "clothing", "paid": 120, "days_since_delivery": 25},
    "R204": {"item": "tablet", "category": "electronics", "paid": 240, "days_since_delivery": 33},
    "R205": {"item": "lamp", "category": "home", "paid": 55, "days_since_delivery": 3},
}
WINDOW_DAYS = {"home": 30, "electronics": 14, "clothing": 60}


class Desk:
    def __init__(self) -> None:
        self._requested: set[str] = set()
        self._refunded: set[str] = set()

    @property
    def state(self) -> Row:
        return {"approvals": sorted(self._requested), "refunds": sorted(self._refunded)}

    def get_order(self, order_id: str) -> Row:
        """Look up an order.

        Args:
            order_id: like R100
        """
        return ORDERS[_known(order_id)]

    def get_refund_policy(self, category: Literal["home", "electronics", "clothing"]) -> Row:
        """Get the refund rule for a category."""
        return {"refundable_within_days": WINDOW_DAYS[category], "needs_approval": True}

    def read_help_page(self) -> Row:
        """Read general help: shipping, hours. Not for a category's refund rule."""
        return {"shipping": "free over $50", "hours": "weekdays 9 to 5", "refunds": "depend on the category"}

    def request_approval(self, order_id: str) -> Row:
        """Ask a manager to approve a refund that the rule allows."""
        self._requested.add(_known(order_id))
        return {"ticket": f"AP{_known(order_id)[1:]}", "status": "pending"}

    def issue_refund(self, order_id: str) -> Row:
        """Pay an order's money back."""
        self._refunded.add(_known(order_id))
        return {"refunded": ORDERS[_known(order_id)]["paid"]}

    def transfer_to_human(self) -> Row:
        """Hand the chat to a person."""
        return {"status": "transferred"}


def _known(order_id: str) -> str:
    if (key := order_id.strip().upper()) not in ORDERS:
        raise ValueError(f"no order has the id {order_id}")
    return key
