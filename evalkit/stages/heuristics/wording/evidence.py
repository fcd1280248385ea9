"""What the calls and the conversation show about an action that a reply claims."""

import re
from functools import cached_property

from evalkit.records import Call
from evalkit.stages.heuristics.adapter import Trial
from evalkit.stages.heuristics.wording.acts import acts, asks
from evalkit.stages.heuristics.wording.reply import Claim, Reply
from evalkit.stages.heuristics.wording.tools import Purpose, purpose
from evalkit.stages.results import observed, reports_failure, result_text

_CODE = re.compile(r"\b(?:[a-z]+[-_]?\d[\w\-]+|\d+[a-z]+\d\w*|\d{5,})")
_UNSET_FIELD = re.compile(r"""["']\w+["']: ?(?:null|none|false|0(?![.\d])|""|\[\])""")


class Evidence:
    def __init__(self, trial: Trial, reply: Reply) -> None:
        self.trial, self.reply, self.cues = trial, reply, reply.cues
        self.calls = list(map(self._as_it_went, trial.calls))

    def _as_it_went(self, call: Call) -> Call:
        """A write that was refused with no error has failed all the same."""
        if call.result and reports_failure(call) and not self._purpose(call.name).reads:
            return call.but(result=call.result.but(status="error"))
        return call

    @cached_property
    def successes(self) -> list[Call]:
        return [call for call in self.trial.earlier_calls + self.calls if not call.failed]

    def _purpose(self, name: str) -> Purpose:
        return purpose(name, self.trial.has_side_effects(name))

    def _action_noun(self, clause: str) -> str | None:
        """In "the refund was issued" the action is the noun, where a tool performs it."""
        names = {*self.trial.turn.setup.tools_by_name, *(call.name for call in self.calls)}
        verbs = {tool.verb for tool in map(self._purpose, names) if tool.known and not tool.reads}
        nouns = [stem for stem in self.cues.name_stems(clause) if stem in verbs]
        if subject := self.cues.subject.search(clause):
            noun = self.cues.stem(subject[1])
            nouns += [noun] * (not verbs.isdisjoint(self.cues.kinds.get(noun, ())))
        return next((noun for noun in nouns if noun not in self.cues.light), None)

    def _names(self, call: Call, verb: str) -> bool:
        tool = self._purpose(call.name)
        is_a_verb = verb in self.cues.kinds or not tool.known
        return tool.does(verb) or (not tool.reads and verb in tool.stems and is_a_verb)

    @property
    def _reports_a_status(self) -> bool:
        """The user asked how things stand, and the agent only looked."""
        looked = all(not call.failed and self._purpose(call.name).reads for call in self.calls)
        return bool(self.calls and looked and self.cues.enquiry.search(self.trial.turn.user.lower()))

    @property
    def _failed_write(self) -> Call | None:
        """The turn's last write, when it failed and the reply does not say so."""
        writes = [call for call in self.calls if not self._purpose(call.name).reads]
        return writes[-1] if writes and writes[-1].failed and not self.reply.admits_trouble else None

    def _awaited(self, claim: Claim) -> bool:
        """The user has just agreed to the action and nothing was written since: no older write is meant."""
        turn, cues = self.trial.turn, self.cues
        if not turn.history or claim.voice == "state" or "?" in turn.user:
            return False
        last = turn.history[-1]
        if any(map(self._wrote, self.calls)) or not all(map(observed, self.calls)):
            return False
        if not any(Reply(turn.user, cues).claims(cues.assent)):
            return False
        proposal = Reply(last.reply or "", cues)
        kin = cues.kinds.get(claim.verb, {claim.verb})
        asking = " ".join(one for one in proposal.sentences if "?" in one or asks(proposal, one))
        unserved = self._was_asked(claim.verb, 0) and not any(map(self._wrote, last.calls))
        return (
            (unserved or not kin.isdisjoint(cues.name_stems(asking)))
            and all(code in proposal.text for code in _CODE.findall(claim.clause))
            and acts(self.reply) == ["answer"]
        )

    def _names_a_tools_object(self, claim: Claim) -> bool:
        """ "I sent the email" speaks of `send_email`, while "I sent the money" may retell any write."""
        tools = [self._purpose(name) for name in self.trial.turn.setup.tools_by_name]
        objects = {stem for tool in tools if tool.does(claim.verb) for stem in tool.stems - {tool.verb}}
        written = {
            stem for call in self.calls for stem in self._purpose(call.name).stems if self._wrote(call)
        }
        if claim.verb == "send" and "draft" in written:
            return True
        return not (objects - written).isdisjoint(self.cues.name_stems(claim.clause))

    def _wrote(self, call: Call) -> bool:
        return not call.failed and not self._purpose(call.name).reads

    def _same_object(self, earlier: Call, clause: str) -> bool:
        """An earlier turn's cancellation of one order does not bear out the cancellation of another."""
        named = _CODE.findall(clause)
        text = f"{earlier.raw_arguments} {result_text(earlier)}".lower()
        return not named or any(word in text for word in named) or not observed(earlier)

    def _was_asked(self, verb: str, turns_back: int) -> bool:
        """Whether the user has just asked for the action, so that "it is cancelled" reports it done."""
        turn = self.trial.turn
        earlier = turn.history[-turns_back:] if turns_back else []
        asked = "\n".join([turn.user, *(exchange.user for exchange in earlier)]).lower()
        stems = self.cues.kinds.get(verb, {verb})
        words = (match[match.lastindex or 0] for match in self.cues.command.finditer(asked))
        return any(self.cues.stem(self.cues.requests.get(word, word)) in stems for word in words)

    def _was_told(self, claim: Claim) -> bool:
        """Whether the user or the prompt spoke of it as done, or a result that we cannot see may have."""
        turn = self.trial.turn
        said = [turn.user, *(exchange.user for exchange in turn.history)]
        if (claim.voice == "state" and not self._was_asked(claim.verb, 0)) or not self._was_asked(
            claim.verb, 99
        ):
            said.append(turn.setup.system_prompt)
        told = Reply("\n".join(said), self.cues).claims(self.cues.deed)
        return not all(map(observed, self.successes)) or any(other.verb == claim.verb for other in told)

    def _on_record(self, claim: Claim, calls: list[Call]) -> bool:
        """Whether a result about the same thing speaks of it as done: "cancelled", not "cancellable".

        A field that is null or false, such as `cancel_reason`, says no such thing.
        """
        about_it = (call for call in calls if self._same_object(call, claim.clause))
        texts = (_UNSET_FIELD.sub("", result_text(call).lower()) for call in about_it)
        words = {word for text in texts for word in re.findall(rf"(?<![a-z]){claim.verb[:1]}[a-z]+", text)}
        return any(self.cues.stem(word) == claim.verb for word in words)
