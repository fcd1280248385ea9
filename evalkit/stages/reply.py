"""Whether a turn has a reply, and whether that is words, a call's markup or a blank."""

from evalkit.stages.context import CheckContext, per_turn
from evalkit.wire.markup import call_markup


def is_blank(text: str) -> bool:
    return not text.strip(" \t\r\n\u00a0\u200b\u3000\ufeff.…")


def has_reply(context: CheckContext) -> bool:
    """A turn that was cut short has no reply, rather than an empty one."""
    turn = context.turn
    return turn.reply is not None and (turn.ending == "finished" or bool(context.reply.strip()))


@per_turn
def markup_in_reply(context: CheckContext) -> str | None:
    return call_markup(context.reply, context.turn.setup.tools_by_name)


@per_turn
def reply_in_words(context: CheckContext) -> bool:
    """Whether there is a reply, and it is not a call's markup."""
    return has_reply(context) and not markup_in_reply(context)
