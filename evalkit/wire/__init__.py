"""The dialects in which models are spoken to. The bridge, the gate, the providers and the logs share them.

There is one module for each dialect, and it holds all that is known of it:

    chat, responses, anthropic, gemini, bedrock     the providers' APIs
    langchain, pydantic_ai, ai_sdk, sharegpt        messages as frameworks and data sets store them

A dialect's module defines those of these functions that it needs. A reader returns None for a shape that is
not its own, so callers never name the dialect that they read.

    read_message, read_part            listed in `messages`, which gives `Message`s made of `Part`s
    response_messages, join_stream     listed in `bodies`, which reads whole requests and responses
    declared_tools                     called by `tools`, which reads tool definitions

The APIs that evalkit also speaks have a subclass of `dialect.Dialect` in their module, listed in `apis`. It
writes and rewrites requests and responses for the built-in loop, the variants, the bridge and the gate.

A dialect imports `content` and `dialect`, and never the modules that list it. Rules that hold in every
dialect are written once: `transcript` makes steps and pairs results with calls, `results` says what a failed
result is, `tools` says what an output tool or a hand-off is, and `responses.ResponseChain` follows
`previous_response_id`.
"""

from evalkit.wire import chat, responses
from evalkit.wire.bodies import read_request, read_response
from evalkit.wire.results import read_result
from evalkit.wire.tools import read_tool

__all__ = ["chat", "read_request", "read_response", "read_result", "read_tool", "responses"]
