"""What a `previous_response_id` stands for, which the production gate must know in order to ask a router."""

import json
import threading
from typing import NamedTuple

from evalkit.agents.wire import WIRES
from evalkit.records import Json

LIMIT = 50_000_000
"""Characters kept in all. The oldest responses are forgotten first."""
_WIRE = WIRES["responses"]


class _Thread(NamedTuple):
    items: str
    """The conversation up to and including one response, as JSON."""
    rewritten: bool


class Threads:
    def __init__(self) -> None:
        self._known: dict[str, _Thread] = {}
        self._size = 0
        self._lock = threading.Lock()

    def whole(self, request: Json) -> Json | None:
        """The request with its earlier messages spelt out; None when only the provider has them."""
        if not (previous := request.get("previous_response_id")):
            return request
        if (thread := self._known.get(previous)) is None:
            return None
        rest = {name: value for name, value in request.items() if name != "previous_response_id"}
        return {**rest, "input": [*json.loads(thread.items), *_WIRE.items(request)]}

    def follows_a_rewrite(self, request: Json) -> bool:
        """The provider's copy of the previous response is not what the caller was given."""
        thread = self._known.get(request.get("previous_response_id") or "")
        return thread is not None and thread.rewritten

    def remember(self, whole: Json, response: Json, rewritten: bool = False) -> None:
        if whole.get("store") is False:  # no later request can name it
            return
        items = json.dumps([*_WIRE.items(whole), *_WIRE.output(response)])
        with self._lock:
            self._forget(name := str(response.get("id")))
            self._known[name] = _Thread(items, rewritten)
            self._size += len(items)
            while self._size > LIMIT:
                self._forget(next(iter(self._known)))

    def _forget(self, name: str) -> None:
        if thread := self._known.pop(name, None):
            self._size -= len(thread.items)
