def order_status(order_id: str) -> dict:
    """Find where an order is."""
    return {"order_id": order_id, "status": "shipped"}


def cancel_order(order_id: str) -> dict:
    """Cancel a purchase."""
    return {"order_id": order_id, "status": "cancelled"}
