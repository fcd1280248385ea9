"""Short ways to write a turn for the stages."""

import json

from evalkit.records import Call, Case, Exchange, Result, Setup, Step, Tool, Turn
from evalkit.stages import score

OPEN = {"type": "object", "additionalProperties": True}


def call(name, arguments=None, result=None, **how):
    """A call and its result: JSON data, text, or with `status="error"` a failure."""
    text = result if isinstance(result, str) else json.dumps({"ok": True} if result is None else result)
    raw = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return Call(name=name, raw_arguments=raw, result=Result(text=text, **how))


def broken(name, arguments=None, text="Error: service unavailable", **how):
    return call(name, arguments, text, status="error", **how)


def exchange(user, *calls, reply="Here you go."):
    """One step for each call, or for each list of parallel calls."""
    steps = [
        one if isinstance(one, Step) else Step(calls=one if isinstance(one, list) else [one]) for one in calls
    ]
    return Exchange(user=user, steps=steps + ([] if reply is None else [Step(text=reply)]), reply=reply)


def turn(user, *calls, reply="Here you go.", tools=None, policy=None, prompt="", language="en", **fields):
    """`tools` holds definitions, or the names of tools that take anything."""
    listed = tools and [
        tool if isinstance(tool, Tool) else Tool(name=tool, parameters=OPEN) for tool in tools
    ]
    setup = Setup(tools=listed, policy=policy or {}, system_prompt=prompt, language=language)
    return Turn(**dict(exchange(user, *calls, reply=reply)) | fields, setup=setup)


def said(stage, scored_turn, **labels):
    """The stage's reason code, that of its first doubt, or else its verdict."""
    verdict = score(scored_turn, Case(**labels) if labels else None).stages[stage]
    assert verdict.verdict != "error", verdict.explanation
    if verdict.doubted:
        return verdict.doubts[0].reason
    return verdict.reason or verdict.verdict
