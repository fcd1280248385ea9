"""The Berkeley Function Calling Leaderboard's question and answer files, as a suite."""

from pathlib import Path
from typing import Any

from evalkit.records import ExpectedCall, Json, Setup, Tool
from evalkit.stages.labels import coerce, label_problems
from evalkit.suites.cases import CaseReader
from evalkit.suites.files import Node, Problems, read_file
from evalkit.suites.names import KnownTools, Renaming, provider_names
from evalkit.suites.suite import Suite

_TYPES = {"dict": "object", "hashmap": "object", "float": "number", "double": "number", "long": "integer"}
_TYPES |= {"tuple": "array", "arraylist": "array", "char": "string", "bool": "boolean"}
_JSON_TYPES = {"object", "array", "string", "number", "integer", "boolean", "null"}


def is_bfcl(node: Node) -> bool:
    return any("question" in entry.keys for entry in node.one_or_many()[:1])


def read_bfcl(questions: Node, problems: Problems) -> Suite:
    """A suite in which each question has its own tools. The answers are in a file beside the questions."""
    name = questions.file.name.split(".")[0]
    answers = _answers(questions.file, problems)
    reader = CaseReader(KnownTools([]), problems, None)
    for entry in questions.one_or_many():
        try:
            case = _case(coerce(entry.value), answers)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            problems.warn(entry, "left out: not a single-turn BFCL question with its functions and an answer")
        else:
            reader.add(Node(case, entry.file, entry.line))
            _check_answers(case, entry, problems)
    if not reader.cases:
        problems.error(questions, "holds no usable question")
    cases = [Renaming(provider_names(it.name for it in case.tools or [])).case(case) for case in reader.cases]
    return Suite(name=name, path=str(questions.file.resolve()), setup=Setup(tools=[]), cases=cases)


def _answers(questions: Path, problems: Problems) -> Json | None:
    """By id; None for the irrelevance category, where the right move is always to call nothing."""
    name = questions.name.removesuffix(".gz")
    for file in (questions.parent / "possible_answer" / it for it in (name, f"{name}.gz")):
        if file.is_file():
            node = read_file(file, problems)
            entries = [coerce(entry.value) for entry in node.one_or_many()] if node else []
            return {str(it.get("id")): it.get("ground_truth") for it in entries if isinstance(it, dict)}
    if "irrelevance" not in name:
        problems.error(
            Node(None, questions, 0), f"its answers are missing: there is no possible_answer/{name}"
        )
    return None


def _case(question: Json, answers: Json | None) -> Json:
    ((*history, last),) = question["question"]
    tools = [{**tool, "parameters": _schema(tool["parameters"])} for tool in question["function"]]
    calls = [] if answers is None else answers[question["id"]]
    return {
        "id": question["id"],
        "tags": [question["id"].rpartition("_")[0]],
        "input": {"user_message": last["content"], "history": history},
        "tools": tools,
        "expected_tool_calls": [
            {"name": name, "arguments": _label(arguments)}
            for call in calls
            for name, arguments in call.items()
        ],
        "match_mode": "exact",
    }


def _check_answers(case: Json, place: Node, problems: Problems) -> None:
    """The usual check passes over matchers, and here every text is one."""
    schemas = {tool.get("name"): tool["parameters"] for tool in case["tools"]}
    for call in case["expected_tool_calls"]:
        if call["name"] in schemas and isinstance(call["arguments"], dict):
            answer = ExpectedCall(name=call["name"], arguments=_first_answer(call["arguments"]))
            for problem in label_problems(answer, Tool(name=answer.name, parameters=schemas[answer.name])):
                problems.warn(place, problem.message)


def _first_answer(label: Any) -> Any:
    match label:
        case {"$text": answer} | {"$any_of": [answer, *_]}:
            return _first_answer(answer)
        case dict():
            return {key: _first_answer(item) for key, item in label.items()}
        case list():
            return [_first_answer(item) for item in label]
    return label


def _schema(schema: Json) -> Json:
    """JSON Schema, from BFCL's dialect of it."""
    converted = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    kind = str(schema.get("type")).lower()
    kind = _TYPES.get(kind, kind)
    if kind in _JSON_TYPES:
        converted = {"type": kind, **converted}
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {name: _schema(part) for name, part in schema["properties"].items()}
    if isinstance(schema.get("items"), dict):
        converted["items"] = _schema(schema["items"])
    return converted


def _label(value: Any) -> Any:
    """Every key of an object holds the values allowed for it, and `""` among them makes it optional."""
    if isinstance(value, str):
        return {"$text": value}
    if isinstance(value, list):
        return [_label(item) for item in value]
    if isinstance(value, dict):
        return {key: _choice(it) if isinstance(it, list) else _label(it) for key, it in value.items()}
    return value


def _choice(allowed: list[Any]) -> Any:
    values = [_label(value) for value in allowed if value != ""]
    if not values:
        return {"$optional": ""} if allowed else []
    label = values[0] if len(values) == 1 else {"$any_of": values}
    return {"$optional": label} if "" in allowed else label
