"""Gemini's `generateContent`, which ADK speaks too. A part is named by its one key, in either case."""

from typing import Any

from evalkit.records import Json
from evalkit.wire.content import (
    HostedCall,
    Part,
    ToolOutput,
    Unobserved,
    either_case,
    listed,
    make_call,
)

_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")


def read_part(kind: str, part: Json) -> list[Part] | None:
    if kind:
        return None
    if call := either_case(part, "functionCall"):
        return [make_call(call.get("id"), call.get("name"), call.get("args"))]
    if answer := either_case(part, "functionResponse"):
        complete = not answer.get("parts")  # images and files
        return [ToolOutput(answer.get("id"), answer.get("name"), answer.get("response"), complete=complete)]
    if part.get("thought"):
        return []
    if isinstance(part.get("text"), str):
        return [part["text"]]
    if either_case(part, "inlineData") or either_case(part, "fileData"):
        return [Unobserved("file")]
    if code := either_case(part, "executableCode"):
        return [HostedCall(make_call("", "code_execution", code))]
    if ran := either_case(part, "codeExecutionResult"):
        failed = ran.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        return [ToolOutput("", "code_execution", ran.get("output") or "", failed)]
    filled = {key for key, value in part.items() if value is not None}
    return [] if filled and filled <= {"thoughtSignature", "thought_signature"} else None


def response_messages(response: Json) -> list[Json] | None:
    if "candidates" in response:
        candidates = listed(response["candidates"], "`candidates`")[:1]
    elif isinstance(response.get("content"), dict) and "parts" in response["content"]:
        candidates = [response]  # ADK keeps one candidate alone
    else:
        return None
    said = []
    for candidate in candidates:
        parts = list((candidate.get("content") or {}).get("parts") or ())
        if either_case(candidate, "groundingMetadata"):
            parts.insert(0, Unobserved("search results"))
        said.append({"role": "model", "parts": parts})
    return said


def join_stream(chunks: list[Json]) -> Json | None:
    """The body that these chunks add up to; empty when they stop early; None for another dialect's."""
    candidates = [chunk["candidates"][0] for chunk in chunks if chunk.get("candidates")]
    if not candidates:
        return None
    if not any(either_case(candidate, "finishReason") for candidate in candidates):
        return {}
    parts: list[Json] = []
    for candidate in candidates:
        for part in (candidate.get("content") or {}).get("parts") or ():
            if parts and _is_words(part) and _is_words(parts[-1]):
                parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
            else:
                parts.append(part)
    return chunks[-1] | {"candidates": [candidates[-1] | {"content": {"role": "model", "parts": parts}}]}


def _is_words(part: Json) -> bool:
    return isinstance(part.get("text"), str) and not part.get("thought")


def declared_tools(group: Json) -> list[Json] | None:
    """The functions in one entry of `tools`, with JSON Schemas; None when it declares none."""
    declarations = either_case(group, "functionDeclarations")
    if declarations is None:
        return None
    tools = []
    for declared in listed(declarations, "`functionDeclarations`"):
        schema = either_case(declared, "parametersJsonSchema") or _json_schema(declared.get("parameters"))
        tools.append({**declared, "parameters": schema})
    return tools


def _json_schema(schema: Any) -> Any:
    """Gemini's schemas follow OpenAPI: types in capitals, `nullable`, and counts as text."""
    if not isinstance(schema, dict):
        return schema
    result = {key: value for key, value in schema.items() if value is not None}
    if "properties" in result:
        result["properties"] = {name: _json_schema(item) for name, item in result["properties"].items()}
    if "items" in result:
        result["items"] = _json_schema(result["items"])
    for key in _COUNTS:
        if either_case(schema, key) is not None:
            result[key] = int(either_case(schema, key))
    kind = result.pop("type", None)
    nullable = result.pop("nullable", False)
    if options := either_case(schema, "anyOf"):  # ADK puts one option's type beside them all
        result.pop("any_of", None)
        result["anyOf"] = [_json_schema(option) for option in options]
        if nullable:
            result["anyOf"].append({"type": "null"})
    elif isinstance(kind, str) and kind != "TYPE_UNSPECIFIED":
        result["type"] = [kind.lower(), "null"] if nullable else kind.lower()
    return result
