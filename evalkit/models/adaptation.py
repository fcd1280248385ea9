"""Finds out what a model rejects in a request that it could otherwise answer, by asking without it."""

import logging
import re
from collections.abc import Awaitable, Callable, Collection
from itertools import combinations

from evalkit._util.hashing import digest
from evalkit.models.errors import NeedsResponsesError, NotServedError, RejectedError
from evalkit.models.sharing import Answer
from evalkit.records import Json

OPTIONAL = ("n", "temperature")
"""The parameters that a request can do without."""
CALL_ID_LENGTH = 9
"""Some providers accept no call id but one of nine letters and digits."""
_CALL_IDS = "call ids"
_PLAIN_ID = re.compile(rf"[A-Za-z0-9]{{{CALL_ID_LENGTH}}}")
_log = logging.getLogger(__name__)


class Adapter:
    """Learns what one model rejects: an optional parameter, or the form of the call ids.

    What the provider says only decides which is tried first. A change is kept once it has been seen to help.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._rejected: set[str] = set()
        self._accepted: set[str] = set()

    async def send(self, body: Json, send: Callable[[Json], Awaitable[Answer]]) -> Answer:
        """The answer to the request, less what the model rejects. Its usage names what was left out."""
        present = _adaptable(body)
        known = self._rejected.intersection(present)
        try:
            answer, changed = await send(_adapted(body, known)), known
        except NeedsResponsesError:
            raise
        except (RejectedError, NotServedError) as error:
            _log.debug("rejected: %s", error)
            answer, changed = await self._search(body, known, error, send)
        self._accepted.update(set(present) - changed)
        answer.usage.left_out = tuple(name for name in OPTIONAL if name in changed)
        return answer

    async def _search(
        self,
        body: Json,
        known: set[str],
        error: RejectedError | NotServedError,
        send: Callable[[Json], Awaitable[Answer]],
    ) -> tuple[Answer, set[str]]:
        """Try each suspect, then several together. Raises `error` when none was its cause."""
        said = getattr(error, "param", None) or str(error)
        # The look-behind keeps `\n` in a message from meaning `n`.
        named = {name for name in OPTIONAL if re.search(rf"(?<![\w\\]){name}\b", said)}
        innocent = known | (self._accepted - named)
        suspects = [name for name in _adaptable(body) if name not in innocent]
        suspects.sort(key=lambda name: name not in named)
        for size in range(1, len(suspects) + 1):
            for trial in combinations(suspects, size):
                changed = known.union(trial)
                answer = await _unless_rejected(send(_adapted(body, changed)))
                if answer is None:
                    continue
                # A rejection that does not recur came from what the model wrote that time. Taking the new
                # answer would hide it, and would leave out a parameter for nothing.
                is_proved = named.intersection(trial) or self._rejected.issuperset(trial)
                if not is_proved and await _unless_rejected(send(_adapted(body, known))):
                    raise error
                self._learn(trial)
                return answer, changed
        raise error

    def _learn(self, rejected: Collection[str]) -> None:
        if "temperature" in rejected and "temperature" not in self._rejected:
            _log.warning("%s rejects `temperature`, so it samples at its own.", self._model)
        _log.debug("%s rejects %s; adapting requests from now on", self._model, " and ".join(rejected))
        self._rejected.update(rejected)


async def _unless_rejected(answer: Awaitable[Answer]) -> Answer | None:
    try:
        return await answer
    except (RejectedError, NotServedError):
        return None


def _adaptable(body: Json) -> list[str]:
    """What could be changed in this request."""
    present = [name for name in OPTIONAL if name in body]
    ids = (message.get("tool_call_id") for message in body.get("messages") or () if isinstance(message, dict))
    if any(call_id and not _PLAIN_ID.fullmatch(str(call_id)) for call_id in ids):
        present.insert(0, _CALL_IDS)
    return present


def _adapted(body: Json, changes: Collection[str]) -> Json:
    adapted = {name: value for name, value in body.items() if name not in changes}
    if _CALL_IDS in changes:
        adapted["messages"] = [_with_plain_ids(message) for message in body["messages"]]
    return adapted


def _with_plain_ids(message: Json) -> Json:
    if message.get("tool_call_id"):
        return {**message, "tool_call_id": _plain_id(message["tool_call_id"])}
    if message.get("tool_calls"):
        calls = [{**call, "id": _plain_id(call.get("id"))} for call in message["tool_calls"]]
        return {**message, "tool_calls": calls}
    return message


def _plain_id(call_id: object) -> str:
    return str(call_id) if _PLAIN_ID.fullmatch(str(call_id)) else digest(call_id, CALL_ID_LENGTH)
