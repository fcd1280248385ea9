"""Renaming tools, for providers that reject a name and for profiles, everywhere that the name is used."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from evalkit._util.hashing import digest
from evalkit.records import Case, Json, Setup

T = TypeVar("T")

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def provider_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, a distinct one that providers accept: itself where it can be."""
    given = list(dict.fromkeys(names))
    safe = {name: name for name in given if VALID_NAME.fullmatch(name)}
    taken = set(safe)
    for name in sorted(set(given) - taken):
        new = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if new in taken or not VALID_NAME.fullmatch(new):
            new = f"{new[:57]}_{digest(name, 6)}"
        safe[name] = new
        taken.add(new)
    return safe


class Renaming:
    def __init__(self, names: dict[str, str]) -> None:
        self._names = {old: new for old, new in names.items() if old != new}

    def name(self, name: str) -> str:
        return self._names.get(name, name)

    def keys(self, by_tool: dict[str, T]) -> dict[str, T]:
        return {self.name(name): value for name, value in by_tool.items()}

    def text(self, text: str) -> str:
        """Mentions in prose. A name that is also a plain word, such as `search`, counts only in backticks."""

        def mention(match: re.Match[str]) -> str:
            plain_word = match[0].isalpha() and match[0][1:].islower()
            in_backticks = text.endswith("`", 0, match.start())
            return match[0] if plain_word and not in_backticks else self.name(match[0])

        return re.sub(r"\w+(?:[-./:]\w+)*", mention, text) if self._names else text

    def setup(self, setup: Setup) -> Setup:
        if not self._names:
            return setup
        data = setup.model_dump()
        data["system_prompt"], data["policy"] = self.text(setup.system_prompt), self.keys(data["policy"])
        self._tools(data)
        self._lists(data, "always_offered", "escalation")
        for rule in data["policy"].values():
            self._lists(rule, "after")
        for group in data["groups"].values():
            self._lists(group, "tools")
        return Setup.model_validate(data)

    def case(self, case: Case) -> Case:
        if not self._names:
            return case
        data = case.model_dump(exclude_unset=True)
        self._tools(data)
        self._lists(data, "may_call", "must_not_call")
        self._lists(data.get("context", {}), "confirmed")
        data["tool_results"] = self.keys(case.tool_results)
        for call in (data.get("expected_tool_call"), *(data.get("expected_tool_calls") or [])):
            self._named(call)
        for message in data.get("input", {}).get("history", []):
            if message.get("role") in ("tool", "function"):
                self._named(message)
            for call in (message.get("function_call"), *(message.get("tool_calls") or [])):
                self._named(call.get("function", call) if isinstance(call, dict) else None)
        return Case.model_validate(data)

    def _tools(self, data: Json) -> None:
        for tool in data.get("tools") or []:
            self._named(tool)
            tool["description"] = self.text(tool.get("description", ""))

    def _lists(self, data: Json, *keys: str) -> None:
        for key in data.keys() & keys:
            data[key] = [self.name(name) for name in data[key]]

    def _named(self, item: Any) -> None:
        if isinstance(item, dict) and isinstance(item.get("name"), str):
            item["name"] = self.name(item["name"])
