"""What the stand-in provider "thinks": a fixed rule, so that the same request always gets the same answer."""

import json
import re

from evalkit._util.hashing import digest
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

    def vote(self, prompt, number):
        sound = "(failed)" not in prompt
        why = f"Vote {number}."
        label = {"label": "correct" if sound else "incorrect", "explanation": why}
        return json.dumps(
            {"why": why, "tool_choice": True, "arguments": True, "use_of_result": sound, **label}
        )
