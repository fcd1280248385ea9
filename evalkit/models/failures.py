"""What a provider's error means: it stops the run, is retried, spoils one turn, or is the model's failure.

Providers word and nest their errors in their own ways, and gateways wrap them again. So an error is first
flattened, and then known by what it is about, never by one provider's sentence. Whatever can be found out by
asking again in another way is left to `adaptation` and to pinning.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalkit._util import secrets
from evalkit._util.text import one_line
from evalkit.models.errors import (
    MalformedCallError,
    NeedsResponsesError,
    NotServedError,
    RejectedError,
    TransientError,
)
from evalkit.models.retries import LONGEST_WAIT, is_transient, retry_after
from evalkit.records import BadInputError, IncompleteError, Json
from evalkit.wire.markup import has_call_markup


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# These read `ErrorBody.words`, in which `tool_use_failed` is "tool use failed".
_BAD_KEY = _pattern(
    r"(invalid|incorrect|wrong|bad|expired|valid) (x.)?api.?key",
    r"api.?key (\w+ ){0,2}(not valid|invalid|incorrect|expired|revoked)",
    r"unauthenticated|authentication (error|fail)",
)
_NO_CREDIT = _pattern(
    r"(insufficient|out of|not enough|no more) (\w+ )?(quota|credit|balance|funds)",
    r"(credits?|balance) (\w+ ){0,3}(exhausted|depleted|exceeded|too low|used up)",
    r"(?<!token )(?<!thinking )(?<!reasoning )budget (has been )?exceeded",
    r"billing (\w+ )?(limit|error|not active)|spend(ing)? (limit|cap)",
)
_UNKNOWN_MODEL = _pattern(
    r"(invalid|unknown|not a valid|no such) model\b", r"(model|deployment).{0,80}not ?(exist|found)"
)
_RESPONSES_API = _pattern(r"/responses\b", r"responses (api|endpoint)")
_TOO_LARGE = _pattern(r"too (large|long|big)")
_LIMIT = _pattern(
    r"(?<!remaining )(?:limit|maximum|max|allowance|quota|cap)(?::| of| is)? \(?(\d+)",
    r"(?:the|your) (\d+) (?:[a-z]+ ){0,4}(?:limit|maximum|allowance|quota|cap)",
)
_SIZE = _pattern(
    r"(?:requested|needs?|needed|requires?|required):? (?:[a-z]+ )?(\d+)",
    r"(?:request|prompt|input) (?:size )?(?:of |has |is |contains |uses |\()(\d+)",
)
_MISSING_RIGHTS = _pattern(r"scope|permission|\brole\b")
_WAYS_TO_PIN = {
    "tool_choice": _pattern(r"tool.?choice", r"(forc\w+|named|required) (\w+ )?(tool|function)"),
    "toolConfig": _pattern(r"tool.?config", r"calling.?(config|mode)"),
    "response_format": _pattern(r"response.?format", r"json.?schema", r"structured output"),
}
"""The parameters that hold a model to a pick, and how an error speaks of each."""
_A_CALL = _pattern(
    r"(tool|function)s?.?(call|use|invocation|argument|input)",
    r"(call|invok)\w* (to )?(an? |the )?(tool|function)",
    r"(arguments|parameters) (\w+ )?(for|of|to) (the )?(tool|function)",
)
_IS_BROKEN = _pattern(
    r"pars(e|ed|ing|able|eable)\b|malformed|decod|invalid|validat|fail",
    r"not (be )?(valid|read|match)|unreadable|(well|ill|badly).formed|bad|broken|corrupt|incomplete",
)
_A_TOOL = _pattern(r"\b(tool|function)\b(?! (schema|definition|declaration|description|spec))")
_A_CALLS_TAG = _pattern(r"</?(tool|function|invoke|parameter)")
_READING_OUTPUT = _pattern(
    r"pars(e|ed|ing|able|eable)\b|extract|syntax|decod|deseriali|unmarshal|interpret",
    r"generat(ed|ion)|(model|assistant|llm)('s)? (output|response|reply)",
)
_ABOUT_THE_REQUEST = _pattern(
    r"\b(messages|input|contents|tools)[.\[]\d|history|schema for|request body|template",
    r"\bids?\b|signature|follow|preced|\bresult|response to|number of",
    r"choice|forc|mode\b|calling|parallel|support|enabled|allowed|available",
    r"time.?out|timed out|overload",
)
"""A request can be wrong about calls too: an id's form, a call with no result, a server that has no tools."""
_ANY_400 = _pattern(r"(invalid|bad).?request\w*", r"invalid_argument\b")
"""Nearly every 400 says one of these, so they tell nothing of its cause."""
_BY_THE_MODEL = _pattern(r"(model|assistant) (\w+ )?(generated|produced|emitted|wrote|returned|output)")
_QUOTATION = re.compile(r"[{<]|\braw\b", re.IGNORECASE)
_GENERATION_KEY = _pattern(r"generation$", r"generated", r"(raw|model|failed).?output")
_WAIT_KEY = _pattern(r"retry.?(delay|after|in)")
_WAIT_IN_WORDS = re.compile(r"(?:retry|try again) (?:in|after) ((?:[\d.]+ ?[a-z]+ ?)+)", re.IGNORECASE)
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|milli|[smh]|$)")
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_PART_OF_A_KEY = re.compile(r"\S*(?:\*\*|\.\.\.\w|\d|sk-)\S*")
_LONGEST = 4000
"""Characters of a message that are searched. Some quote the whole request."""


@dataclass(frozen=True)
class Origin:
    """How messages name a provider, and what they tell the user to check."""

    host: str
    key_source: str
    url_source: str


class ErrorBody:
    """An error's body, flattened.

    Args:
        status: The HTTP status. For an error that came with 200, the one that its body gives is used.
        body: The parsed body, or its text when it is no JSON.
        headers: The response's.
    """

    def __init__(self, status: int, body: Any, headers: Mapping[str, str]) -> None:
        self._fields = list(_leaves("message", body))
        self.message = " ".join(self._values("message", "detail", "error", "msg", "raw"))[:_LONGEST]
        self.message = self.message or str(body)[:_LONGEST]
        codes = " ".join(self._values("code", "type", "status", "reason"))
        self._codes = _ANY_400.sub("", codes).replace("_", " ")
        self.words = f"{self._codes} {self.message.replace('_', ' ')}"
        # The provider's own words, up to where it starts to quote the request or the model.
        self._sentence = _ANY_400.sub("", _QUOTATION.split(self.message)[0]).replace("_", " ")
        self.param = next(iter(self._values("param")), None)
        self.status = status
        if status == 200:
            inner = re.search(r"\b[45]\d\d\b", f"{codes} {self._values('status_code')}")
            self.status = int(inner[0]) if inner else 502
        self.wait = retry_after(headers) or self._wait_in_body()

    def as_error(self, origin: Origin, path: str, request: Json) -> Exception:
        status, words = self.status, self.words
        said = safe(f"{origin.host} answered {status}: {self.message}").removesuffix(".")
        if self._is_malformed_call(request):
            return MalformedCallError(said, self._generation())
        if status == 401 or (status in (400, 403) and _BAD_KEY.search(words)):
            # The cause may be a missing scope, so it is shown, but for what may be part of the key.
            cause = _PART_OF_A_KEY.sub("…", safe(self.message))
            advice = f"check {origin.key_source}"
            if _MISSING_RIGHTS.search(words):
                advice = f"give the key those permissions, or use another for {origin.key_source}"
            return BadInputError(f"{origin.host} refused the API key ({status}: {cause}); {advice}")
        if status == 402 or _NO_CREDIT.search(words) or (status == 429 and self.wait > LONGEST_WAIT):
            return IncompleteError(said)
        if path == "/chat/completions" and status in (400, 404) and _RESPONSES_API.search(words):
            return NeedsResponsesError(f"this model needs --api responses ({said})")
        if status in (404, 405, 501) or (status in (400, 403) and _UNKNOWN_MODEL.search(words)):
            model = f" {request['model']!r}" if "model" in request else ""
            return NotServedError(
                f"no model{model} at {path}; check its name and {origin.url_source} ({said})"
            )
        if is_transient(status) and not (self._is_over_the_limit_alone() or self._refuses_a_pin(request)):
            return TransientError(said, status, self.wait)
        return RejectedError(said, status, self.param)

    def _is_malformed_call(self, request: Json) -> bool:
        """Whether the error is about a call that the model wrote, and not about the request."""
        if self.status not in (400, 422, 424, 500, 502):
            return False
        sentence = self._sentence
        about_a_call = _A_CALL.search(f"{self._codes}. {sentence}")
        if self._generation_field() is not None:  # with a schema, it may be the reply that was malformed
            return bool(about_a_call or (request.get("tools") and "response_format" not in request))
        about_the_request = _ABOUT_THE_REQUEST.search(f"{self.param or ''} {sentence}")
        if not request.get("tools") or (about_the_request and not _BY_THE_MODEL.search(sentence)):
            return False
        about_a_tool = about_a_call or _A_TOOL.search(sentence) or _A_CALLS_TAG.search(self.message)
        if about_a_tool and _READING_OUTPUT.search(f"{self._codes}. {sentence}"):
            return True
        is_broken = _IS_BROKEN.search(f"{self._codes}. {sentence}")
        return bool(is_broken and (about_a_call or has_call_markup(self._generation())))

    def _refuses_a_pin(self, request: Json) -> bool:
        """Some servers answer 5xx to a parameter that they do not support, and always will."""
        said = f"{self.param or ''} {self._sentence}"
        return self.status >= 500 and any(
            name in request and pattern.search(said) for name, pattern in _WAYS_TO_PIN.items()
        )

    def _generation_field(self) -> str | None:
        return next((value for key, value in self._fields if _GENERATION_KEY.search(key)), None)

    def _generation(self) -> str:
        """What the model wrote: a field of its own, or the end of the message."""
        written = self._generation_field()
        if written is None:
            quoted = re.search(r"(?:[{<]|\[TOOL).*", self.message, re.DOTALL)
            written = quoted[0] if quoted else ""
        return written

    def _is_over_the_limit_alone(self) -> bool:
        """A request that is larger than a whole minute's allowance never gets through."""
        if self.status != 429:
            return False
        words = self.words.replace(",", "")
        size, limit = _SIZE.search(words), _LIMIT.search(words)
        if size and limit and int(size[1] or size[2]) > int(limit[1] or limit[2]):
            return True
        return bool(_TOO_LARGE.search(words))

    def _wait_in_body(self) -> float:
        for key, value in self._fields:
            if _WAIT_KEY.search(key):
                return _seconds(f"{value}ms" if key.lower().endswith("ms") else value)
        in_words = _WAIT_IN_WORDS.search(self.message)
        return _seconds(in_words[1]) if in_words else 0

    def _values(self, *keys: str) -> list[str]:
        return [value for key, value in self._fields if key.lower() in keys and value]


def safe(text: str) -> str:
    """One short line with no secret in it: some gateways echo the request's headers and URL."""
    return one_line(secrets.redact(text), 300)


def _leaves(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each text and number under its key. A gateway may quote its provider's whole error inside a text."""
    if _GENERATION_KEY.search(key) and isinstance(value, dict | list):
        yield key, json.dumps(value, ensure_ascii=False)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name != "input":  # pydantic's errors echo the request there
                yield from _leaves(name, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(key, item)
    elif isinstance(value, str) and (start := re.search(r'\{\s*"error"', value)):
        with suppress(ValueError):
            inner, _ = json.JSONDecoder().raw_decode(value, start.start())
            yield from _leaves(key, inner)
            return
        yield key, value
    elif value is not None:
        yield key, str(value)


def _seconds(duration: str) -> float:
    """Of a text such as `7`, `1.5s`, `250ms`, `2m30s` or `20 seconds`."""
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION.findall(duration.lower()))
