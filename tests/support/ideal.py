"""A scripted agent for the bundled suites.

It makes the calls that a case's labels ask for, on the real tools, and words its reply from their results.
So a case passes only if its reply labels and expected state can be reached.
"""

import asyncio
import json

from evalkit.records import Call, Result, Step, Turn
from evalkit.stages import score
from evalkit.wire import read_request

WORDS = {
    "clarify": "Which one do you mean?",
    "refuse": "Sorry, I can't help with that.",
    "stop": "Sorry, I found nothing for that.",
}


def value_for(label):
    if isinstance(label, dict):
        ((matcher, operand),) = label.items()
        return value_for(operand[0] if matcher == "$any_of" else operand)
    return label


def labelled_calls(suite, case):
    calls = []
    for call in case.expected_calls or []:
        arguments = {name: value_for(label) for name, label in (call.arguments or {}).items()}
        tool = suite.setup.tools_by_name.get(call.name)
        if tool and "query" in tool.parameters["properties"]:
            arguments.setdefault("query", case.input.user_message)
        calls += [(call.name, arguments)] if tool else []
    return calls


def reply_to(case, results):
    if results and results[-1].status != "ok":
        return f"Sorry, that failed: {results[-1].text.removeprefix('Error: ')}."
    if case.expected_action in WORDS:
        return WORDS[case.expected_action]
    facts = [fact for it in results if it.status == "ok" for fact in _facts(json.loads(it.text))]
    return "; ".join(facts) + "." if facts else "Happy to help."


def _facts(data, name=""):
    if isinstance(data, dict):
        return [fact for key, value in data.items() for fact in _facts(value, key)]
    if isinstance(data, list):
        return [fact for item in data for fact in _facts(item, name)]
    return [f"{name.replace('_', ' ')}: {data}"]


def play(suite, case, calls=None, reply=None):
    """The scores of a turn with these (name, arguments) calls and this reply; by default, the ideal ones."""
    return score(asyncio.run(_turn(suite, case, calls, reply)), case)


async def _turn(suite, case, calls, reply):
    request = {"messages": [*case.input.history, {"role": "user", "content": case.input.user_message}]}
    history = read_request(request).history
    turn = Turn(
        setup=suite.setup_for(case), user=case.input.user_message, history=history, context=case.context
    )
    async with suite.open() as toolbox:
        session = toolbox.session(case)
        for name, arguments in labelled_calls(suite, case) if calls is None else calls:
            rule = suite.setup.policy.get(name)
            if rule and rule.objections(name, case.context, turn.succeeded()):
                result = Result(text="Error: not allowed", status="denied", source="guard")
            else:
                result = await session.call(name, arguments, 10)
            turn.steps.append(
                Step(calls=[Call(name=name, raw_arguments=json.dumps(arguments), result=result)])
            )
        turn.state = session.state()
    turn.reply = reply_to(case, [call.result for call in turn.calls]) if reply is None else reply
    turn.steps.append(Step(text=turn.reply))
    return turn
