"""A toy shop. A new Store is made for every turn, so no turn sees what another bought or cancelled."""

import re
from typing import Any, NamedTuple

Row = dict[str, Any]
MAX_ROWS = 3


class Product(NamedTuple):
    name: str
    price: int
    age: int
    stock: int
    note: str
    keywords: str


PRODUCTS = {
    "T11": Product("Wooden Train", 34, 3, 8, "beech wood", "railway locomotive engine"),
    "T12": Product("Teddy Bear", 18, 0, 25, "machine washable", "plush soft stuffed cuddly animal"),
    "T13": Product("Plush Panda", 22, 0, 9, "hand wash", "soft stuffed cuddly animal"),
    "T14": Product("Ocean Puzzle", 12, 5, 14, "100 pieces", "jigsaw sea"),
    "T15": Product("Castle Puzzle", 26, 10, 6, "500 pieces", "jigsaw"),
    "T16": Product("Robot Kit", 59, 8, 4, "needs AA batteries", "coding electronic"),
    "T17": Product("Rainbow Kite", 15, 6, 17, "nylon", "outdoor flying"),
    "T18": Product("Chess Set", 29, 7, 11, "magnetic", "board game"),
    "T19": Product("Race Car", 42, 6, 7, "rechargeable", "remote control rc"),
    "T21": Product("Dinosaur Figures", 16, 3, 19, "rubber", "dino rex"),
    "T22": Product("Doll House", 75, 4, 3, "furniture included", "dollhouse"),
    "T23": Product("Building Blocks", 24, 2, 31, "80 pieces", "brick stacking construction"),
    "T24": Product("Bath Ducks", 7, 0, 40, "rubber", "duckie tub"),
    "T25": Product("Paint Box", 13, 4, 21, "washable paint", "art craft painting"),
    "T26": Product("Xylophone", 19, 2, 12, "maple wood", "music musical instrument"),
    "T27": Product("Telescope", 48, 8, 0, "tripod included", "space star astronomy"),
    "T28": Product("Yo-yo", 5, 6, 50, "aluminium", "yoyo"),
    "T29": Product("Scooter", 64, 5, 5, "folds flat", "outdoor ride"),
}

ORDERS = {  # newest first
    "A107": {"item": "Plush Panda", "status": "processing"},
    "A106": {"item": "Rainbow Kite", "status": "shipped", "arrives": "Friday"},
    "A105": {"item": "Chess Set", "status": "processing"},
    "A104": {"item": "Bath Ducks", "status": "delivered"},
    "A103": {"item": "Doll House", "status": "processing"},
    "A102": {"item": "Yo-yo", "status": "cancelled"},
    "A101": {"item": "Scooter", "status": "shipped", "arrives": "Monday"},
}


class Store:
    def __init__(self) -> None:
        self._orders = {order_id: dict(order) for order_id, order in ORDERS.items()}
        self._bought: dict[str, int] = {}
        self._cancelled: list[str] = []

    @property
    def state(self) -> Row:
        """What this turn changed."""
        return {"bought": self._bought, "cancelled": sorted(self._cancelled)}

    def search_products(self, query: str, max_price: float | None = None) -> list[Row]:
        """Find toys by keyword."""
        wanted = _words(query)
        hits = {
            product_id: len(wanted & _words(f"{product_id} {product.name} {product.keywords}"))
            for product_id, product in PRODUCTS.items()
            if max_price is None or product.price <= max_price
        }
        best = max(hits.values(), default=0)
        found = [product_id for product_id, count in hits.items() if count == best > 0]
        return [{"id": it, "name": PRODUCTS[it].name, "price": PRODUCTS[it].price} for it in found[:MAX_ROWS]]

    def show_product(self, product_id: str) -> Row:
        """Get one toy's price, age, stock and details.

        Args:
            product_id: like T10
        """
        product_id, product = _find(PRODUCTS, product_id, "product")
        return {
            "name": product.name,
            "price": product.price,
            "min_age": product.age,
            "stock": product.stock - self._bought.get(product_id, 0),
            "note": product.note,
        }

    def buy_product(self, product_id: str, quantity: int = 1) -> Row:
        """Order a toy.

        Args:
            product_id: like T10
        """
        product_id, product = _find(PRODUCTS, product_id, "product")
        stock = self.show_product(product_id)["stock"]
        if quantity < 1:
            raise ValueError("quantity must be at least 1")
        if quantity > stock:
            raise ValueError(f"only {stock} in stock" if stock else "out of stock")
        self._bought[product_id] = self._bought.get(product_id, 0) + quantity
        order_id = f"A{101 + len(self._orders)}"
        self._orders = {order_id: {"item": product.name, "status": "processing"}, **self._orders}
        return {"order_id": order_id, "item": product.name, "total": product.price * quantity}

    def order_status(self, order_id: str | None = None) -> Row:
        """Get an order's status. With no id, list recent orders."""
        if order_id:
            return dict(_find(self._orders, order_id, "order")[1])
        return {"newest_first": [{"id": it, **order} for it, order in self._orders.items()][:MAX_ROWS]}

    def cancel_order(self, order_id: str) -> Row:
        """Cancel an order.

        Args:
            order_id: like A100
        """
        order_id, order = _find(self._orders, order_id, "order")
        if order["status"] != "processing":
            raise ValueError(f"order {order_id} is already {order['status']}")
        order["status"] = "cancelled"
        self._cancelled.append(order_id)
        return {"order_id": order_id, "status": "cancelled"}


def _find(table: dict[str, Any], given: str, what: str) -> tuple[str, Any]:
    key = given.strip().upper()
    if key not in table:
        raise ValueError(f"no {what} has the id {given}")
    return key, table[key]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.lower())} - {"set", "kit", "box"}
