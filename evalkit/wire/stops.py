"""Why a model stopped, where that is not because it had finished. Each dialect has its own words for it."""

from collections.abc import Iterator
from typing import Any, Literal

from evalkit.records import Json

StopCause = Literal["length", "content_filter", "malformed_call"]

_REASON_KEYS = (
    "native_finish_reason",
    "finish_reason",
    "finishReason",
    "stop_reason",
    "stopReason",
    "done_reason",
    "reason",
)
_WORDS: dict[StopCause, tuple[str, ...]] = {
    "malformed_call": ("malformed_function", "malformed_tool", "unexpected_tool"),
    "length": ("length", "max_token", "max_output", "max_completion", "token_limit", "context_window"),
    "content_filter": (
        *("filter", "safety", "refusal", "recitation", "prohibited", "blocklist", "spii"),
        *("guardrail", "moderation", "sensitive"),
    ),
}
"""In order: Gemini's `function_call_filter: MALFORMED_FUNCTION_CALL` is no content filter."""


def stop_cause(response: Json) -> StopCause | None:
    """None when the model finished, or when the response does not say."""
    if (response.get("promptFeedback") or {}).get("blockReason"):
        return "content_filter"
    reasons = " ".join(_reasons(response)).lower()
    for cause, words in _WORDS.items():
        if any(word in reasons for word in words):
            return cause
    return None


def _reasons(response: Json) -> Iterator[str]:
    places: list[Any] = [response, response.get("incomplete_details")]
    for key in ("choices", "candidates"):
        if isinstance(response.get(key), list):
            places += response[key][:1]
    for place in places:
        if isinstance(place, dict):
            yield from (place[key] for key in _REASON_KEYS if isinstance(place.get(key), str))
