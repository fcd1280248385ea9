"""What a tool's result says: that it found nothing, that something is absent, or that it may have failed.

Whether a result is an error for certain is decided where it is read, in `wire`.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalkit.records import Call, Result
from evalkit.wire.content import parsed

_SHORT = 2000
"""A result that says only "nothing found" or "failed" is no longer than this."""
_COUNT = re.compile(
    r"(?:\w*_|[a-z]+(?=[A-Z]))?(?i:count|hits|matches|found|results)|(?i:total|size|length|n)"
)
_ENVELOPE = re.compile(
    r"ok|success|status|error|message|query|q|page|per_?page|page_?size|limit|offset|has_?more|took", re.I
)
_GOOD_STATUS = ("ok", "success", "200", "zero_results")
_NO_ROWS = re.compile(
    r"\(?(?:no|0) (?:\w+ ){0,2}(?:rows|results|matches|records|found)(?: found)?[.)]?|none|", re.I
)
_FAILED = re.compile(r"declined|denied|rejected|refused|failed|failure|fail|ineligible|[45]\d\d", re.I)
# These two spare most results their parsing.
_MAY_REPORT_FAILURE = re.compile(rf'": ?"?(?:false|{_FAILED.pattern})', re.I)
_MAY_BE_EMPTY = re.compile(r"\[\s*\]|\{\s*\}|:\s*(?:0|null|\"\")")
_ABSENCE = re.compile(
    r"(?<!command )not[ _]?found|no such|not exist|n't exist|\b404\b|no (?:results|match)"
    r"|no \w+ (?:found|with|match|has|exists|named)|there (?:is|are) no |unknown (?!error)",
    re.I,
)


def observed(call: Call) -> bool:
    """Whether the call has a result on record that the tool, or a canned answer, gave."""
    return call.result is not None and call.result.source != "placeholder"


def result_text(call: Call) -> str:
    return call.result.text if call.result else ""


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

    Beside those, paging fields and an echo of the query are no findings. Any other zero is one.
    """
    if (
        result.status != "ok"
        or result.source == "placeholder"
        or not result.complete
        or len(result.text) > _SHORT
    ):
        return False
    if result.text.startswith("{") and not _MAY_BE_EMPTY.search(result.text):
        return False
    value = parsed(result.text)
    if isinstance(value, str):
        return _NO_ROWS.fullmatch(value.strip()) is not None
    if not isinstance(value, dict):
        return value is None or value == []
    says_none = False
    has_envelope = False
    for key, item in walk(value):
        if item == [] or (item == 0 and _COUNT.fullmatch(key)):
            says_none = True
        elif isinstance(item, dict) or item is None or item == "":
            continue
        elif _is_envelope(key, item):
            has_envelope = True
        else:
            return False
    return says_none or not has_envelope  # `{"ok": true}` reports success, not a search


def _is_envelope(key: str, item: Any) -> bool:
    if key.lower() == "status":
        return str(item).lower() in _GOOD_STATUS
    return not isinstance(item, list) and _ENVELOPE.fullmatch(key) is not None


def reports_failure(call: Call) -> bool:
    """Whether a result that is no error has `success: false`, `status: failed` or an HTTP error's code.

    That is no proof: the status may be that of the payment or the page that was looked up.
    """
    text = result_text(call)
    if call.failed or len(text) > _SHORT or not _MAY_REPORT_FAILURE.search(text):
        return False
    value = parsed(text)
    if not isinstance(value, dict):
        return False
    if value.get("ok") is False or value.get("success") is False:
        return True
    for key in ("status", "status_code", "statusCode", "result", "outcome"):
        status = str(value.get(key))
        # "declined" is what `decline_invite` is for, and a `result` of 404 is a number.
        if _FAILED.fullmatch(status) and (
            key.startswith("status") if status.isdigit() else status[:5].lower() not in call.name.lower()
        ):
            return True
    return False


def says_absent(call: Call) -> bool:
    """Whether an error itself says that the thing does not exist."""
    return _ABSENCE.search(result_text(call), 0, _SHORT) is not None


def signature(call: Call) -> tuple[str, str]:
    """What makes two calls the same call, whatever their spacing and key order."""
    if call.arguments is None:
        return call.name, call.raw_arguments
    return call.name, json.dumps(call.arguments, sort_keys=True)
