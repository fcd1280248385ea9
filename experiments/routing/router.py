"""How often a router alone takes a turn through the right tools.

    python experiments/routing/router.py [SUITE] [--router NAME] [--model NAME]

With no suite it plays the embedding router's development requests. Arguments come from the labels.
"""

import argparse
import asyncio
import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import yaml

from evalkit import stages, suites, wire
from evalkit.models.pool import Pool
from evalkit.records import NO_TOOL, Call, Case, Exchange, Result, Rule, Setup, Step, Tool, Turn
from evalkit.routing import make_router

MOST_STEPS = 6


async def play(router, turn, call):
    """Follow the router's picks until it says "no tool" or refuses."""
    for _ in range(MOST_STEPS):
        decision = await router.decide(turn, turn.setup.tools)
        turn.steps.append(Step(decision=decision))
        if decision.choice in (NO_TOOL, None):
            turn.reply = turn.steps[-1].text = "Done."
            return turn
        turn.steps[-1].calls.append(await call(decision.choice, turn))
    turn.ending = "step_limit"
    return turn


def setup_of(domain):
    def tool(entry):
        required = entry.get("required", {})
        properties = {name: {"type": "string", "description": text} for name, text in required.items()}
        schema = {"type": "object", "properties": properties, "required": list(required)}
        described = {key: entry[key] for key in ("name", "description", "examples") if key in entry}
        return Tool(**described, parameters=schema)

    return Setup(
        tools=[tool(entry) for entry in domain["tools"]],
        policy={entry["name"]: Rule(side_effects="side_effects" in entry) for entry in domain["tools"]},
        no_tool_examples=domain.get("no_tool_examples", []),
    )


async def development(router):
    for name, domain in yaml.load(
        Path(__file__).with_name("requests.yaml").read_text(), yaml.BaseLoader
    ).items():
        setup, results = (
            setup_of(domain),
            {tool["name"]: json.dumps(tool["result"]) for tool in domain["tools"]},
        )

        async def call(tool, turn, results=results):
            code = re.findall(r"\w+-\d+", turn.user)[len(turn.calls) :][:1]
            return Call(name=tool, raw_arguments=json.dumps({"id": code}), result=Result(text=results[tool]))

        for message, picks, *earlier in domain["requests"]:
            history = [
                Exchange(
                    user=user,
                    reply=reply,
                    steps=[Step(calls=[await call(tool, Turn())])] if tool in results else [],
                )
                for user, tool, reply in (earlier[0] if earlier else [])
            ]
            turn = await play(router, Turn(setup=setup, user=message, history=history), call)
            yield name, turn, [call.name for call in turn.calls] == picks


def arguments_for(tool: Tool, case: Case, turn: Turn):
    """The label's plain values; any other required argument is the latest identifier seen, or the message."""
    labels = [call.arguments or {} for call in case.expected_calls or [] if call.name == tool.name]
    label = (labels[sum(call.name == tool.name for call in turn.calls) :] or [{}])[0]
    seen = re.findall(r"\b[A-Z]\d+\b", " ".join([*(call.result.text for call in turn.calls), turn.user]))
    filled = {
        name: seen[0] if name.endswith("_id") and seen else turn.user
        for name in tool.parameters.get("required", [])
    }
    return filled | {name: value for name, value in label.items() if not isinstance(value, dict)}


async def held_out(router, name):
    suite = suites.load_suite(name)
    async with suite.open() as toolbox:
        for case in suite.cases:
            session, setup = toolbox.session(case), suite.setup_for(case)

            async def call(tool, turn, case=case, session=session):
                arguments = arguments_for(turn.setup.tools_by_name[tool], case, turn)
                result = await session.call(tool, arguments, 10)
                return Call(name=tool, raw_arguments=json.dumps(arguments), result=result)

            messages = [*case.input.history, {"role": "user", "content": case.input.user_message}]
            history = wire.read_request({"messages": messages}).history
            turn = Turn(setup=setup, user=case.input.user_message, history=history, context=case.context)
            verdict = stages.score(await play(router, turn, call), case).stages["selection"].verdict
            if verdict != "skip":
                yield case.tags[0] if case.tags else "", turn, verdict == "pass"


async def main(args):
    tally = defaultdict(Counter)
    async with Pool() as pool:
        router = make_router(args.router, await pool.provider(args.model) if args.model else None)
        async for kind, turn, right in held_out(router, args.suite) if args.suite else development(router):
            sure = "confidence from 0.7" if turn.confidence >= 0.7 else "confidence under 0.7"
            for group in ("all", sure, kind):
                tally[group].update(right=int(right), turns=1)
    print(json.dumps(dict(sorted(tally.items())), indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?")
    parser.add_argument("--router", default="embedding")
    parser.add_argument("--model", help="for a router that asks one")
    asyncio.run(main(parser.parse_args()))
