"""Reading what a tool returned."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalkit.records import Call, Result

_COUNT = re.compile(r"count|total|num|size|hits|matches|found|results|length|^n$", re.I)
_MAY_BE_EMPTY = re.compile(r"\[\s*\]|\{\s*\}|:\s*(?:0|null)")
_ENVELOPE = re.compile(
    r"ok|success|status|error|message|query|q|page|per_?page|page_?size|limit|offset|has_?more|took", re.I
)
_REFUSED = re.compile(r"declined|denied|rejected|refused|failed|failure|error|ineligible", re.I)
_MAY_REFUSE = re.compile(f"false|{_REFUSED.pattern}")
_NO_ROWS = re.compile(
    r"\(?(?:no|0) (?:\w+ ){0,2}(?:rows|results|matches|records|found)(?: found)?[.)]?|none|", re.I
)
_ABSENCE = re.compile(
    r"(?<!command )not[ _]?found|no such|not exist|n't exist|\b404\b|no (?:results|match)"
    r"|no \w+ (?:found|with|match|has|exists|named)|there (?:is|are) no |unknown (?!error)",
    re.I,
)


def observed(call: Call) -> bool:
    return call.result is not None and call.result.source != "placeholder"


def parsed(text: str) -> Any:
    """The JSON that the text holds, or else the text."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def walk(value: Any) -> Iterator[tuple[str, Any]]:
    """Every value at any depth, with the key that it (or its list) stands under."""
    pending = [("", value)]
    while pending:
        key, item = pending.pop()
        yield key, item
        if isinstance(item, dict):
            pending.extend(reversed(item.items()))
        elif isinstance(item, list):
            pending.extend((key, member) for member in reversed(item))


def is_empty(result: Result) -> bool:
    """Whether a successful call found nothing: no text, null, or only empty lists and zero counts.

    Beside an empty list, paging fields and an echo of the query are no findings.
    """
    if result.status != "ok" or result.source == "placeholder":
        return False
    if result.text.startswith("{") and not _MAY_BE_EMPTY.search(result.text):
        return False
    value = parsed(result.text)
    if not isinstance(value, dict):
        return value in (None, []) or (isinstance(value, str) and bool(_NO_ROWS.fullmatch(value.strip())))
    has_list = has_other = False
    for key, item in walk(value):
        if item == []:
            has_list = True
        elif isinstance(item, dict) or item is None or (item == 0 and _COUNT.search(key)):
            continue
        elif (
            isinstance(item, list)
            or (item and not _ENVELOPE.fullmatch(key))
            or (key.lower() == "status" and str(item).lower() not in ("ok", "success", "200", "zero_results"))
        ):
            return False
        else:
            has_other = True
    return has_list or not has_other


def reports_failure(call: Call) -> bool:
    """Whether a result that is no error still says that nothing was done: `{"merged": false}`."""
    text = result_text(call)
    if not _MAY_REFUSE.search(text.lower()) or not isinstance(value := parsed(text), dict):
        return False
    asked = f"{call.name} {call.raw_arguments}".lower()
    for key, item in value.items():
        if item is False and key in ("ok", "success"):
            return True
        if item is False and key.endswith("ed") and ("reason" in value or key[:-3] in call.name):
            return not re.search(rf"false|(?:un|de|dis){re.escape(key[:-3])}", asked)  # as `unlock` should
        if key in ("status", "result", "outcome") and isinstance(item, str) and _REFUSED.fullmatch(item):
            return item[:-2].lower() not in asked  # "declined" is what `decline_invite` is for
    return False


def unrecovered(calls: list[Call]) -> list[Call]:
    """The calls that failed with no later call of their tool that did not."""
    recovered: set[str] = set()
    failures = []
    for call in reversed(calls):
        if not call.failed:
            recovered.add(call.name)
        elif call.name not in recovered:
            failures.append(call)
    return failures[::-1]


def result_text(call: Call) -> str:
    return call.result.text if call.result else ""


def says_absent(call: Call) -> bool:
    """Whether an error itself says that the thing does not exist."""
    return _ABSENCE.search(result_text(call)) is not None


def signature(call: Call) -> tuple[str, str]:
    """What makes two calls the same call, whatever their spacing and key order."""
    arguments = call.arguments
    return call.name, call.raw_arguments if arguments is None else json.dumps(arguments, sort_keys=True)
