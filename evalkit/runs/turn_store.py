"""How turns lie in a run folder, with each message stored once.

An exchange's id is a hash of it and of all that came before it. A row gives its own `id`, and in `after` the
id of the exchange before it, so a history is a chain of rows. An earlier exchange that is a turn of the run
is that turn's row in `turns.jsonl`; any other is a row of `history.jsonl`.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from evalkit._util.secrets import Redactor
from evalkit.records import Exchange, History, Json, ScoredTurn, Setup
from evalkit.runs.journal import Journal, JournalReader, Line, encode

Key = tuple[str, int, int]
_EXCHANGE_FIELDS = tuple(Exchange.model_fields)


class TurnStore:
    def __init__(self, turns: Journal, history: Journal, setups: Journal) -> None:
        self._turns = turns
        self._history = history
        self._setups = setups

    @property
    def empty(self) -> bool:
        return self._turns.empty

    @cached_property
    def setups(self) -> dict[str, Setup]:
        return dict(self._setups.read(lambda row: (row["hash"], Setup.model_validate(row["setup"]))))

    def append(self, scored: ScoredTurn) -> None:
        """What a row refers to is written before it, so a kill at any point leaves a readable run."""
        turn = scored.turn
        if turn.setup.hash not in self.setups:
            # A turn comes redacted, but for its setup, which is searched once here for all that share it.
            setup = Redactor().data(turn.setup)
            self._setups.append({"hash": turn.setup.hash, "setup": setup.data()})
            self.setups[turn.setup.hash] = setup
        after = self._store_history(turn.history)
        data = scored.model_dump(mode="json", exclude_defaults=True, exclude={"turn": {"history"}})
        own_id = _exchange_id(after, _exchange_in(data["turn"]))
        self._turns.append({"key": turn.key, **_link(own_id, after), "setup": turn.setup.hash, **data})
        self._stored_ids.add(own_id)

    def __iter__(self) -> Iterator[ScoredTurn]:
        """Each turn once, as last written. A conversation that was played again has only its new turns."""
        with self._turns.reader() as turns:
            latest: dict[Key, _Link] = {}
            links: dict[str, _Link] = {}
            sessions: dict[tuple[str, int], str] = {}
            for line, (key, session_id, own_id, after) in turns.scan(_turn_header):
                if session_id and sessions.setdefault(key[:2], session_id) != session_id:
                    sessions[key[:2]] = session_id
                    _drop_conversation(latest, *key[:2])
                latest.pop(key, None)  # it takes the place of its last line in the order
                latest[key] = links[own_id] = _Link(turns, line, after)
            # Opened second: a command that is still writing has by now stored all that those turns need.
            with self._history.reader() as history:
                for line, (own_id, after) in history.scan(_ids):
                    links[own_id] = _Link(history, line, after)
                histories = _Histories(links, list(latest.values()))
                for link in latest.values():
                    scored = turns.at(link.line, self._scored_turn)
                    if link.after:
                        scored.turn.history = histories.take(link.after)
                    yield scored

    def _scored_turn(self, row: Json) -> ScoredTurn:
        setup = row.pop("setup")
        for name in ("key", "id", "after"):
            row.pop(name, None)
        if "scores" in row:
            _upgrade_row(row)
        if setup not in self.setups:  # another command has added to the run since they were read
            del self.setups
        if setup not in self.setups:
            raise ValueError("its setup is not in setups.jsonl")
        row["turn"]["setup"] = self.setups[setup]
        return ScoredTurn.model_validate(row)

    @cached_property
    def _stored_ids(self) -> set[str]:
        return {own_id for journal in (self._turns, self._history) for own_id, _ in journal.read(_ids)}

    def _store_history(self, history: History) -> str:
        """Store the exchanges that are new, and return the last one's id."""
        stored = self._stored_ids
        if not history:
            return ""
        ids = history.indexed(_ExchangeIds).ids
        first_new = len(history)
        while first_new and ids[first_new - 1] not in stored:
            first_new -= 1
        for position in range(first_new, len(history)):
            after = ids[position - 1] if position else ""
            self._history.append({**_link(ids[position], after), "exchange": _dump(history[position])})
            stored.add(ids[position])
        return ids[len(history) - 1]


class _ExchangeIds:
    """The ids of a conversation's exchanges. Its turns share the index, so each is hashed once."""

    def __init__(self) -> None:
        self.ids: list[str] = []

    def add(self, position: int, exchange: Exchange) -> None:
        after = self.ids[-1] if position else ""
        self.ids.append(_exchange_id(after, _dump(exchange)))


class _Link(NamedTuple):
    """A row of either file, and the id of the exchange before it."""

    reader: JournalReader
    line: Line
    after: str


class _Histories:
    """Builds each history once, and lets go of it when no later turn needs it, so that reading streams."""

    def __init__(self, links: dict[str, _Link], turns: list[_Link]) -> None:
        self._links = links
        self._built: dict[str, History] = {}
        self._uses: Counter[str] = Counter()
        """By id, how many turns and longer histories are still to be built on it."""
        for turn in turns:
            self._count_uses(turn)

    def take(self, last_id: str) -> History:
        """The history that ends with this exchange, for one of the turns."""
        unbuilt = []
        known = last_id
        while known and known not in self._built:
            unbuilt.append(known)
            known = self._links[known].after
        for own_id in reversed(unbuilt):
            link = self._links[own_id]
            before = self._use(link.after) if link.after else History()
            self._built[own_id] = before.then(link.reader.at(link.line, _read_exchange))
        return self._use(last_id)

    def _use(self, own_id: str) -> History:
        self._uses[own_id] -= 1
        return self._built[own_id] if self._uses[own_id] else self._built.pop(own_id)

    def _count_uses(self, link: _Link) -> None:
        walked = set()
        while link.after:
            if link.after not in self._links or link.after in walked:
                raise link.reader.damaged(link.line, "the exchange before it is not in this folder")
            walked.add(link.after)
            self._uses[link.after] += 1
            if self._uses[link.after] > 1:
                return
            link = self._links[link.after]


def _exchange_id(after: str, exchange: Json) -> str:
    return hashlib.sha256((after + encode(exchange)).encode()).hexdigest()[:24]


def _link(own_id: str, after: str) -> Json:
    return {"id": own_id, "after": after} if after else {"id": own_id}


def _ids(row: Json) -> tuple[str, str]:
    """A row of format 1 has neither, and holds its whole history."""
    return str(row.get("id", "")), str(row.get("after") or "")


def _turn_header(row: Json) -> tuple[Key, str, str, str]:
    return (row_key(row), row["turn"].get("session_id", ""), *_ids(row))


def _drop_conversation(latest: dict[Key, _Link], case_id: str, repetition: int) -> None:
    index = 0
    while latest.pop((case_id, repetition, index), None):
        index += 1


def row_key(row: Json) -> Key:
    case_id, repetition, index = row["key"]
    return str(case_id), int(repetition), int(index)


def _dump(exchange: Exchange) -> Json:
    """A live conversation's history may hold whole turns, of which only the exchange belongs here."""
    return exchange.model_dump(mode="json", exclude_defaults=True, include=set(_EXCHANGE_FIELDS))


def _exchange_in(turn: Json) -> Json:
    return {name: turn[name] for name in _EXCHANGE_FIELDS if name in turn}


def _read_exchange(row: Json) -> Exchange:
    return Exchange.model_validate(row["exchange"] if "exchange" in row else _exchange_in(row["turn"]))


_FORMAT_1_HEURISTICS = {
    "invented_value",
    "unsupported_value",
    "false_success",
    "error_as_empty",
    "invented_after_empty",
    "unfinished_reply",
    "wrong_action",
}


def _upgrade_row(row: Json) -> None:
    """Give a row of format 1 the shape of format 2. Its verdicts stay as they were."""
    row["checked"] = row.pop("scores")
    for verdict in row["checked"]["stages"].values():
        if verdict["verdict"] == "fail":
            reason = verdict.get("reason") or ""
            kind = "heuristic" if reason in _FORMAT_1_HEURISTICS else "exact"
            verdict["findings"] = [
                {"reason": reason, "explanation": verdict.get("explanation", ""), "by": kind}
            ]
    if row["turn"].get("source", {}).pop("bypassed", None):
        row["turn"]["bypassed"] = True
