"""The tools that every example agent has."""

ORDERS = {"A-1001": "shipped", "A-1002": "packing"}


def order_status(order_id: str) -> dict:
    """Find where an order is."""
    return {"order_id": order_id, "status": ORDERS.get(order_id, "unknown")}


def cancel_order(order_id: str) -> dict:
    """Cancel a purchase."""
    ORDERS[order_id] = "cancelled"
    return {"order_id": order_id, "status": "cancelled"}
