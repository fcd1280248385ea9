"""What the conversation so far has achieved."""

from evalkit.records import Call, Conversation
from evalkit.stages.results import is_empty

DELEGATE = "delegate"


def fruitful(call: Call) -> bool:
    """The call did not fail or come back empty. One whose result was not recorded is taken on trust."""
    return not call.failed and not (call.result and is_empty(call.result))


def is_handover(call: Call) -> bool:
    """A `delegate` call that routing answered itself; no tool ran."""
    return call.name == DELEGATE and call.result is not None and call.result.source == "guard"


def failed_writes(conversation: Conversation) -> int:
    """Failed calls of tools with side effects, history included, since the last one that succeeded."""
    writes = {name for name, rule in conversation.setup.policy.items() if rule.side_effects}
    count = 0
    for exchange in (*conversation.history, conversation):
        for call in exchange.calls:
            if call.name in writes:
                count = count + 1 if call.failed else 0
    return count
