"""The gated study as one would write it on Phoenix's `run_experiment`, for `side_by_side.py` to time.

The suite and the six verdicts are evalkit's, so that both sides do the same work. `--tuned` raises the
concurrency from 3 to 32, lifts the judge's limit of 5 requests a second, and exports all spans in batches.
"""

import argparse
import asyncio
import json
import os
import time
from functools import cache, partial

import openai
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from phoenix.client import AsyncClient
from phoenix.client.resources import experiments
from phoenix.evals import LLM
from phoenix.evals.metrics import ToolSelectionEvaluator
from phoenix.otel import register

from evalkit import stages
from evalkit.models.choice import HOSTED_MODEL
from evalkit.records import NO_TOOL, STAGES, Turn
from evalkit.routing.routers import base, decisions
from evalkit.suites import load_suite
from evalkit.wire import chat, read_request, responses

IMPORT_CPU_SECONDS = time.process_time()
THRESHOLD = 0.7
SUITE = load_suite("toy_store")
CASES = {case.id: case for case in SUITE.cases}
TOOLS = [chat.definition(tool) for tool in SUITE.setup.tools]
OPTIONS = {tool.name: tool.description for tool in SUITE.setup.tools} | {NO_TOOL: base.NO_TOOL_MEANS}
QUESTION = {
    "type": "choice",
    "name": "next_tool",
    "instructions": base.QUESTION,
    "choices": [{"value": name, "description": text} for name, text in OPTIONS.items()],
}


async def tool_choice(client, messages):
    said = read_request({"messages": messages})
    items = [item for exchange in (*said.history, said) for item in responses.messages(exchange)]
    decision = await client.decisions.create(
        model=decisions.MODEL, input=[messages[0], *items], questions=[QUESTION]
    )
    answer = decision.answers[0]
    if answer.type != "choice" or answer.confidence < THRESHOLD:
        return "auto"
    return "none" if answer.choice == NO_TOOL else {"type": "function", "function": {"name": answer.choice}}


def agent(client, toolbox, tracer):
    async def task(input):
        case = CASES[input["id"]]
        session = toolbox.session(case)
        system = {"role": "system", "content": SUITE.setup.system_prompt}
        messages = [system, *case.input.history, {"role": "user", "content": case.input.user_message}]
        for _ in range(8):
            answer = await client.chat.completions.create(
                model=HOSTED_MODEL,
                messages=messages,
                tools=TOOLS,
                tool_choice=await tool_choice(client, messages),
            )
            message = answer.choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                break
            for call in message.tool_calls:
                with tracer.start_as_current_span(call.function.name, openinference_span_kind="tool") as span:
                    span.set_input(call.function.arguments)
                    result = await session.call(call.function.name, json.loads(call.function.arguments), 30)
                    span.set_output(result.text)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
        return {"messages": messages}

    return task


@cache
def scores(case_id, output):
    case, said = CASES[case_id], read_request(json.loads(output))
    parts = {name: getattr(said, name) for name in ("history", "user", "steps")}
    turn = Turn(setup=SUITE.setup_for(case), context=case.context, reply=said.steps[-1].text, **parts)
    return stages.score(turn, case)


def check(stage):
    def evaluate(input, output):
        verdict = scores(input["id"], json.dumps(output)).stages[stage]
        score = {"pass": 1, "fail": 0}.get(verdict.verdict)
        return {"label": verdict.verdict, "score": score, "explanation": verdict.explanation}

    return evaluate


def judge(tuned):
    limit = {"initial_per_second_request_rate": 10_000} if tuned else {}
    voter = ToolSelectionEvaluator(llm=LLM(provider="openai", model=HOSTED_MODEL, **limit), temperature=0.7)

    async def evaluate(input, output):
        calls = [call["function"] for message in output["messages"] for call in message.get("tool_calls", [])]
        asked = {"input": input["message"], "available_tools": str(TOOLS), "tool_selection": str(calls)}
        votes = await asyncio.gather(*(voter.async_evaluate(asked) for _ in range(3)))
        correct = sum(vote.label == "correct" for [vote] in votes) >= 2
        return {"label": "correct" if correct else "incorrect", "score": int(correct)}

    return evaluate


async def main(url, sample, repetitions, tuned):
    if tuned:  # the runner has no option for its own spans, which it exports one blocking request each
        os.environ["OTEL_BSP_MAX_QUEUE_SIZE"] = "100000"
        experiments.SimpleSpanProcessor = partial(BatchSpanProcessor, schedule_delay_millis=500)
    tracing = register(endpoint=f"{url}/v1/traces", batch=tuned, verbose=False)
    OpenAIInstrumentor().instrument(tracer_provider=tracing)
    phoenix = AsyncClient(base_url=url)
    inputs = [{"id": case.id, "message": case.input.user_message} for case in SUITE.sample(sample)]
    dataset = await phoenix.datasets.create_dataset(name=SUITE.name, inputs=inputs)
    async with openai.AsyncOpenAI() as client, SUITE.open() as toolbox:
        await phoenix.experiments.run_experiment(
            dataset=dataset,
            task=agent(client, toolbox, tracing.get_tracer(__name__)),
            evaluators={**{stage: check(stage) for stage in STAGES}, "judge": judge(tuned)},
            repetitions=repetitions,
            **({"concurrency": 32} if tuned else {}),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--sample", type=int, default=100)
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--tuned", action="store_true")
    print(f"{IMPORT_CPU_SECONDS:.1f}", flush=True)
    asyncio.run(main(**vars(parser.parse_args())))
