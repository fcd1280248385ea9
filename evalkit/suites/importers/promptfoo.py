"""promptfoo's tests, alone or in a configuration file, with their assertions on tools and on text."""

import re
from dataclasses import dataclass, field
from typing import Any

from evalkit.records import Json
from evalkit.stages.labels import coerce
from evalkit.suites.files import Node
from evalkit.suites.importers.conversion import Conversion, get, text

_REQUEST_VARIABLES = ("user_message", "query", "question", "input", "message", "prompt", "request")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_CONTAINS = {"contains", "icontains", "contains-all", "icontains-all"}
_EXCLUDES = {"not-contains", "not-icontains", "not-contains-any", "not-icontains-any"}
_ALWAYS_CHECKED = {"is-valid-openai-tools-call", "is-valid-openai-function-call", "is-valid-function-call"}
"""The arguments stage checks every call against its schema."""


def recognises(file: Node) -> bool:
    if "tests" in file.keys:
        return True
    ours = {"input", "turns", "simulate"}  # evalkit's own cases have `vars` too
    return any({"vars", "assert"} & set(test.keys) and ours.isdisjoint(test.keys) for test in _tests(file))


def _tests(file: Node) -> list[Node]:
    return (file.at("tests") if "tests" in file.keys else file).one_or_many()


def convert(file: Node, conversion: Conversion) -> None:
    default = file.at("defaultTest")
    conversion.drop(file, "scenarios")
    if isinstance(default.value, str):
        conversion.dropped["defaultTest"] += 1
    for number, test in enumerate(_tests(file), 1):
        if not test.keys or isinstance(test.at("vars").value, str):
            conversion.problems.error(test, "this promptfoo test is in another file; name that file as cases")
            continue
        variables = {
            name: node.at("vars", name).value for node in (default, test) for name in node.at("vars").keys
        }
        labels = _Labels(variables, conversion)
        if coerce(test.at("options", "disableDefaultAsserts").value) is not True:
            labels.read(default.at("assert"))
        labels.read(test.at("assert"))
        case = {"input": {"user_message": _request(file, variables)}, **labels.as_case()}
        conversion.add(text(test, "description") or f"test_{number}", test, case)


def _request(file: Node, variables: Json) -> str:
    """The file's one prompt, filled in; or else the only variable, or one with a name such as `query`."""
    prompts = [prompt.value for prompt in file.at("prompts").one_or_many()]
    candidates = [_filled(prompt, variables) for prompt in prompts if len(prompts) == 1]
    candidates += [variables.get(name) for name in _REQUEST_VARIABLES]
    if len(variables) == 1:
        candidates += variables.values()
    for candidate in candidates:
        if isinstance(candidate, str) and not _is_unresolved(candidate):
            return str(candidate)
    return ""


def _filled(value: Any, variables: Json) -> Any:
    """The value with each `{{ name }}` replaced by its variable."""
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if not isinstance(value, str) or "{{" not in value:
        return value

    def replacement(match: re.Match[str]) -> str:
        variable = variables.get(match[1])
        return variable if isinstance(variable, str) else match[0]

    return _VARIABLE.sub(replacement, value)


def _is_unresolved(value: object) -> bool:
    """Whether it holds a template or a file's name, which only promptfoo can turn into the value."""
    return re.search(r"\{\{|\{%|file://", str(value)) is not None


@dataclass
class _Labels:
    """The labels that one test's assertions add up to."""

    variables: Json
    conversion: Conversion
    calls: list[Json] = field(default_factory=list)
    is_ordered: bool = False
    is_exact: bool = False
    """The arguments must be these and no others."""
    is_closed: bool = False
    """No other tool may be called."""
    may_repeat: bool = True
    others: dict[str, list[str]] = field(default_factory=dict)

    def read(self, assertions: Node) -> None:
        # A sequence lays out the calls, and the other assertions add to them.
        in_order = sorted(assertions.items(), key=lambda it: text(it, "type") != "trajectory:tool-sequence")
        for assertion in in_order:
            kind = text(assertion, "type")
            value = _filled(assertion.at("value").value, self.variables)
            is_partial = coerce(get(assertion, "threshold").value) not in (None, 1)
            if kind == "assert-set" and not is_partial:
                self.read(assertion.at("assert"))
            elif is_partial:
                self.conversion.dropped[f"{kind} with a threshold"] += 1
            elif _is_unresolved(value) or assertion.at("transform").value or not self._add(kind, value):
                self.conversion.dropped[kind or "$ref"] += 1

    def _add(self, kind: str, value: Any) -> bool:
        """Whether the assertion could be said in evalkit's labels."""
        if kind in _CONTAINS | _EXCLUDES:
            phrases = _names(value, split=kind.endswith(("-all", "-any")))
            return self._extend("reply_contains" if kind in _CONTAINS else "reply_excludes", phrases)
        if kind == "not-trajectory:tool-used":
            return self._extend("must_not_call", _names(value))
        if kind in ("tool-call-f1", "trajectory:tool-used"):
            names = _names(value, split=kind == "tool-call-f1")
            self.calls += [{"name": name} for name in names if name not in self._called()]
            self.is_closed |= bool(names) and kind == "tool-call-f1"
            return bool(names)
        if kind == "trajectory:tool-sequence":
            return self._add_sequence(value)
        if kind == "trajectory:tool-args-match":
            return self._add_arguments(value)
        return kind in _ALWAYS_CHECKED

    def _add_sequence(self, value: Any) -> bool:
        settings = value if isinstance(value, dict) else {"steps": value}
        names = _names(settings.get("steps"))
        if not names or self.is_ordered or not set(self._called()) <= set(names):
            return False
        arguments = {call["name"]: call for call in self.calls}
        self.calls = [arguments.pop(name, {"name": name}) for name in names]
        self.is_ordered = True
        if settings.get("mode") == "exact":
            self.is_closed, self.may_repeat = True, False
        return True

    def _add_arguments(self, value: Any) -> bool:
        if not isinstance(value, dict) or not isinstance(value.get("name"), str):
            return False
        arguments = value.get("args", value.get("arguments"))
        if not isinstance(arguments, dict):
            return False
        if value.get("mode") == "exact":
            self.is_exact = True
        else:
            arguments = {name: _partial(item) for name, item in arguments.items()}
        for call in self.calls:
            if call["name"] == value["name"] and "arguments" not in call:
                call["arguments"] = arguments
                return True
        self.calls.append({"name": value["name"], "arguments": arguments})
        return True

    def _extend(self, label: str, values: list[str]) -> bool:
        self.others.setdefault(label, []).extend(values)
        return bool(values)

    def _called(self) -> list[str]:
        return [str(call["name"]) for call in self.calls]

    def as_case(self) -> Json:
        case: Json = dict(self.others)
        if not self.calls:
            return case
        case["expected_tool_calls"] = self.calls
        if self.is_ordered:
            case["order"] = "in_order"
        if self.is_exact and len(self.calls) == 1:
            case["match_mode"] = "exact"
        elif self.is_exact:  # a match mode holds for all of a case's calls
            self.conversion.dropped["mode: exact beside other calls"] += 1
        allowed = self._called() if self.may_repeat else []
        if not self.is_closed and self.conversion.tools is None:
            self.conversion.dropped["leave to call other tools, which needs --tools"] += 1
        elif not self.is_closed:
            allowed += [tool.name for tool in self.conversion.tools or []]
        forbidden = self.others.get("must_not_call", [])
        case["may_call"] = [name for name in dict.fromkeys(allowed) if name not in forbidden]
        return case


def _names(value: Any, *, split: bool = False) -> list[str]:
    """Text, a list of texts, or `{name: ...}`. Empty when any is a pattern or has a count."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")] if split else [str(value)]
    items = value if isinstance(value, list) else [value]
    names = [item["name"] if isinstance(item, dict) and set(item) == {"name"} else item for item in items]
    return list(map(str, names)) if all(isinstance(name, str) for name in names) else []


def _partial(value: Any) -> Any:
    """promptfoo lets an object have further keys at any depth, where a label does so only at the top."""
    if isinstance(value, dict):
        return {"$contains": {key: _partial(item) for key, item in value.items()}}
    if isinstance(value, list):
        return [_partial(item) for item in value]
    return value
