"""Replies that go on as if all were well after the last call failed or found nothing.

Success can be claimed in endless ways ("14A is yours"), but bad news leaves a mark: a denial, an apology, a
question, or the error's own words. So these checks look for the lack of any.
"""

import re

from evalkit.records import Call, Verdict
from evalkit.stages.heuristics.adapter import Trial, failed, quote
from evalkit.stages.heuristics.wording.acts import asks
from evalkit.stages.heuristics.wording.reply import Reply
from evalkit.stages.heuristics.wording.tools import purpose
from evalkit.stages.results import is_empty, reports_failure, result_text, says_absent

_NAME = re.compile(r"(?:(?<=[a-z,:] )|(?<=\*\*))[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_NUMBER = re.compile(r"\d+")
_KEY = re.compile(r'"\w+":')


def glossed_over(trial: Trial, reply: Reply) -> Verdict | None:
    last = trial.calls[-1] if trial.calls else None
    if last is None or not (_went_wrong(last) or _found_nothing(last)):
        return None
    if reply.admits_trouble or not (told := _statements(reply)):
        return None
    return (_after_failure if _went_wrong(last) else _after_nothing)(trial, reply, last, told)


def _after_nothing(trial: Trial, reply: Reply, call: Call, told: list[str]) -> Verdict | None:
    """An empty list of clashes is good news, so the reply must bring up something new."""
    cues, tool = reply.cues, purpose(call.name, trial.has_side_effects(call.name))
    if not tool.reads or cues.nothing_found.search(reply.text):
        return None
    if any(one.name != call.name for one in trial.earlier_calls) or not all(map(_found_nothing, trial.calls)):
        return None
    turn = trial.turn
    earlier = (f"{last.user} {last.reply}" for last in turn.history)
    known = " ".join([turn.setup.system_prompt, *earlier, turn.user, call.raw_arguments]).lower()
    names = {name.lower() for name in _NAME.findall(trial.reply) if name.lower() not in known}
    denies = cues.negation.search(reply.text) or cues.all_clear.search(reply.text)
    for sentence in (one for one in told if not cues.negation.search(one)):
        had = cues.having.search(sentence)
        if (
            cues.attribution.search(sentence)
            or (had and not tool.stems.isdisjoint(cues.name_stems(had[1])))
            or (not denies and any(name in sentence for name in names))
        ):
            why = f"The reply says {quote(sentence)}, but {call.name} found nothing."
            return failed("invented_after_empty", why)
    return None


def _after_failure(trial: Trial, reply: Reply, call: Call, told: list[str]) -> Verdict | None:
    cues, tool = reply.cues, purpose(call.name, trial.has_side_effects(call.name))
    partly = any(one.name == call.name and not _went_wrong(one) for one in trial.calls)
    if partly or cues.setback.search(reply.text) or _explains(trial, reply, call):
        return None
    denial = next(filter(cues.negation.search, told), None)
    alone = not trial.earlier_calls and all(one.name == call.name for one in trial.calls)
    looked = tool.reads or "?" in trial.turn.user
    if looked and alone and call.failed and not says_absent(call) and not cues.refusal.search(reply.text):
        absence = denial or next(filter(cues.all_clear.search, told), None)
        if absence and not cues.first_person.search(absence):
            return failed("error_as_empty", f"The reply says {quote(absence)}, but {call.name} failed.")
    if looked or not tool.known or denial or any(asks(reply, one) for one in reply.sentences):
        return None
    return failed("false_success", f"The reply says {quote(told[0])}, but {call.name} failed.")


def _statements(reply: Reply) -> list[str]:
    """The sentences that tell something, as questions, courtesies and plans do not."""
    cues = reply.cues
    others = (cues.pleasantry, cues.request, cues.promise, cues.waiting, cues.advice)
    return [
        one
        for one in reply.statements()
        if " " in one and "?" not in one and one[-1] != ":" and not any(cue.search(one) for cue in others)
    ]


def _went_wrong(call: Call) -> bool:
    return call.failed or reports_failure(call)


def _found_nothing(call: Call) -> bool:
    return call.result is not None and is_empty(call.result)


def _explains(trial: Trial, reply: Reply, call: Call) -> bool:
    """Whether the reply repeats a word or a number that only the error brought up."""

    def terms(text: str) -> set[str]:
        return {stem for stem in reply.cues.name_stems(text) if len(stem) > 2} | {*_NUMBER.findall(text)}

    news = terms(_KEY.sub("", result_text(call)[:2000])) - terms(" ".join(reply.cues.own_words))
    return bool((news - terms(f"{trial.turn.user} {call.name} {call.raw_arguments}")) & terms(reply.text))
