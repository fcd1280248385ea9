"""What an error means, in the words that providers are reported to use and in others."""

import json

import pytest

from evalkit.models.errors import (
    MalformedCallError,
    NeedsResponsesError,
    NotServedError,
    RejectedError,
    TransientError,
)
from evalkit.models.failures import ErrorBody, Origin
from evalkit.records import BadInputError, IncompleteError
from evalkit.wire.stops import stop_cause

WRITTEN = '<function=get_order>{"id": </function>'
GROQ = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": WRITTEN}


def meaning(status, error, tools=True):
    body = error if isinstance(error, list) else {"error": error}
    request = {"model": "m", "tools": [{}] if tools else []}
    return ErrorBody(status, body, {}).as_error(Origin("host", "KEY", "URL"), "/chat/completions", request)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, GROQ),
        (200, GROQ | {"status_code": 400}),
        (400, {"message": "tool call validation failed: parameters for tool x did not match schema"}),
        (500, "error parsing tool call: raw='{\"id\": ]', err=invalid character ']'"),
        (500, {"message": "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]"}),
        (500, {"message": "Failed to parse input at pos 13: <tool_call>\n<function=write>"}),
        (400, {"message": "Provider returned error", "metadata": {"raw": json.dumps({"error": GROQ})}}),
        (400, {"message": f"BadRequestError: GroqException - {json.dumps({'error': GROQ})}"}),
        (424, {"message": "Model produced invalid sequence as part of ToolUse."}),
        (422, {"message": "The model's function call could not be decoded."}),
        (502, {"message": "bad output", "code": "malformed_tool_call"}),
        (400, {"message": "The model generated invalid tool_calls; ids and results are not available."}),
        (500, {"message": "The model emitted a tool call that is not well-formed JSON"}),
        (500, "Unable to extract a function call from the model output"),
        (500, "XML syntax error on line 3: element <function> closed by </parameter>"),
        (422, "Invalid tool generation. Try updating the prompt or tool definitions"),
        (502, "No tool name was found in the model's response"),
    ],
)
def test_a_call_that_the_provider_cannot_read_is_the_models_failure(status, error):
    assert type(meaning(status, error)) is MalformedCallError


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Tool call id was c1 but must be a-z, A-Z, 0-9.", "type": "invalid_function_call"},
        {"message": "Not the same number of function calls and responses", "type": "invalid_request_error"},
        {"message": "Function call is missing a thought_signature.", "status": "INVALID_ARGUMENT"},
        {"message": "Invalid schema for function 'x': in context=()", "code": "invalid_function_parameters"},
        {"message": "Invalid 'messages[2].tool_calls': empty array."},
        {"message": "Invalid parameter: messages with role 'tool' must be a response to 'tool_calls'."},
        {"message": "messages.1: `tool_use` ids were found without `tool_result` blocks"},
        {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser'},
        {"message": "Invalid request: tool use is not supported by this model"},
        {"message": "Thinking may not be enabled when tool_choice forces tool use."},
        {"message": "Invalid request: forced tool use cannot be combined with reasoning."},
        {"message": 'Failed to parse tools: [{"type": "function"}]'},
        {"message": "Could not parse the function declaration."},
        {"message": "Failed to deserialize the request body: unknown tool type"},
        {"message": "The thinking budget exceeded max_tokens."},
        {"message": "Unknown field", "details": {"generation_config": "bad"}},
    ],
)
def test_a_fault_in_the_request_is_not_blamed_on_the_model(error):
    assert type(meaning(400, error)) is RejectedError


def test_a_reply_that_breaks_its_schema_is_no_malformed_call():
    error = {"message": "Failed to generate JSON.", "code": "json_validate_failed", "failed_generation": "{"}
    assert type(meaning(400, error, tools=False)) is RejectedError


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, [{"error": {"message": "API key not valid.", "status": "INVALID_ARGUMENT"}}], BadInputError),
        (400, {"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}, BadInputError),
        (403, {"message": "The API key has expired"}, BadInputError),
        (429, {"message": "No.", "type": "insufficient_quota", "code": "other"}, IncompleteError),
        (429, {"message": "No.", "code": "credit_balance_exhausted"}, IncompleteError),
        (400, {"message": "Your credit balance is too low to access the API."}, IncompleteError),
        (429, {"message": "Tokens per day. Please try again in 1h7m2.5s."}, IncompleteError),
        (429, {"message": "Request too large for m"}, RejectedError),
        (429, "This request needs 45000 tokens, more than your limit of 30000 a minute.", RejectedError),
        (429, "A prompt of 9,000 tokens is over the 6,000 tokens per minute limit.", RejectedError),
        (429, "This request needs 4000 tokens, and your limit of 30000 is used up.", TransientError),
        (500, "An error occurred during generation.", TransientError),
        (429, {"message": "On tokens per minute: Limit 30,000, Requested 41,000."}, RejectedError),
        (429, {"message": "Limit 30000, Used 29000, Requested 4000. See /settings/billing"}, TransientError),
        (429, {"message": "You exceeded your current quota, check your billing details."}, TransientError),
        (404, {"message": "This model is only supported in v1/responses."}, NeedsResponsesError),
        (
            404,
            {"message": "The API deployment does not exist.", "code": "DeploymentNotFound"},
            NotServedError,
        ),
        (500, {"message": "The server had an error."}, TransientError),
        (503, {"message": "The tool call parser failed to start."}, TransientError),
        (529, {"message": "Overloaded", "type": "overloaded_error"}, TransientError),
    ],
)
def test_what_an_error_means(status, error, kind):
    assert type(meaning(status, error)) is kind


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ([{"error": {"message": "Quota.", "details": [{"@type": "RetryInfo", "retryDelay": "37s"}]}}], 37),
        ({"message": "Slow down.", "retry_after_ms": 250}, 0.25),
        ({"message": "Please try again in 1m2.5s. Visit our site."}, 62.5),
        ({"message": "Please retry after 20 seconds."}, 20),
        ({"message": "Rate limit reached. Please try again in 644ms."}, 0.644),
    ],
)
def test_the_wait_may_be_in_the_body(error, seconds):
    assert meaning(429, error).retry_after == pytest.approx(seconds)


def test_a_missing_scope_is_named_and_no_part_of_a_key_is():
    assert "api.responses.write" in str(meaning(401, {"message": "Missing scopes: api.responses.write."}))
    assert "wxyz" not in str(meaning(401, {"message": "Incorrect API key provided: abcd****wxyz."}))


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"choices": [{"finish_reason": "stop"}]}, None),
        ({"choices": [{"finish_reason": "model_length"}]}, "length"),
        ({"choices": [{"finish_reason": "content_filter: SAFETY"}]}, "content_filter"),
        ({"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]}, "malformed_call"),
        ({"incomplete_details": {"reason": "max_output_tokens"}}, "length"),
        ({"stop_reason": "refusal"}, "content_filter"),
        ({"candidates": [{"finishReason": "MAX_TOKENS"}]}, "length"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
    ],
)
def test_why_a_model_stopped(response, cause):
    assert stop_cause(response) == cause


@pytest.mark.parametrize(
    ("sent", "kind"), [({"tool_choice": "required"}, RejectedError), ({}, TransientError)]
)
def test_a_server_fault_that_names_the_pin_is_a_refusal(sent, kind):
    body = ErrorBody(500, {"error": "named tool choice is not supported"}, {})
    assert type(body.as_error(Origin("host", "KEY", "URL"), "/responses", {"tools": [{}], **sent})) is kind


def test_messages_advise_on_scopes_and_can_be_continued():
    assert "give the key those permissions" in str(meaning(401, "Missing scopes: model.request"))
    assert str(meaning(402, "Top up.")).endswith("Top up")
