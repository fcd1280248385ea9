"""Checks that the tools which a suite names exist."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from evalkit._util.text import hint, nearest
from evalkit.records import NO_TOOL, Case, Tool
from evalkit.suites.files import Node, Report
from evalkit.suites.names import VALID_NAME, provider_names
from evalkit.suites.spec import SuiteFile


class ToolNames:
    """The tools that a file may name: by their own names, or by those that a provider is given."""

    def __init__(
        self, tools: list[Tool] | None, missing: Iterable[str] = (), execute: Iterable[str] = ()
    ) -> None:
        self.tools, self._missing, self._execute = tools, missing, execute
        self._hint = cache(lambda name: hint(name, self._safe))
        self._safe = provider_names(tool.name for tool in tools or [])
        self._by_name = {name: tool for tool in tools or [] for name in (tool.name, self._safe[tool.name])}

    def only(self, tools: list[Tool]) -> "ToolNames":
        return ToolNames(tools, self._missing, self._execute)

    def including(self, cases: list[Case]) -> "ToolNames":
        extra = [tool for case in cases for tool in case.tools or []]
        return self.only([*self.tools, *extra]) if extra and self.tools is not None else self

    def get(self, name: object) -> Tool | None:
        return self._by_name.get(name) if isinstance(name, str) else None

    def check(self, name: str, place: Node, key: str, report: Report, *, error: bool = False) -> None:
        if self.tools is not None and name not in self._by_name and name not in self._missing:
            report.add(place, f"{key} names {name!r}, which is no tool{self._hint(name)}", error=error)

    def check_results(self, node: Node, report: Report) -> None:
        """A misspelt name is an error when the real tool would run in place of its canned result."""
        for name, result in node.value.items() if isinstance(node.value, dict) else ():
            meant = self.get(name) or self.get(nearest(name, self._by_name))
            self.check(name, node.at(name), "tool_results", report, error=bool(meant and self._runs(meant)))
            for key in result if isinstance(result, dict) else ():
                if key != "$error" and key.startswith("$") and nearest(key, ["$error"]):
                    report.error(node.at(name, key), f"unknown key {key!r}; did you mean '$error'?")

    def _runs(self, tool: Tool) -> bool:
        return tool.read_only or self._execute == "all" or any(self.get(it) is tool for it in self._execute)


def check_suite(spec: SuiteFile, node: Node, names: ToolNames, report: Report) -> None:
    """A misspelt name in suite.yaml is an error: it would leave a tool unguarded or a setting unused."""
    for name, keys in _mentions(spec):
        names.check(name, node.at(*keys), keys[0], report, error=True)
    names.check_results(node.at("tool_results"), report)
    if node.at("cases").value == []:
        report.error(node.at("cases"), "cases names no file")
    for profile, wordings in spec.profiles.items():
        new = {tool: wording.name for tool, wording in wordings.items() if wording.name is not None}
        counts = Counter(new.get(name, name) for name in {tool.name for tool in names.tools or []})
        for tool, name in new.items():
            place = node.at("profiles", profile, tool, "name")
            if not VALID_NAME.fullmatch(name):
                report.error(place, f"{name!r} cannot name a tool: use up to 64 letters, digits, _ and -")
            elif counts[name] > 1 or name in spec.missing_tools:
                report.error(place, f"the profile {profile!r} gives two tools the name {name!r}")


def _mentions(spec: SuiteFile) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each tool name in suite.yaml, with the keys that lead to it."""
    lists: dict[tuple[str, ...], list[str]] = {
        ("execute",): [] if spec.execute == "all" else spec.execute,
        ("always_offered",): spec.always_offered,
        ("escalation",): spec.escalation,
        **{("policy", name, "after"): rule.after for name, rule in spec.policy.items()},
        **{("groups", name, "tools"): group.tools for name, group in spec.groups.items()},
    }
    mappings: dict[tuple[str, ...], Iterable[str]] = {
        ("policy",): spec.policy,
        ("provides",): spec.provides,
        ("examples",): spec.examples.keys() - {NO_TOOL},
        **{("profiles", name): wordings for name, wordings in spec.profiles.items()},
    }
    yield from ((name, (*keys, i)) for keys, names in lists.items() for i, name in enumerate(names))
    yield from ((name, (*keys, name)) for keys, names in mappings.items() for name in names)
