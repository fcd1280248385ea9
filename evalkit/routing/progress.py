"""What the conversation so far has achieved."""

from evalkit.records import Call, Conversation, Step
from evalkit.stages.results import is_empty


def returned_data(call: Call) -> bool:
    """The call did not fail or come back empty. One whose result was not recorded is taken on trust."""
    return not call.failed and not (call.result and is_empty(call.result))


def tool_calls(steps: list[Step]) -> list[Call]:
    """The calls of these steps, less those of `delegate`, for which no tool runs."""
    return [call for step in steps for call in step.calls if not step.is_delegation(call)]


def failed_writes(conversation: Conversation) -> int:
    """Failed calls of tools with side effects, history included, since the last one that succeeded."""
    writes = {name for name, rule in conversation.setup.policy.items() if rule.side_effects}
    count = 0
    for exchange in (*conversation.history, conversation):
        for call in exchange.calls:
            if call.name in writes:
                count = count + 1 if call.failed else 0
    return count
