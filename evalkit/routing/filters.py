"""What policy and the list limit remove, before any ranking."""

from collections.abc import Iterator

from evalkit.records import Conversation, Narrowing
from evalkit.routing.options import FILTERS, Filter
from evalkit.routing.progress import failed_writes

_REASONS_SHOWN = 5


def by_policy(conversation: Conversation, names: list[str], kinds: list[Filter]) -> Iterator[Narrowing]:
    """One narrowing for each kind of rule, so that discovery can name the one that removed a tool."""
    succeeded = conversation.succeeded()
    objections = {
        name: rule.objections(name, conversation.context, succeeded)
        for name, rule in conversation.setup.policy.items()
    }
    for kind in (kind for kind in FILTERS if kind in kinds):
        reasons = {name: objections[name][kind] for name in names if kind in objections.get(name, ())}
        names = [name for name in names if name not in reasons]
        note = "; ".join(list(reasons.values())[:_REASONS_SHOWN])
        if len(reasons) > _REASONS_SHOWN:
            note += f"; and {len(reasons) - _REASONS_SHOWN} more"
        yield Narrowing(by=f"{kind} filter", cause="removed_by_policy", kept=names, note=note)


def by_limit(names: list[str], limit: int) -> Narrowing:
    """As a client with a cap on its tool list does it: the first ones registered stay."""
    note = f"the first {limit} of {len(names)} tools" if len(names) > limit else ""
    return Narrowing(by="list limit", cause="cut_by_limit", kept=names[:limit], note=note)


def by_escalation(conversation: Conversation, names: list[str], after: int) -> Narrowing | None:
    """After enough failed writes only the escalation tools are left, and once one has been called, none."""
    if (failures := failed_writes(conversation)) < after:
        return None
    escalation = conversation.setup.escalation
    done = any(call.name in escalation for call in conversation.calls)
    kept = [] if done else [name for name in names if name in escalation]
    note = f"{failures} writes failed in a row"
    return Narrowing(by="escalation", cause="removed_by_policy", kept=kept, note=note)
