"""The chat model is asked to name the next tool, and its token probabilities are shared among the names.

Reading only the first token fails in three ways. Names often start alike (`get_order`, `get_product`);
letters or numbers in their place bring a bias for the first of the list; and much of a small model's
probability goes to words that are no option. So the names are followed token by token, and what leads to
no name is dropped.
"""

import math
import re
from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from evalkit.models.errors import RejectedError
from evalkit.records import NO_TOOL, BadInputError, Conversation, Decision, Json, Tool
from evalkit.routing.english import NO_TOOL_EXAMPLES
from evalkit.routing.routers.base import NO_TOOL_MEANS, QUESTION, Router, decision

if TYPE_CHECKING:
    from evalkit.models.provider import Provider
    from evalkit.models.sharing import Answer

_REPLY = "reply"
"""How the prompt spells NO_TOOL: small models take up a verb more readily than "none"."""
_DECORATION = " \n\t`'\"*"
_LONGEST_RESULT = 600
_MOST_SHOTS = 12


class LogprobsRouter(Router):
    name = "logprobs"

    def __init__(self, provider: "Provider") -> None:
        self.provider = provider
        self._limits = {"max_tokens": 24, "top_logprobs": 20}

    async def decide(self, conversation: Conversation, tools: list[Tool]) -> Decision:
        spelt = {tool.name: tool.name for tool in tools}
        reply = _REPLY if _REPLY not in spelt else NO_TOOL
        answer = await self._ask(_messages(conversation, tools, reply))
        choice = answer.body["choices"][0]
        tokens = (choice.get("logprobs") or {}).get("content")
        if not tokens and choice.get("message", {}).get("content"):
            raise BadInputError(f"{self.provider.model} returns no logprobs; choose another --router")
        shares = share_out(tokens or [], [*spelt, reply])
        weights = {NO_TOOL if name == reply else name: share for name, share in shares.items()}
        repeats = Counter((call.name, call.raw_arguments) for call in conversation.calls)
        for name in {name for (name, _), times in repeats.items() if times > 1} & weights.keys():
            weights[NO_TOOL] = weights.get(NO_TOOL, 0.0) + weights.pop(name)  # a third time would be a loop
        if not (total := sum(weights.values())):
            return Decision(router=self.name, note="the answer named no option", usage=answer.usage)
        return decision(
            self.name, weights, tools, answer.usage, f"{total:.0%} of the probability named an option"
        )

    async def _ask(self, messages: list[Json]) -> "Answer":
        """Servers differ in what they call the length limit, and in how many alternatives they will give."""
        while True:
            limits = self._limits
            body = {"model": self.provider.model, "messages": messages, "temperature": 0, "logprobs": True}
            try:
                return await self.provider.post("/chat/completions", body | limits)
            except RejectedError as error:
                said = f"{error.param} {error}"
                if "max_tokens" in said and "max_tokens" in limits and "max_completion_tokens" in said:
                    self._limits = {"max_completion_tokens": 24, "top_logprobs": limits["top_logprobs"]}
                elif "logprobs" in said and limits["top_logprobs"] > 5:
                    self._limits = limits | {"top_logprobs": 5}
                elif "logprobs" in said:
                    raise BadInputError(f"the logprobs router cannot use this model: {error}") from None
                else:
                    raise


def share_out(tokens: list[Json], names: list[str]) -> dict[str, float]:
    """Each name's probability. A branch that the model did not take is split among the names that it fits."""
    shares: dict[str, float] = defaultdict(float)
    written, reach, fitting = "", 1.0, names
    for token in tokens:
        others = {each["token"]: each["logprob"] for each in token.get("top_logprobs") or []}
        for text, logprob in others.items():
            if text != token["token"]:
                found = _fitting(written + text, fitting) if (written + text).strip(_DECORATION) else []
                for name in found:
                    shares[name] += reach * math.exp(logprob) / len(found)
        written, reach = written + token["token"], reach * math.exp(token["logprob"])
        fitting = _fitting(written, fitting)
        if len(fitting) < 2:
            break
    ended = [name for name in fitting if name.casefold() == written.strip(_DECORATION).casefold()]
    for name in (ended or fitting) if written.strip(_DECORATION) else []:
        shares[name] += reach / len(ended or fitting)
    return dict(shares)


def _fitting(written: str, names: list[str]) -> list[str]:
    """The names that start with what is written, or that it spells out in full before some other sign."""
    start = written.lstrip(_DECORATION).casefold()
    return [
        name
        for name in names
        if name.casefold().startswith(start)
        or (start.startswith(name.casefold()) and not re.match(r"[\w-]", start[len(name) :]))
    ]


def _messages(conversation: Conversation, tools: list[Tool], reply: str) -> list[Json]:
    """All but the last message is the same at every step, so the server can cache it."""
    menu = [f"{tool.name}: {tool.description}" for tool in tools] + [f"{reply}: {NO_TOOL_MEANS}"]
    rules = "You route an assistant's requests. Answer with one name from this list and nothing else."
    prompt = conversation.setup.system_prompt
    brief = [f"The assistant's instructions: {prompt}"] if prompt else []
    messages = [{"role": "system", "content": "\n".join([*brief, rules, *menu])}]
    for lines, name in _shots(conversation, tools, reply):
        messages += [_question(lines), {"role": "assistant", "content": name}]
    lines = []
    for exchange in (*conversation.history[-3:], conversation):
        lines.append(f"User: {exchange.user}")
        for call in exchange.calls:
            result = call.result.text[:_LONGEST_RESULT] if call.result else ""
            lines.append(f"Called {call.name} {call.raw_arguments}. Result: {result}")
        lines += [f"Assistant: {exchange.reply}"] if exchange.reply else []
    return [*messages, _question(lines)]


def _question(lines: list[str]) -> Json:
    return {"role": "user", "content": "\n".join([*lines, QUESTION])}


def _shots(conversation: Conversation, tools: list[Tool], reply: str) -> list[tuple[list[str], str]]:
    """An example request for each tool, and for replying: to small talk, and with a result in hand."""
    shown = [tool for tool in tools if tool.examples][:_MOST_SHOTS]
    shots = [([f"User: {tool.examples[0]}"], tool.name) for tool in shown]
    shots.insert(
        len(shots) // 2, ([f"User: {[*conversation.setup.no_tool_examples, *NO_TOOL_EXAMPLES][0]}"], reply)
    )
    for tool in shown[:1]:
        done = f'Called {tool.name} {{}}. Result: {{"ok": true}}'
        shots.append(([f"User: {tool.examples[-1]}", done], reply))
    return shots
