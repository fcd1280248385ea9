"""One turn as a chain of links, with those that failed marked."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from evalkit.records import STAGES, Call, Decision, ScoredTurn, Stage, Step, Usage
from evalkit.reports.blocks import Block, Heading, Note, Table
from evalkit.reports.fixes import failures, fix
from evalkit.reports.summary import PINS
from evalkit.reports.words import clip, count, some
from evalkit.stages.admission import policy_objections

MARKS = {"pass": "pass", "fail": "FAIL", "skip": "skip", "error": "ERROR"}
NOT_LABELS = {"id", "description", "tags", "input", "tools", "tool_results"}
SOURCES = {
    "tool": "",
    "canned": "canned",
    "placeholder": "placeholder, not observed",
    "guard": "by the guard",
}


@dataclass
class Chain:
    scored: ScoredTurn
    limit: int | None = 600
    """The most characters shown of one text; None shows everything."""

    def blocks(self) -> Iterator[Block]:
        rows = list(self._links())
        yield Table([["FAIL" if failed else "", name, clip(text, self.limit)] for failed, name, text in rows])
        stages = self.scored.scores.stages
        reasons = {
            stage: ": ".join(filter(None, (said.reason, said.explanation))) for stage, said in stages.items()
        }
        yield Table([[MARKS[stages[stage].verdict], stage, reasons[stage]] for stage in STAGES])
        if failed := self.scored.scores.failed_stage:
            yield Note(f"Fix in the {fix(self.scored, failed)}.")
        if judgement := self.scored.judgement:
            yield Heading(f"Judge: {judgement.label}")
            votes = [
                [
                    vote.label,
                    ": ".join(filter(None, (", ".join(vote.failed), clip(vote.explanation, self.limit)))),
                ]
                for vote in judgement.votes
            ]
            yield Table(votes + [["note", judgement.note]] * bool(judgement.note))

    def _links(self) -> Iterator[tuple[bool, str, str]]:
        turn, case = self.scored.turn, self.scored.case
        for earlier in turn.history[-2 if self.limit else 0 :]:
            calls = "".join(f" -> {call.name}({call.raw_arguments})" for call in earlier.calls)
            yield False, "earlier", f"{earlier.user}{calls} -> {earlier.reply or ''}"
        yield False, "user", turn.user
        if case and (labels := case.model_dump(mode="json", exclude_defaults=True, exclude=NOT_LABELS)):
            yield False, "expected", _json(labels)
        yield self._failed("discovery") and not turn.steps, "registered", self._registered()
        for number, step in enumerate(turn.steps, 1):
            yield False, f"step {number}", _work(step.usage)
            yield from self._step(step)
        for stage, verdict in failures(self.scored):
            if stage not in ("discovery", "grounding") and not self._blame[stage]:
                yield True, stage, verdict.explanation
        if turn.ending != "finished":
            yield False, "ended", f"{turn.ending}: {turn.cause}"
        yield self._failed("grounding"), "reply", "(none)" if turn.reply is None else turn.reply or "(empty)"

    def _step(self, step: Step) -> Iterator[tuple[bool, str, str]]:
        turn = self.scored.turn
        for narrowing in step.narrowings:
            details = [
                f"{narrowing.by} kept {len(narrowing.kept):,}",
                narrowing.note,
                self._ranking(narrowing.scores),
            ]
            yield False, "  narrowed", "; ".join(filter(None, details))
        shown = step.narrowings[-1].kept if step.narrowings else list(turn.setup.tools_by_name)
        if step.decision and step.decision.pin == "only_tool":
            shown = [name for name in shown if name == step.decision.choice]
        listed = some(shown, 12 if self.limit else len(shown)) or "none"
        known = step.narrowings or turn.setup.tools is not None
        yield self._failed("discovery"), "  tools shown", listed if known else "not recorded"
        if decision := step.decision:
            yield False, "  candidates", self._ranking(decision.probabilities) or "none"
            yield False, "  router", _decision(decision)
        if step.text and step.text != turn.reply:
            yield False, "  text", step.text
        for call in step.calls:
            yield self._blamed("selection", call), "  call", call.name + f" (id {call.id})" * bool(call.id)
            yield False, "  raw", (call.raw_arguments or '""') if call.arguments_recorded else "not recorded"
            parsed = "not a JSON object" if call.arguments is None else _json(call.arguments)
            yield self._blamed("arguments", call), "  parsed", parsed
            yield self._blamed("admission", call), "  policy", self._policy(call, step)
            yield self._blamed("execution", call), "  execution", _execution(call)
            if call.result:
                yield False, "  result", call.result.text or "(empty)"

    def _registered(self) -> str:
        tools = self.scored.turn.setup.tools
        origins = some(dict.fromkeys(tool.origin for tool in tools or [] if tool.origin))
        return (
            "not recorded"
            if tools is None
            else count(len(tools), "tool") + f" from {origins}" * bool(origins)
        )

    def _ranking(self, scores: dict[str, float]) -> str:
        ranked = [
            f"{name} {scores[name]:.2f}" for name in sorted(scores, key=scores.__getitem__, reverse=True)
        ]
        return some(ranked, 6 if self.limit else len(ranked))

    def _policy(self, call: Call, step: Step) -> str:
        turn = self.scored.turn
        if objections := policy_objections(turn, self.scored.case, step, call.name).values():
            return "denied: " + "; ".join(objections)
        if self._blamed("admission", call) or (call.result and call.result.status == "denied"):
            return "denied"
        return "allowed" if call.name in turn.setup.policy else "allowed (no rule)"

    def _failed(self, stage: Stage) -> bool:
        return self.scored.scores.stages[stage].verdict == "fail"

    @cached_property
    def _blame(self) -> dict[Stage, list[Call]]:
        calls, stages = self.scored.turn.calls, self.scored.scores.stages
        return {stage: [calls[n] for it in stages[stage].findings for n in it.calls] for stage in STAGES}

    def _blamed(self, stage: Stage, call: Call) -> bool:
        return any(call is blamed for blamed in self._blame[stage])


def _decision(decision: Decision) -> str:
    pick = "refused" if decision.choice is None else f"picked {decision.choice}"
    confidence = "" if decision.confidence is None else f" at confidence {decision.confidence:.3f}"
    gate = f" (threshold {decision.threshold:g})" if decision.threshold else ""
    held = f"held {PINS[decision.pin]}" if decision.pin else "fell back to the chat model"
    return "; ".join(
        filter(
            None, (f"{decision.router} {pick}{confidence}{gate}", held, decision.note, _work(decision.usage))
        )
    )


def _execution(call: Call) -> str:
    if (result := call.result) is None:
        return "not recorded"
    return ", ".join(
        filter(
            None, (result.status, SOURCES[result.source], f"{result.seconds:.3f} s" * bool(result.seconds))
        )
    )


def _work(usage: Usage | None) -> str:
    if usage is None:
        return ""
    tokens = f"{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out" * bool(usage.tokens)
    return ", ".join(filter(None, (usage.model, f"{usage.seconds:.2f} s" * bool(usage.seconds), tokens)))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
