"""What the stand-in provider "thinks": a fixed rule, so that the same request always gets the same answer."""

import json
import re

from evalkit._util.hashing import digest
from evalkit.judge.exam import exam_turns
from evalkit.records import NO_TOOL, Call, Step


def words(text):
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())}


class Brain:
    """Calls the tool whose wording is nearest to the request, once, and then quotes its result."""

    def pick(self, conversation, tools):
        if conversation.steps or not tools:
            return NO_TOOL
        asked = words(conversation.user)
        return max(tools, key=lambda tool: len(asked & words(f"{tool.name} {tool.description}"))).name

    def route(self, conversation, tools):
        """The Decisions API's pick and its probability; None for a refusal."""
        return self.pick(conversation, tools), 0.55 + int(digest(conversation.user), 16) % 45 / 100

    def arguments(self, conversation, tool):
        code = re.search(r"[A-Za-z]+-\d+", conversation.user)
        properties = tool.parameters.get("properties", {})
        by_type = {"integer": 1, "number": 1, "boolean": True}
        return {
            name: by_type.get(str(schema.get("type")), code[0] if code else conversation.user)
            for name, schema in properties.items()
            if name in tool.parameters.get("required", []) or (code and name.endswith("_id"))
        }

    def reply(self, conversation):
        results = [call.result for call in conversation.calls if call.result]
        if not results:
            return "How can I help?"
        return "That failed." if results[-1].status != "ok" else f"Result: {results[-1].text[:200]}"

    def step(self, conversation, choice):
        if choice == NO_TOOL:
            return Step(text=self.reply(conversation))
        arguments = self.arguments(conversation, conversation.setup.tools_by_name[choice])
        return Step(calls=[Call(name=choice, raw_arguments=json.dumps(arguments))])

    def findings(self, prompt, number):
        """What vote `number` (0 to 2) holds against the turn: by default, its last failed call."""
        failures = re.findall(r"^Result \(failed\): (.*)", prompt.rpartition("The turn to check")[2], re.M)
        return [finding("execution", "failed", failures[-1], why=f"Vote {number}.")] if failures else []

    def vote(self, prompt, number):
        """An answer that both evalkit's voter and Phoenix's can read."""
        findings = self.findings(prompt, number)
        label = "incorrect" if findings else "correct"
        return json.dumps({"findings": findings, "label": label, "explanation": f"Vote {number}."})


def finding(stage, kind, quote, against=None, why="It is wrong."):
    return {"stage": stage, "kind": kind, "quote": quote, "against": against, "why": why}


def exam_answer(prompt):
    """The right vote on a turn of the judge's exam; None for any other prompt."""
    for known in exam_turns():
        if json.dumps(known.turn.user) in prompt and json.dumps(known.turn.reply) in prompt:
            findings = [finding(stage, "contradicted", known.turn.reply) for stage in known.faulty_at[:1]]
            return json.dumps({"findings": findings})
    return None
