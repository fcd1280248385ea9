"""Reads cases, and checks their labels against the tools."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalkit._util.text import hint
from evalkit.records import BadInputError, Case, ExpectedCall, Json, Tool
from evalkit.stages import Scorer
from evalkit.stages.labels import label_problems
from evalkit.suites.definitions import read_tools
from evalkit.suites.files import Node, Report, branches, child, file_kind, read_file, settle, validate
from evalkit.suites.references import ToolNames
from evalkit.suites.tables import read_table
from evalkit.wire import chat

_ROLES = ("user", "assistant", "tool", "system", "developer", "function")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TEXT = {"type": "string"}
_MESSAGE = {
    "properties": {
        "content": {"type": ["string", "null"]},
        "tool_call_id": _TEXT,
        "tool_calls": {"type": ["array", "null"], "items": {"properties": {"id": _TEXT}}},
    }
}


def load_cases(
    path: str | Path,
    tools: list[Tool] | None = None,
    warnings: list[str] | None = None,
    scorer: Scorer | None = None,
) -> list[Case]:
    """The cases of a file, with labels read by the tools' schemas. Warnings are appended to `warnings`."""
    report = Report()
    reader = CaseReader(ToolNames(tools or None), report, scorer, for_logs=True)
    reader.read(Path(path))
    found = report.finish()
    if warnings is not None:
        warnings += found
    return reader.cases


class CaseReader:
    def __init__(
        self, names: ToolNames, report: Report, scorer: Scorer | None = None, *, for_logs: bool = False
    ) -> None:
        """A case for a log needs no request, since the log holds it."""
        self.cases: list[Case] = []
        self._names, self._report, self._for_logs = names, report, for_logs
        self._scorer = scorer or Scorer()
        self._seen: dict[str, Node] = {}

    def read(self, path: Path) -> None:
        before = self._report.errors
        node = read_file(path, self._report)
        if node is None:
            return
        if file_kind(path) == "table":
            nodes = read_table(node, self._report, needs_message=not self._for_logs)
        else:
            nodes = self._listed(node)
        if not nodes and self._report.errors == before:
            self._report.error(node, "holds no cases")
        for item in nodes:
            self.add(item)

    def add(self, node: Node) -> None:
        if not isinstance(node.value, dict):
            self._report.error(node, "a case must be a mapping, with keys such as id and input")
            return
        ready: Json = {}
        names = self._names
        if isinstance(node.at("tools").value, list):
            ready["tools"] = read_tools(node.at("tools").items(), self._report)
            names = names.only(ready["tools"])
        case = validate(Case, node, self._report, ready | _labels(node, names))
        self._check_id(node)
        if case is None:
            return
        if case.input.history:
            case.input.history = settle(node.at("input", "history").value, {"items": _MESSAGE})
        self._check_input(case, node)
        self._check_labels(case, node, names)
        self.cases.append(case)

    def _listed(self, node: Node) -> list[Node]:
        if isinstance(node.value, dict) and "cases" in node.value:
            for key in node.value.keys() - {"cases", "$schema"}:
                self._report.error(node.at(key), f"unknown key {key!r}: beside cases, a file holds nothing")
            node = node.at("cases")
        return node.items() if isinstance(node.value, list) else [node]

    def _check_id(self, node: Node) -> None:
        name, place = node.at("id").value, node.at("id")
        if name is None or name == "":
            self._report.error(place, "the case has no id")
        elif isinstance(name, str) and (first := self._seen.setdefault(name, place)) is not place:
            where = f"on line {first.line}" if first.file == place.file else f"at {first.file}:{first.line}"
            self._report.error(place, f"duplicate id {str(name)!r}, first {where}")

    def _check_input(self, case: Case, node: Node) -> None:
        if not self._for_logs and node.at("input", "user_message").value in (None, ""):
            self._report.error(node.at("input"), f"the case {case.id!r} has no input.user_message")
        for message, place in zip(case.input.history, node.at("input", "history").items(), strict=False):
            if message.get("role") not in _ROLES:
                role = message.get("role")
                self._report.error(place, f"unknown role {role!r} in history{hint(role, _ROLES)}")
                return
        try:
            if case.input.history:
                chat.conversation({"messages": [*case.input.history, {"role": "user", "content": ""}]})
        except BadInputError as error:
            self._report.error(node.at("input", "history"), f"history: {error}")

    def _check_labels(self, case: Case, node: Node, names: ToolNames) -> None:
        report = self._report
        key = "expected_tool_call" if case.expected_tool_call else "expected_tool_calls"
        places = [node.at(key)] if case.expected_tool_call else node.at(key).items()
        for call, place in zip(case.expected_calls or [], places, strict=False):
            names.check(call.name, place.at("name"), key, report)
            if call.name in case.must_not_call:
                report.warn(place, f"{call.name} is both expected and in must_not_call, so no turn can pass")
            self._check_values(call, names.get(call.name), place.at("arguments"))
        if case.expected_state:
            state = ExpectedCall(name="expected_state", arguments=case.expected_state)
            self._check_values(state, None, node.at("expected_state"))
        for keys in (("may_call",), ("must_not_call",), ("context", "confirmed")):
            for item in node.at(*keys).items():
                names.check(str(item.value), item, keys[-1], report)
        names.check_results(node.at("tool_results"), report)

    def _check_values(self, call: ExpectedCall, tool: Tool | None, place: Node) -> None:
        for problem in label_problems(call, tool, self._scorer.matchers):
            self._report.add(place, problem.message, error=problem.severity == "error")
        schema = tool.parameters if tool else {}
        for text in _odd_dates(call.arguments, branches(schema, schema), schema):
            self._report.warn(place, f"{call.name} takes dates as YYYY-MM-DD, but the label is {text!r}")


def _odd_dates(label: Any, options: list[Json], root: Json) -> Iterator[str]:
    """Text where the schema asks for a date, in a spelling that no right call would use."""
    if isinstance(label, str):
        if any(it.get("format") in ("date", "date-time") for it in options) and not _ISO_DATE.match(label):
            yield label
    elif isinstance(label, dict | list):
        for key, item in label.items() if isinstance(label, dict) else enumerate(label):
            yield from _odd_dates(item, child(options, key, root), root)


def _labels(node: Node, names: ToolNames) -> Json:
    """The expected calls, with their arguments read by each tool's schema."""

    def label(call: Any) -> Any:
        if not isinstance(call, dict):
            return settle(call)
        tool = names.get(call.get("name"))
        rest = settle(
            {key: call[key] for key in call.keys() - {"arguments"}}, {"properties": {"name": _TEXT}}
        )
        return rest | {
            "arguments": settle(call.get("arguments"), tool.parameters if tool else None, label=True)
        }

    labels: Json = {}
    if isinstance(one := node.at("expected_tool_call").value, dict):
        labels["expected_tool_call"] = label(one)
    if isinstance(many := node.at("expected_tool_calls").value, list):
        labels["expected_tool_calls"] = [label(call) for call in many]
    return labels
