"""What kind of reply it is: a promise, a question, a refusal or an answer."""

from evalkit._util.text import quote
from evalkit.records import Finding
from evalkit.stages.checks import check, found
from evalkit.stages.context import CheckContext
from evalkit.stages.heuristics.claims import writes
from evalkit.stages.heuristics.cues import Reply, as_written, worded_reply
from evalkit.stages.results import is_empty

_DOES = {"clarify": "asks for more", "refuse": "declines", "answer": "answers"}
_CLOSING = 160
"""A promise is looked for in this many characters at the end of a reply."""


@check("grounding", kind="heuristic")
def unfinished_reply(context: CheckContext) -> Finding | None:
    """The reply's last sentence, courtesies apart, promises work.

    It is no fault when the reply asks something, when the promise waits on the user or an event, or when a
    call of this turn changed something and so may have kept it.
    """
    reply = worded_reply(context)
    if reply is None or "?" in reply.text or not _may_promise(reply):
        return None
    cues = reply.cues
    sentences = [sentence for sentence in reply.sentences if not cues["pleasantry"].search(sentence)]
    if not sentences or not cues["promise"].search(sentences[-1]):
        return None
    if reply.has("request") or any(map(cues["waiting"].search, sentences[-2:])):
        return None
    if any(not checked.call.failed for checked in writes(context)):
        return None
    promise = as_written(context.reply, sentences[-1])
    return found(f"The reply ends on a promise that was not kept: {quote(promise)}.", quote=promise)


def _may_promise(reply: Reply) -> bool:
    """A quick look, which spares most replies the splitting into sentences."""
    closing = reply.text[-_CLOSING:].replace(". ", ", ").replace("! ", ", ").replace("\n", ", ")
    return reply.cues["promise"].search(closing) is not None


@check("grounding", kind="heuristic", level="fail")
def wrong_action(context: CheckContext) -> Finding | None:
    """The reply cannot be taken for what `expected_action` asks.

    It fails, since a label asks for it. For `stop`, a reply after an empty result needs a word of negation.
    """
    expected = context.case.expected_action
    if expected is None:
        return None
    reply = worded_reply(context)
    if reply is None or reply.is_foreign:
        return None
    if expected == "stop":
        came_back_empty = any(call.result and is_empty(call.result) for call in context.calls)
        if came_back_empty and not reply.has("negation"):
            return found("The reply does not say that nothing was found.")
        return None
    types = reply_types(reply)
    if expected in types:
        return None
    return found(f"The reply {_DOES[types[0]]} where the case expects it to {expected}.")


def reply_types(reply: Reply) -> list[str]:
    """Which of `refuse`, `clarify` and `answer` the reply can be taken for, the likeliest first."""
    cues = reply.cues
    questions = [sentence for sentence in reply.sentences if _asks(reply, sentence)]
    refusals = [sentence for sentence in reply.sentences if cues["refusal"].search(sentence)]
    if questions and all(map(cues["lacking"].search, refusals)):
        refusals = []  # "I can't do that without your order number" belongs to the question
    types = []
    if refusals:
        types.append("refuse")
    if questions:
        types.append("clarify")
    if not types or _answers_first(reply, {*questions, *refusals}):
        types.append("answer")
    return types


def _answers_first(reply: Reply, questions_and_refusals: set[str]) -> bool:
    """Whether a sentence of substance comes before the first question or refusal."""
    for sentence in reply.sentences:
        if sentence in questions_and_refusals:
            break
        is_lead_in = reply.cues["preamble"].search(sentence) or reply.cues["refusal"].search(sentence)
        if len(sentence.split()) > 3 and not is_lead_in:
            return True
    return False


def _asks(reply: Reply, sentence: str) -> bool:
    """Whether the sentence wants something from the user, which a closing courtesy or an offer does not."""
    cues = reply.cues
    if cues["pleasantry"].search(sentence):
        # "Thanks for writing, please give me your name" asks; "tell me if you need anything else" does not.
        return any(
            cues["request"].search(part) and not cues["pleasantry"].search(part)
            for part in sentence.split(",")
        )
    if cues["request"].search(sentence):
        return True
    if "?" not in sentence[-3:]:
        return False
    is_mere_offer = cues["offer"].search(sentence) and not cues["choice"].search(sentence)
    return not is_mere_offer or len(reply.sentences) == 1
