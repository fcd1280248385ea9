"""Make the chat model follow the router's pick, and check that it did.

Some servers ignore `tool_choice` without a word, so three mechanisms are tried in turn. The first two
leave every tool in the prompt; the last changes the prompt, and with it the experiment.
"""

import json
from collections import Counter
from collections.abc import Collection
from typing import Literal

from evalkit.agents.steps import ModelStep, ask, with_new_call_ids
from evalkit.agents.wire import WIRES, Wire, tool_name
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.models.provider import Provider
from evalkit.records import NO_TOOL, Call, Json, Step, Usage
from evalkit.stages.markup import has_call_markup

Mechanism = Literal["tool_choice", "constrained", "only_tool"]
_AT_A_CALL = ["<tool_call>"]
_MISSES = 2
"""A mechanism is given up after this many misses, once they are also a tenth of its successes."""


class Pinner:
    """One for each provider, since it learns which mechanisms that provider ignores."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._held: Counter[Mechanism] = Counter()
        self._missed: Counter[Mechanism] = Counter()
        if provider.local:  # llama.cpp is known to ignore it
            self._missed["tool_choice"] = _MISSES

    async def ask(
        self, wire: Wire, request: Json, choice: str, ours: Collection[str]
    ) -> tuple[ModelStep, Mechanism]:
        """The first step that honours `choice`, and how it was got. Raises ProviderError when none does.

        `ours` names the tools that the router chose among; any others are the agent framework's own.
        """
        spent, problem = Usage(), ""
        rejected: list[Mechanism] = []  # misses only if another holds: the request itself may be at fault
        mechanisms = self._mechanisms(request, choice, ours)
        for mechanism in mechanisms:
            last = mechanism == mechanisms[-1]
            pinned = self._for_server(wire, request, choice, ours, mechanism)
            wants_free_text = choice == NO_TOOL and mechanism != "constrained"
            if self._provider.local and wants_free_text and not last:
                pinned = {"stop": _AT_A_CALL} | pinned  # a call that will be refused is not worth writing out
            try:
                reply = await ask(self._provider, wire, pinned)
            except RejectedError as error:
                problem = str(error)
                rejected.append(mechanism)
                continue
            spent += reply.step.usage or Usage()
            reply.step.usage = spent  # the step pays for the attempts that missed
            if mechanism == "constrained" and (step := _unwrapped(reply.step, choice)):
                reply = with_new_call_ids(wire, request, reply.response, step)
            stopped_at_once = pinned.get("stop") == _AT_A_CALL and not reply.step.text.strip()
            if _honours(reply.step, choice, ours, last_resort=last) and not stopped_at_once:
                if choice != NO_TOOL:
                    self._held[mechanism] += 1
                    self._missed.update(rejected)
                return reply, mechanism
            if choice != NO_TOOL:
                self._missed[mechanism] += 1
            problem = f"it answered with {', '.join(call.name for call in reply.step.calls) or 'words'}"
        raise ProviderError(f"the model could not be held to the router's pick, {choice}: {problem}")

    def first_try(
        self, wire: Wire, request: Json, choice: str, ours: Collection[str]
    ) -> tuple[Json, Mechanism]:
        """The pinned request, by the gentlest mechanism whose answer needs no rewriting."""
        mechanism = next(each for each in self._mechanisms(request, choice, ours) if each != "constrained")
        return _pinned(wire, request, choice, ours, mechanism), mechanism

    def _for_server(
        self, wire: Wire, request: Json, choice: str, ours: Collection[str], mechanism: Mechanism
    ) -> Json:
        """llama.cpp reads a schema only from the Chat Completions field, whichever API is spoken."""
        form = WIRES["chat"] if self._provider.local and mechanism == "constrained" else wire
        return _pinned(form, request, choice, ours, mechanism)

    def _mechanisms(self, request: Json, choice: str, ours: Collection[str]) -> list[Mechanism]:
        """Those worth trying, in order."""
        gentle: list[Mechanism] = ["tool_choice", "constrained"]
        if choice != NO_TOOL:
            gentle = [each for each in gentle if self._missed[each] < max(_MISSES, self._held[each] / 10)]
        elif any(tool_name(tool) not in ours for tool in request.get("tools") or []):
            gentle = []  # "none" would also forbid the framework's output tool
        elif request.get("response_format") or (request.get("text") or {}).get("format"):
            gentle.remove("constrained")  # the agent has its own schema for the reply
        if not request.get("tools"):  # shown no tools, a model may still copy a call from the conversation
            return ["only_tool", *(each for each in gentle if each == "constrained")]
        return [*gentle, "only_tool"]


def _pinned(wire: Wire, request: Json, choice: str, ours: Collection[str], mechanism: Mechanism) -> Json:
    chosen = [tool for tool in request.get("tools") or [] if tool_name(tool) == choice]
    if mechanism == "tool_choice":
        return {**request, "tool_choice": wire.choice(choice) if chosen else "none"}
    if mechanism == "constrained":
        no_calls = {"tool_choice": "none"} if request.get("tools") else {}
        return wire.with_schema(request | no_calls, "step", _step_schema(choice, chosen))
    if chosen:
        return {**request, "tools": chosen, "tool_choice": "required"}
    return wire.without(request, ours)


def _step_schema(choice: str, chosen: list[Json]) -> Json:
    """The schema of a `constrained` answer: a call of the chosen tool, or a reply."""
    fields: Json = {"reply": {"type": "string"}}
    definitions = {}
    if chosen:
        parameters = dict(chosen[0].get("function", chosen[0]).get("parameters") or {"type": "object"})
        # References start from the root, so their targets move there.
        definitions = {key: parameters.pop(key) for key in ("$defs", "definitions") if key in parameters}
        fields = {"name": {"type": "string", "enum": [choice]}, "arguments": parameters}
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
        **definitions,
    }


def _unwrapped(step: Step, choice: str) -> Step | None:
    """The step that a constrained answer stands for; None when the server ignored the schema."""
    try:
        answer = json.loads(step.text)
        if choice == NO_TOOL:
            return Step(text=str(answer["reply"]), usage=step.usage)
        call = Call(
            name=str(answer["name"]), raw_arguments=json.dumps(answer["arguments"], ensure_ascii=False)
        )
    except (ValueError, KeyError, TypeError):
        return None
    return Step(calls=[call], usage=step.usage)


def _honours(step: Step, choice: str, ours: Collection[str], last_resort: bool) -> bool:
    called = {call.name for call in step.calls}
    if choice != NO_TOOL:
        return called == {choice}
    # When nothing is left to try, markup in the reply is the model's own mistake, which selection reports.
    return called.isdisjoint(ours) and (last_resort or not has_call_markup(step.text))
