"""Logged conversations as turns, each with its setup, its case and a key of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evalkit._util.text import nearest, validation_problems
from evalkit.logs.conversations import LoggedConversation, TurnInputs, merged_tools
from evalkit.records import (
    UNOBSERVED_CALLS,
    BadInputError,
    Case,
    Context,
    Exchange,
    ExpectedCall,
    History,
    Input,
    Record,
    Rule,
    Setup,
    Turn,
)
from evalkit.wire.content import check_depth
from evalkit.wire.tools import ToolLists, is_output_tool, was_handoff

LOG = "log"
"""The variant of every imported turn."""
Labelled = tuple[Turn, Case | None]
ReadLabels = Callable[[Case, Setup], None]
_MAX_SETUPS = 256


class TurnMaker:
    def __init__(self, setup: Setup, cases: Mapping[str, Case], read_labels: ReadLabels | None) -> None:
        self.cases = cases
        self._base = setup
        self._read_labels = read_labels
        self._context = Context()
        self._case_tools = ToolLists()
        self._setups: dict[object, tuple[Setup, object]] = {}
        self._taken: set[tuple[str, int]] = set()
        self._latest: dict[str, int] = {}

    def turns(self, conversation: LoggedConversation) -> Iterator[Labelled]:
        """With a case, the conversation's last turn; without one, all of them."""
        case = self._case(conversation)
        if case:
            _keep_last_turn(conversation)
        parts = [conversation, *conversation.others]
        # All that can be wrong with the record is met before its first turn is given out.
        policy = conversation.labels.get("policy")
        setups = [
            {at: self._setup(part, part.turns[at], policy, case) for at in part.turns} for part in parts
        ]
        if case and self._read_labels and "case" in conversation.labels:
            self._read_labels(case, *setups[0].values())
        repetition = self._repetition(conversation)
        index = 0
        for part, setup_at in zip(parts, setups, strict=True):
            exchanges = part.exchanges
            last_setup = setup_at[len(exchanges) - 1]
            for position, exchange in enumerate(exchanges):
                _drop_framework_calls(exchange, setup_at.get(position, last_setup), self._base, case)
            history = History(exchanges)
            for position, inputs in part.turns.items():
                exchange = exchanges[position]
                unobserved = exchange.unobserved
                if not exchange.steps and inputs.ending == "finished":  # no response is on record
                    unobserved = [*unobserved, UNOBSERVED_CALLS]
                if not exchange.user:
                    unobserved = [*unobserved, "the user's message"]
                turn = Turn(
                    user=exchange.user,
                    unobserved=unobserved,
                    steps=exchange.steps,
                    reply=exchange.reply,
                    setup=setup_at[position],
                    history=part.earlier or history.first(position),
                    context=case.context if case else self._context,
                    case_id=conversation.id,
                    variant=LOG,
                    repetition=repetition,
                    index=index,
                    source=inputs.source,
                    ending=inputs.ending,
                    cause=inputs.cause,
                    started=inputs.started,
                    seconds=inputs.seconds,
                )
                index += 1
                yield turn, case

    def tool_names(self, conversation: LoggedConversation) -> set[str]:
        """The tools that the suite, the policy, a label or the log itself names."""
        names = {*self._base.tools_by_name, *self._base.policy, *_labelled_tools(self._case(conversation))}
        return names | {tool.name for tool in conversation.last_turn.tools or ()}

    def _case(self, conversation: LoggedConversation) -> Case | None:
        inline = conversation.labels.get("case")
        if inline is None:
            return self.cases.get(conversation.id)
        if not isinstance(inline, dict):
            raise BadInputError("`case` must be an object; name a case of --cases by the line's `id`")
        check_depth(inline, "`case`")
        tools = self._case_tools.read(inline.get("tools"))
        try:
            return Case.model_validate({**inline, "id": conversation.id, "tools": tools})
        except ValidationError as error:
            raise BadInputError(_explain(error, "case", (Case, Context, ExpectedCall, Input))) from None

    def _repetition(self, conversation: LoggedConversation) -> int:
        """The one given, or the next free one: two conversations under one id must both be kept."""
        given = conversation.labels.get("repetition", 1)
        if isinstance(given, str) and given.strip().isdecimal():
            given = int(given)
        if not isinstance(given, int | float) or given < 0 or given % 1:
            raise BadInputError(f"`repetition` must be a whole number, not {given!r}")
        name, number = conversation.id, int(given)
        while (name, number) in self._taken:
            number = self._latest[name] = max(number, self._latest.get(name, 0)) + 1
        self._taken.add((name, number))
        return number

    def _setup(self, part: LoggedConversation, inputs: TurnInputs, policy: Any, case: Case | None) -> Setup:
        """Equal setups are one object, so that what is derived from one is derived once."""
        tools, added = inputs.tools, part.transcript.added_tools
        if tools is None:
            tools = case.tools if case and case.tools is not None else self._base.tools
        key: tuple[object, ...] = (inputs.system_prompt, id(tools))
        if policy is not None or added:
            key += (repr(policy), *map(id, added.values()))
        if key not in self._setups:
            changes: dict[str, Any] = {"system_prompt": inputs.system_prompt or self._base.system_prompt}
            changes["tools"] = tools
            if tools is not None and added:
                listed = {tool.name for tool in tools}
                changes["tools"] = tools + [added[name] for name in sorted(added.keys() - listed)]
            if policy is not None:
                changes["policy"] = self._base.policy | _policy(policy)
            if len(self._setups) >= _MAX_SETUPS:
                self._setups.clear()
            # Holding the tools keeps their ids unique.
            self._setups[key] = self._base.but(**changes), (tools, *added.values())
        return self._setups[key][0]


def _keep_last_turn(conversation: LoggedConversation) -> None:
    """Labels are about all that was done for a request, so a sub-agent's calls count, as in a live run."""
    position = next(reversed(conversation.turns))
    inputs, exchange = conversation.turns[position], conversation.exchanges[position]
    subagents = [other for other in conversation.others if other.delegated]
    if subagents:
        steps = list(exchange.steps)
        final = [steps.pop()] if steps and not steps[-1].calls else []
        prompts, tools = [inputs.system_prompt], inputs.tools
        for subagent in subagents:
            its = subagent.last_turn
            for done in (subagent.exchanges[at] for at in subagent.turns):
                steps += [step for step in done.steps if step.calls]
                exchange.unobserved += [it for it in done.unobserved if it not in exchange.unobserved]
            prompts.append(its.system_prompt)
            known = tools is not None and its.tools is not None
            tools = merged_tools(tools, its.tools) if known else None
            conversation.transcript.added_tools |= subagent.transcript.added_tools
        if all(step.usage and step.usage.started for step in steps):
            steps.sort(key=lambda step: step.usage.started if step.usage else 0)
        exchange.steps = steps + final
        inputs = replace(inputs, system_prompt="\n\n".join(filter(None, dict.fromkeys(prompts))), tools=tools)
    conversation.turns, conversation.others = {position: inputs}, []


def _drop_framework_calls(exchange: Exchange, setup: Setup, suite: Setup, case: Case | None) -> None:
    """Output tools and hand-offs are no calls, unless the suite, a label or the policy names them."""
    for step in exchange.steps:
        for call in step.calls:
            carries_reply = is_output_tool(call.name)
            if not carries_reply and not call.name.startswith("transfer_"):
                continue
            if call.name in (*suite.tools_by_name, *setup.policy, *_labelled_tools(case)):
                continue
            if not carries_reply and not was_handoff(call, setup.tools_by_name.get(call.name)):
                continue
            step.calls = [other for other in step.calls if other is not call]
            if carries_reply and call.arguments_recorded:
                step.text = call.raw_arguments
                if step is exchange.steps[-1] and not call.failed:
                    exchange.reply = step.text


def _labelled_tools(case: Case | None) -> Collection[str]:
    if case is None:
        return ()
    return [*(call.name for call in case.expected_calls or ()), *case.must_not_call]


@cache
def _rules() -> TypeAdapter[dict[str, Rule]]:
    return TypeAdapter(dict[str, Rule])


def _policy(data: Any) -> dict[str, Rule]:
    try:
        return _rules().validate_python(data)
    except ValidationError as error:
        raise BadInputError(_explain(error, "policy", (Rule,))) from None


def _explain(error: ValidationError, what: str, records: Collection[type[Record]]) -> str:
    """The first mistake, with the nearest key of these records where one is misspelt."""
    place, cause = validation_problems(error)[0]
    if cause == "unknown key":
        key = place.rpartition(".")[2]
        known = {name for record in records for name in record.model_fields} - {key}
        if meant := nearest(key, sorted(known)):
            cause += f"; did you mean {meant}?"
    return f"{what}.{place}: {cause}" if place else f"{what}: {cause}"
