"""The kind of fix that each failure points to."""

from evalkit.records import STAGES, ScoredTurn, Stage, Verdict

BY_STAGE: dict[Stage, str] = {
    "discovery": "tool list: show the model this tool",
    "selection": "descriptions: say when each tool applies, and when it does not",
    "arguments": "schema: describe the parameter and its format, or correct the label",
    "admission": "policy: hide the tool where it is forbidden, or state the rule in the prompt",
    "execution": "tool code: repair the tool or the service behind it",
    "grounding": "prompt: have the reply state what the results say, and only that",
}
BY_REASON = {
    "not_registered": "tool list: register the tool, or correct its name in the label",
    "removed_by_policy": "policy: check the tool's rule against the case's context",
    "cut_by_limit": "tool list: raise the limit, or shortlist before cutting",
    "not_routed": "routing: raise --top-k, or give the tool example requests",
    "missing_call": "descriptions: say that this kind of request needs the tool",
    "unnecessary_call": "prompt: say when to answer with no tool, or add a harmless call to may_call",
    "forbidden_tool": "descriptions: say when not to use this tool",
    "wrong_order": "prompt: state which call comes first, or set `after` in the policy",
    "unknown_tool": "prompt: mention only tools that are registered",
    "malformed_call": "model server: its chat template or parser left a call in the text",
    "malformed": "model: use strict function calling, or allow more output tokens",
    "schema": "schema: describe the expected type or values, or use strict function calling",
    "unknown_parameter": "schema: name the parameters as the model expects, or use strict function calling",
    "invented_value": "prompt: have the agent ask for a missing value or look it up",
    "denied_but_executed": "guard: enforce the policy before the tool runs",
    "timeout": "tool code: make it faster, or raise the time limit",
    "retry_loop": "tool errors: say what to change, and stop repeating a failed call",
    "step_limit": "agent loop: find why it never stops calling tools",
    "wrong_state": "tool code: check what the calls changed against expected_state",
    "agent_crashed": "agent code: repair the crash",
    "empty_reply": "agent loop: ask for a reply after the last result",
    "unfinished_reply": "agent loop: let it make the call that it promises; look for a pin to no tool",
    "false_success": "prompt: have the agent report only what a result confirms",
    "error_as_empty": "tool errors: make them unlike an empty result, and have the agent report them",
    "invented_after_empty": "prompt: have the agent say so when nothing was found",
    "missing_fact": "prompt: say what the reply must include, or loosen reply_contains",
    "forbidden_text": "prompt: say what the reply must leave out",
    "missing_citation": "prompt: ask for the source of each answer",
    "wrong_action": "prompt: say when to ask, refuse or stop",
}


def failures(scored: ScoredTurn) -> list[tuple[Stage, Verdict]]:
    stages = scored.scores.stages
    return [(stage, stages[stage]) for stage in STAGES if stages[stage].verdict == "fail"]


def mismatch(stage: Stage, verdict: Verdict) -> str:
    return f"{stage}/{verdict.reason}: {verdict.explanation}"


def fix(scored: ScoredTurn, stage: Stage) -> str:
    reason = scored.scores.stages[stage].reason or ""
    pinned = all(decision.pin for decision in scored.turn.decisions) and bool(scored.turn.decisions)
    if stage == "selection" and pinned and reason not in ("unknown_tool", "malformed_call"):
        return "router: it made every pick here; add example requests, or gate it with a higher threshold"
    return BY_REASON.get(reason, BY_STAGE[stage])
