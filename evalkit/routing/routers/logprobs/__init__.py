"""The chat model is asked to name the next tool, and its token probabilities are shared among the names.

Reading only the first token fails in three ways. Names often start alike (`get_order`, `get_product`), so
they are followed token by token. Some probability goes to words that are no option, so that is dropped.
And a small model has a favourite answer, so the shares are divided by its mean shares on example requests.
"""

import statistics
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from evalkit.models.errors import ProviderError, RejectedError
from evalkit.records import NO_TOOL, BadInputError, Conversation, Decision, Json, Setup, Tool, Usage
from evalkit.routing.cache import AsyncCache
from evalkit.routing.english import NO_TOOL_EXAMPLES
from evalkit.routing.routers.base import Router, decision
from evalkit.routing.routers.logprobs.prompt import MAX_EXAMPLES, prompt_for
from evalkit.routing.routers.logprobs.token_probabilities import name_probabilities
from evalkit.wire import read_response
from evalkit.wire.apis import CHAT

if TYPE_CHECKING:
    from evalkit.models.provider import Provider
    from evalkit.models.sharing import Answer

_REPLY = "reply"
"""How the prompt spells NO_TOOL, unless a tool has that name."""
_MIN_PRIOR = 0.01


class LogprobsRouter(Router):
    name = "logprobs"

    def __init__(self, provider: "Provider") -> None:
        self.provider = provider
        self._limits = {"max_tokens": 24, "top_logprobs": 20}
        self._priors: AsyncCache[dict[str, float]] = AsyncCache()

    async def prepare(self, setup: Setup) -> None:
        with suppress(ProviderError):  # the turns will ask again, and record the error
            await self._prior(setup)

    async def decide(self, conversation: Conversation, tools: list[Tool]) -> Decision:
        prior = await self._prior(conversation.setup) if tools == conversation.setup.tools else {}
        shares, usage = await self._shares(conversation, tools)
        total = sum(shares.values())
        if not total:
            return Decision(router=self.name, note="the answer named no option", usage=usage)
        weights = {name: share / prior.get(name, 1.0) for name, share in shares.items()}
        repeats = Counter((call.name, call.raw_arguments) for call in conversation.calls)
        for name in {name for (name, _), times in repeats.items() if times > 1} & weights.keys():
            weights[NO_TOOL] = weights.get(NO_TOOL, 0.0) + weights.pop(name)  # a third time would be a loop
        return decision(self.name, weights, tools, usage, f"{total:.0%} of the probability named an option")

    async def _prior(self, setup: Setup) -> dict[str, float]:
        """Each option's mean share over one example of each. A perfect model has them all equal."""
        tools = setup.tools or []
        if not 0 < len(tools) <= MAX_EXAMPLES or any(len(tool.examples) < 2 for tool in tools):
            return {}

        async def measure() -> dict[str, float]:
            requests = {tool.name: tool.examples[1] for tool in tools}  # the prompt shows the first
            requests[NO_TOOL] = [*setup.no_tool_examples, *NO_TOOL_EXAMPLES][1]
            asked = [Conversation(setup=setup, user=request) for request in requests.values()]
            answers = [(await self._shares(each, tools))[0] for each in asked]
            means = {name: statistics.fmean(each.get(name, 0.0) for each in answers) for name in requests}
            return {name: max(mean, _MIN_PRIOR) for name, mean in means.items()}

        return await self._priors.get(setup.hash, measure)

    async def _shares(self, conversation: Conversation, tools: list[Tool]) -> tuple[dict[str, float], Usage]:
        names = [tool.name for tool in tools]
        reply = NO_TOOL if _REPLY in names else _REPLY
        answer = await self._ask(prompt_for(conversation, tools, reply))
        tokens = CHAT.logprobs(answer.body)
        if not tokens and read_response(answer.body).text:
            raise BadInputError(f"{self.provider.model} returns no logprobs; choose another --router")
        shares = name_probabilities(tokens, [*names, reply])
        return {NO_TOOL if name == reply else name: share for name, share in shares.items()}, answer.usage

    async def _ask(self, messages: list[Json]) -> "Answer":
        """Servers differ in what they call the length limit, and in how many alternatives they will give."""
        while True:
            limits = self._limits
            body = {"model": self.provider.model, "messages": messages, "temperature": 0, "logprobs": True}
            try:
                return await self.provider.post(CHAT.path, body | limits)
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
