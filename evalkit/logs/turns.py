"""Entries as turns, each with its setup, its case and a key of its own."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evalkit.logs.entry import Entry, Seen
from evalkit.records import BadInputError, Case, Context, ExpectedCall, History, Input, Rule, Setup, Turn
from evalkit.wire.content import check_depth
from evalkit.wire.tools import ToolLists, hosted_tool

LOG = "log"
"""The variant of every imported turn."""
Labelled = tuple[Turn, Case | None]
ReadLabels = Callable[[Case, Setup], None]
_MAX_SETUPS = 256


class TurnMaker:
    def __init__(self, setup: Setup, cases: Mapping[str, Case], read_labels: ReadLabels | None) -> None:
        self._base, self.cases, self._read_labels = setup, cases, read_labels
        self._context, self._case_tools = Context(), ToolLists()
        self._setups: dict[object, tuple[Setup, object]] = {}
        self._taken: set[tuple[str, int]] = set()
        self._latest: dict[str, int] = {}

    def turns(self, entry: Entry) -> Iterator[Labelled]:
        """With a case, the entry's last turn; without one, all of them."""
        case = self._case(entry)
        places = [(part, place) for part in (entry, *entry.helpers) for place in part.seen]
        if case:
            places = [(entry, max(entry.seen))]
        setups = [self._setup(part, part.seen[place], case) for part, place in places]
        if case and self._read_labels and "case" in entry.row:
            self._read_labels(case, setups[0])
        repetition = self._repetition(entry)
        histories = {id(part): History(part.exchanges) for part in (entry, *entry.helpers)}
        for index, ((part, place), setup) in enumerate(zip(places, setups, strict=True)):
            exchange = part.exchanges[place]
            turn = Turn(
                user=exchange.user,
                steps=exchange.steps,
                reply=exchange.reply,
                setup=setup,
                unobserved=exchange.unobserved,
                history=histories[id(part)].first(place),
                context=case.context if case else self._context,
                case_id=entry.id,
                variant=LOG,
                repetition=repetition,
                index=index,
                **part.seen[place].fields,
            )
            yield turn, case

    def _case(self, entry: Entry) -> Case | None:
        inline = entry.row.get("case")
        if inline is None:
            return self.cases.get(entry.id)
        if not isinstance(inline, dict):
            raise BadInputError("`case` must be an object; name a case of --cases by the line's `id`")
        check_depth(inline, "`case`")
        tools = self._case_tools.read(inline.get("tools"))
        try:
            return Case.model_validate({**inline, "id": entry.id, "tools": tools})
        except ValidationError as error:
            raise BadInputError(explain(error, "case")) from None

    def _repetition(self, entry: Entry) -> int:
        """The one given, or the next free one: two conversations under one id must both be kept."""
        number = entry.row.get("repetition", 1)
        if isinstance(number, str) and number.strip().isdecimal():
            number = int(number)
        if not isinstance(number, int | float) or number < 0 or number % 1:
            raise BadInputError(f"`repetition` must be a whole number, not {number!r}")
        number = int(number)
        while (entry.id, number) in self._taken:
            number = self._latest[entry.id] = max(number, self._latest.get(entry.id, 0)) + 1
        self._taken.add((entry.id, number))
        return int(number)

    def _setup(self, entry: Entry, seen: Seen, case: Case | None) -> Setup:
        """Equal setups are one object, so that what is derived from one is derived once."""
        tools, policy = seen.tools, entry.row.get("policy")
        if tools is None:
            tools = case.tools if case and case.tools is not None else self._base.tools
        key = (seen.system_prompt, id(tools), repr(policy), *entry.hosted)
        if key not in self._setups:
            changes: dict[str, Any] = {"tools": tools}
            if tools is not None and (unlisted := entry.hosted - {tool.name for tool in tools}):
                changes["tools"] = tools + [hosted_tool(name) for name in sorted(unlisted)]
            if policy is not None:
                changes["policy"] = self._base.policy | _policy(policy)
            changes["system_prompt"] = seen.system_prompt or self._base.system_prompt
            if len(self._setups) >= _MAX_SETUPS:
                self._setups.clear()
            self._setups[key] = self._base.but(**changes), tools  # holding `tools` keeps its id unique
        return self._setups[key][0]


@cache
def _rules() -> TypeAdapter[dict[str, Rule]]:
    return TypeAdapter(dict[str, Rule])


def _policy(data: Any) -> dict[str, Rule]:
    try:
        return _rules().validate_python(data)
    except ValidationError as error:
        raise BadInputError(explain(error, "policy")) from None


def explain(error: ValidationError, what: str) -> str:
    """The first mistake, with the nearest valid key where one is misspelt."""
    first = error.errors()[0]
    place = ".".join(map(str, (what, *first["loc"]))).lstrip(".")
    if first["type"] != "extra_forbidden":
        return f"{place}: {first['msg'].removeprefix('Value error, ')}"
    models = (Rule,) if what == "policy" else (Case, Context, ExpectedCall, Input)
    known = {name for model in models for name in model.model_fields} - {first["loc"][-1]}
    nearest = difflib.get_close_matches(str(first["loc"][-1]), sorted(known), 1)
    return f"{place}: unknown key" + (f"; did you mean {nearest[0]}?" if nearest else "")
