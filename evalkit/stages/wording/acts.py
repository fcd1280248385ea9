"""What a reply does: promise, ask, decline, answer, or report that nothing was found."""

from evalkit.records import Verdict
from evalkit.stages.results import is_empty
from evalkit.stages.trial import Trial
from evalkit.stages.verdicts import failed, quote
from evalkit.stages.wording.reply import Reply

DOES = {"clarify": "asks for more", "refuse": "declines", "answer": "answers"}


def unkept_promise(trial: Trial, reply: Reply) -> Verdict | None:
    """The reply ends on a promise that no call kept and that does not wait on the user."""
    cues = reply.cues
    if not cues.promise.search(reply.text[-400:]) and not cues.promise.search(reply.sentences[-1]):
        return None
    closing = [one for one in reply.sentences if cues.promise.search(one) or not cues.pleasantry.search(one)]
    if not closing or not (promises := list(cues.promise.pattern.finditer(last := closing[-1]))):
        return None
    if any(map(cues.waiting.search, closing[-2:])) or any(
        _asks(reply, one) or one.endswith("?") for one in closing
    ):
        return None
    if ": " in last[promises[-1].end() :]:
        return None  # "Let me check: it has shipped."
    nearby = (match for one in closing[-2:] for match in cues.promise.pattern.finditer(one))
    verbs = {cues.stem(match[match.lastindex]) for match in nearby if match.lastindex}
    promised = {stem for verb in verbs - cues.reading for stem in cues.kinds.get(verb, {verb})}
    done = {stem for call in trial.calls if not call.failed for stem in cues.name_stems(call.name)[:2]}
    if promised & done or any(call.name in trial.turn.setup.escalation for call in trial.calls):
        return None
    return failed(
        "unfinished_reply", f"The reply ends on a promise that the turn did not keep: {quote(last)}."
    )


def wrong_action(trial: Trial, reply: Reply) -> Verdict | None:
    expected = trial.case.expected_action
    if expected is None:
        return None
    if expected == "stop":
        came_back_empty = any(call.result and is_empty(call.result) for call in trial.calls)
        if came_back_empty and not reply.cues.negation.search(reply.text):
            return failed("wrong_action", "The reply does not say that nothing was found.")
        return None
    done = acts(reply)
    if expected in done:
        return None
    return failed("wrong_action", f"The reply {DOES[done[0]]} where the case expects it to {expected}.")


def acts(reply: Reply) -> list[str]:
    """Which of `clarify`, `refuse` and `answer` the reply can be taken for, the likeliest first."""
    cues, sentences = reply.cues, reply.sentences
    asking = [one for one in sentences if _asks(reply, one)]
    declining = [one for one in sentences if cues.refusal.search(one)]
    if asking and all(cues.lacking.search(one) for one in declining):
        declining = []
    first = next(iter(sorted(map(sentences.index, asking[:1] + declining[:1]))), None)
    if first is None:
        return ["answer"]
    answered = any(len(one.split()) > 3 and not cues.preamble.search(one) for one in sentences[:first])
    return ["refuse"] * bool(declining) + ["clarify"] * bool(asking) + ["answer"] * answered


def _asks(reply: Reply, sentence: str) -> bool:
    """Whether the sentence wants something from the user, which a closing courtesy or an offer does not."""
    cues = reply.cues
    if cues.pleasantry.search(sentence):
        return False
    if cues.request.search(sentence):
        return True
    if "?" not in sentence[-3:]:
        return False
    return (
        not cues.offer.search(sentence)
        or cues.choice.search(sentence) is not None
        or len(reply.sentences) == 1
    )
