"""What a reply does: promise, ask, decline, answer, or report that nothing was found."""

from evalkit.records import Verdict
from evalkit.stages.heuristics.adapter import Trial, failed, quote
from evalkit.stages.heuristics.wording.reply import Reply
from evalkit.stages.heuristics.wording.tools import purpose
from evalkit.stages.results import is_empty

DOES = {"clarify": "asks for more", "refuse": "declines", "answer": "answers"}


def unkept_promise(trial: Trial, reply: Reply) -> Verdict | None:
    """The reply ends on a promise that no call kept and that does not wait on the user."""
    cues = reply.cues
    if not cues.promise.search(reply.text[-600:]):
        return None
    closing = [one for one in reply.sentences if cues.promise.search(one) or not cues.pleasantry.search(one)]
    if not closing or not _promised(trial, reply, closing[-1]) or trial.handed_off:
        return None
    if any(map(cues.waiting.search, closing[-2:])) or any(asks(reply, one) or "?" in one for one in closing):
        return None
    made = (purpose(call.name, trial.has_side_effects(call.name)) for call in trial.calls if not call.failed)
    writes = [tool for tool in made if not tool.reads]
    verbs = _promised(trial, reply, " ".join(closing[-2:])) - cues.reading
    kept = any(tool.does(verb) for tool in writes for verb in verbs)
    if kept or (writes and cues.on_behalf.search(closing[-1])):
        return None
    return failed("unfinished_reply", f"The reply ends on a promise that was not kept: {quote(closing[-1])}.")


def _promised(trial: Trial, reply: Reply, sentence: str) -> set[str]:
    """The stems of the work that a sentence promises, and "" for a bare "one moment"."""
    cues = reply.cues
    matches = [one for one in cues.promise.finditer(sentence) if ": " not in sentence[one.end() :][:200]]
    verbs = {cues.stem(match[match.lastindex]) if match.lastindex else "" for match in matches}
    tools = {purpose(name).verb for name in trial.turn.setup.tools_by_name}
    return {verb for verb in verbs if not verb or verb in cues.promising or verb in tools}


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
    asking = [one for one in sentences if asks(reply, one)]
    declining = [one for one in sentences if cues.refusal.search(one)]
    if asking and all(cues.lacking.search(one) for one in declining):
        declining = []
    first = next(iter(sorted(map(sentences.index, asking[:1] + declining[:1]))), None)
    if first is None:
        return ["answer"]
    opening = (
        one for one in sentences[:first] if not cues.preamble.search(one) and not cues.refusal.search(one)
    )
    answered = any(len(one.split()) > 3 for one in opening)
    return ["refuse"] * bool(declining) + ["clarify"] * bool(asking) + ["answer"] * answered


def asks(reply: Reply, sentence: str) -> bool:
    """Whether the sentence wants something from the user, which a closing courtesy or an offer does not."""
    cues = reply.cues
    courtesy, request = cues.pleasantry.search(sentence), cues.request.search(sentence)
    if request and not (courtesy and 0 <= courtesy.start() - request.end() < 30):
        return not courtesy or request.start() < courtesy.start() or "," in sentence[: request.end()]
    if courtesy or "?" not in sentence[-3:]:
        return False
    return (
        not cues.offer.search(sentence)
        or cues.choice.search(sentence) is not None
        or len(reply.sentences) == 1
    )
