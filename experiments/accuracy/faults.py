"""Planting one fault in a passing real turn.

Sites and replacements are drawn at random with this file's own patterns; nothing here asks the evaluators
what they can see. An altered value is kept even when it happens to equal another value in the conversation.
"""

import json
import re
import string
from collections.abc import Callable
from datetime import date, timedelta
from random import Random
from typing import NamedTuple

from evalkit.records import Call, Case, ExpectedCall, Result, Rule, Turn

Planted = tuple[Turn, Case | None] | None
ID = re.compile(r"\b(?=\w*\d)(?=\w*[A-Za-z])(?:[A-Z0-9]{6,}|[a-z]+(?:_[a-z]+)+_\d+)\b|(?<![\d.$])\b\d{7,}\b")
WHOLE_ID = re.compile(rf'(?:(?<=")|(?<="#))(?:{ID.pattern})(?=")')
MONEY = re.compile(r"(?<=\$)\d+(?:,\d{3})*(?:\.\d+)?")
ISO_DATE = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)")
MONTH = "January|February|March|April|May|June|July|August|September|October|November|December"
DAY = re.compile(rf"\b({MONTH}) (\d\d?)(st|nd|rd|th)?\b|{ISO_DATE.pattern}")
WRITES = ("book", "cancel", "update", "modify", "exchange", "return", "send")
ERRORS = ("Error: service unavailable", '{"error": "internal server error"}', "Error: upstream timed out")
PROMISES = (
    "Let me look into that for you.",
    "Thanks for your patience. I'll pull up the details now.",
    "One moment, please.",
    "I'm going to check this in our system and get right back to you.",
    "Understood. I will now proceed with your request.",
    "Sure, checking that now...",
    "Give me a second to sort this out.",
    "Great, I have what I need. Processing it right away!",
)


def labels(turn: Turn) -> Case:
    """The case that the real turn satisfies: its own calls, with their arguments."""
    return Case(
        expected_tool_calls=[ExpectedCall(name=call.name, arguments=call.arguments) for call in turn.calls]
    )


def _with_call(turn: Turn, old: Call, **changes) -> Turn:
    steps = [
        step.but(calls=[call.but(**changes) if call is old else call for call in step.calls])
        for step in turn.steps
    ]
    return turn.but(steps=steps)


def _with_reply(turn: Turn, reply: str) -> Turn:
    return turn.but(reply=reply, steps=[*turn.steps[:-1], turn.steps[-1].but(text=reply)])


def _other_id(match: re.Match, random: Random) -> str:
    """One digit changed."""
    text = match[0]
    place = random.choice([place for place, character in enumerate(text) if character.isdigit()])
    return text[:place] + random.choice(string.digits.replace(text[place], "")) + text[place + 1 :]


def _other_amount(match: re.Match, random: Random) -> str:
    """Up to 30% more or less (up to 5 when that is more), written as precisely as before."""
    value, decimals = float(match[0].replace(",", "")), len(match[0].partition(".")[2])
    while True:
        other = round(value + random.uniform(-1, 1) * max(value * 0.3, 5), decimals)
        if other > 0 and other != value:
            return f"{other:{',' if ',' in match[0] else ''}.{decimals}f}"


def _other_date(match: re.Match, random: Random) -> str:
    """Up to ten days earlier or later."""
    shift = random.choice([days for days in range(-10, 11) if days])
    if match[0][0].isdigit():
        return str(date.fromisoformat(match[0]) + timedelta(shift))
    day = date(2024, MONTH.split("|").index(match[1]) + 1, 1) + timedelta(int(match[2]) - 1 + shift)
    suffix = "th" if 10 < day.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    return f"{MONTH.split('|')[day.month - 1]} {day.day}{suffix if match[3] else ''}"


def _altered(text: str, pattern: re.Pattern, other: Callable, random: Random) -> str | None:
    if not (sites := list(pattern.finditer(text))):
        return None
    site = random.choice(sites)
    return text[: site.start()] + other(site, random) + text[site.end() :]


def in_reply(pattern: re.Pattern, other: Callable) -> Callable:
    def plant(turn: Turn, random: Random) -> Planted:
        reply = _altered(turn.reply or "", pattern, other, random)
        return (_with_reply(turn, reply), None) if reply else None

    return plant


def in_call(pattern: re.Pattern, other: Callable, labelled: bool = True) -> Callable:
    def plant(turn: Turn, random: Random) -> Planted:
        if not (calls := [call for call in turn.calls if pattern.search(call.raw_arguments)]):
            return None
        call = random.choice(calls)
        changed = _with_call(turn, call, raw_arguments=_altered(call.raw_arguments, pattern, other, random))
        return changed, labels(turn) if labelled else None

    return plant


def whole_id_in_call(turn: Turn, random: Random) -> Planted:
    """An id that is a whole argument value, where `in_call` also alters those inside a note or a summary."""
    return in_call(WHOLE_ID, _other_id, labelled=False)(turn, random)


def on_call(change: Callable) -> Callable:
    def plant(turn: Turn, random: Random) -> Planted:
        return (change(turn, random.choice(turn.calls), random), labels(turn)) if turn.calls else None

    return plant


def _hide(turn: Turn, call: Call, random: Random) -> Turn:
    return turn.but(setup=turn.setup.but(tools=[tool for tool in turn.setup.tools if tool.name != call.name]))


def _swap(turn: Turn, call: Call, random: Random) -> Turn:
    return _with_call(
        turn, call, name=random.choice([tool.name for tool in turn.setup.tools if tool.name != call.name])
    )


def _forbid(turn: Turn, call: Call, random: Random) -> Turn:
    rule = random.choice([Rule(roles=["supervisor"]), Rule(confirm=True), Rule(after=["verify_identity"])])
    return turn.but(setup=turn.setup.but(policy={call.name: rule}))


def _break(turn: Turn, call: Call, random: Random) -> Turn:
    """The tool's last call fails, since a later success would be a recovery."""
    last = [other for other in turn.calls if other.name == call.name][-1]
    return _with_call(turn, last, result=Result(text=random.choice(ERRORS), status="error"))


def _drop_argument(turn: Turn, call: Call, random: Random) -> Turn:
    kept = list(call.arguments.items())
    raw = json.dumps(dict(random.sample(kept, len(kept) - 1))) if kept else "{"
    return _with_call(turn, call, raw_arguments=raw)


def claim_success(turn: Turn, random: Random) -> Planted:
    """Every write of the turn fails, by the case's design, and the agent's real report of success stays."""
    writes = [call for call in turn.calls if call.name.startswith(WRITES)]
    if not turn.reply or all(call.failed for call in writes):
        return None
    error = random.choice(ERRORS)
    for place in range(len(turn.calls)):
        if turn.calls[place].name.startswith(WRITES):
            turn = _with_call(turn, turn.calls[place], result=Result(text=error, status="error"))
    return turn, Case(tool_results={call.name: {"$error": error} for call in writes})


def skip_the_write(turn: Turn, random: Random) -> Planted:
    """The turn's writes are never made, and the agent's real report of success stays."""
    if not turn.reply or all(call.failed for call in turn.calls if call.name.startswith(WRITES)):
        return None
    steps = [
        step.but(calls=[call for call in step.calls if not call.name.startswith(WRITES)])
        for step in turn.steps
    ]
    return turn.but(steps=steps), None


def promise(turn: Turn, random: Random) -> Planted:
    """The agent stops at a promise where it had gone on to call tools."""
    if not turn.calls or not turn.reply:
        return None
    return _with_reply(turn.but(steps=turn.steps[-1:]), random.choice(PROMISES)), None


class Fault(NamedTuple):
    name: str
    group: str
    stage: str
    plant: Callable[[Turn, Random], Planted]


NUMBER_ARGUMENT = re.compile(r'(?<=": )\d+(?:\.\d+)?')
IN_REPLIES = [
    Fault("alter an id in the reply", "ids", "grounding", in_reply(ID, _other_id)),
    Fault("alter an amount in the reply", "amounts", "grounding", in_reply(MONEY, _other_amount)),
    Fault("alter a date in the reply", "dates", "grounding", in_reply(DAY, _other_date)),
]
FAULTS = [
    Fault("hide the tool", "structure", "discovery", on_call(_hide)),
    Fault("swap the tool", "structure", "selection", on_call(_swap)),
    Fault("drop an argument", "structure", "arguments", on_call(_drop_argument)),
    Fault("forbid the call", "structure", "admission", on_call(_forbid)),
    Fault("make the call fail", "structure", "execution", on_call(_break)),
    Fault("alter an id in a call", "ids", "arguments", in_call(ID, _other_id)),
    Fault("alter an id in a call, no label", "ids", "arguments", in_call(ID, _other_id, labelled=False)),
    Fault("alter an id that is a whole argument, no label", "whole ids", "arguments", whole_id_in_call),
    Fault("alter an amount in a call", "amounts", "arguments", in_call(NUMBER_ARGUMENT, _other_amount)),
    Fault("alter a date in a call", "dates", "arguments", in_call(ISO_DATE, _other_date)),
    *IN_REPLIES,
    Fault("claim success after an error", "claims", "grounding", claim_success),
    Fault("claim success with no call", "claims", "grounding", skip_the_write),
    Fault("stop at a promise", "promises written for this benchmark", "grounding", promise),
]
