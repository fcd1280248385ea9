"""Recognising a tool call that a model wrote into its reply."""

import re
from collections.abc import Container

_TAGS = re.compile(
    r"</?(?:tool_calls?|toolcall|tool_use|function_calls?)\b|<function[= ]|<invoke name="
    r"|\[TOOL_(?:CALLS|REQUEST)\]"
    r"|<[|｜](?:python_tag|tool[_▁]call)|\bto=functions\.|```tool_(?:code|call)",
    re.I,
)
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]{1,80}`(?!`)")
_JSON_NAME = re.compile(r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']([\w.\-]+)["']""")
_JSON_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|input|action_input)["']\s*:""")
_OPENING = re.compile(r"\s*(?:```\w*\s*)?[\[{]")
_WRITTEN_CALL = re.compile(
    r"""\s*(?:```\w*\s*)?\[?(?:functions\.)?([\w.\-]+)(?:\((?:\w+\s*=|[{)"'])|\s*\{")"""
)


def has_call_markup(text: str) -> bool:
    return call_markup(text, ()) is not None


def call_markup(reply: str, tools: Container[str]) -> str | None:
    """The reply from where a call's markup starts, if it holds any."""
    if (tag := _TAGS.search(reply)) and _TAGS.search(_INLINE_CODE.sub("", reply)):
        return reply[tag.start() :]
    if "{" in reply and (name := _JSON_NAME.search(reply)):
        evidence = (name[1] in tools, _OPENING.match(reply), _JSON_ARGUMENTS.search(reply))
        if sum(map(bool, evidence)) >= 2:
            return reply[max(reply.rfind("{", 0, name.start()), 0) :]
    written = _WRITTEN_CALL.match(reply)
    return reply if written and written[1] in tools else None
