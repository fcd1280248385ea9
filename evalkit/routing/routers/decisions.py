"""OpenAI's Decisions API, asked one `choice` question."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalkit.records import NO_TOOL, BadInputError, Conversation, Decision, Json, Tool, Usage
from evalkit.routing.routers.base import DECISIONS_CAPACITY, NO_TOOL_MEANS, QUESTION, Router, decision
from evalkit.wire import responses

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

MODEL = "gpt-6-luna"


class DecisionsRouter(Router):
    name = "decisions"

    def __init__(self, provider: "Provider") -> None:
        self.provider = provider

    async def decide(self, conversation: Conversation, tools: list[Tool]) -> Decision:
        if not tools:  # the API refuses a question with one option
            return decision(self.name, {NO_TOOL: 1.0}, tools, Usage(), "no tool is offered")
        if len(tools) > DECISIONS_CAPACITY:
            raise BadInputError(
                f"the decisions router takes {DECISIONS_CAPACITY} tools and was given {len(tools)}; "
                "add a --shortlist"
            )
        options = {tool.name: tool.description for tool in tools} | {NO_TOOL: NO_TOOL_MEANS}
        choices = [{"value": name, "description": text or name} for name, text in options.items()]
        question = {"type": "choice", "name": "next_tool", "instructions": QUESTION, "choices": choices}
        body = {"model": MODEL, "input": list(_items(conversation)) or "", "questions": [question]}
        reply = await self.provider.post("/decisions", body)
        answer = (reply.body.get("answers") or [{}])[0]
        if answer.get("choice") not in list(options):
            note = "the router refused" if answer.get("type") == "refusal" else "the answer named no option"
            return Decision(router=self.name, note=note, usage=reply.usage)
        given = {item["value"]: item["probability"] for item in answer.get("probabilities") or []}
        return Decision(
            router=self.name,
            choice=answer["choice"],
            confidence=answer.get("confidence"),
            probabilities={option: given.get(option, 0.0) for option in options},
            usage=reply.usage,
        )


def _items(conversation: Conversation) -> Iterator[Json]:
    """An output names its call by id, and exchanges may reuse ids, so each exchange's get a prefix."""
    if prompt := conversation.setup.system_prompt:
        yield {"role": "system", "content": prompt}
    for number, exchange in enumerate((*conversation.history, conversation)):
        ids: dict[str, str] = {}
        for item in responses.messages(exchange):
            if "call_id" in item:
                item["call_id"] = ids.setdefault(item["call_id"], f"call_{number}_{len(ids)}")
            yield item
