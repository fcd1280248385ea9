"""Scored turns and run folders with chosen verdicts, for the tests of analysis and reports."""

from evalkit.records import (
    STAGES,
    UNCHECKED_LABEL,
    Call,
    Case,
    Decision,
    ExpectedCall,
    Finding,
    Judgement,
    Provenance,
    Result,
    RunInfo,
    ScoredTurn,
    Scores,
    ScoringRules,
    Setup,
    Step,
    Tool,
    Turn,
    Usage,
    Verdict,
    Vote,
    VoteFinding,
)
from evalkit.runs.folder import Run

SETUP = Setup(tools=[Tool(name="get_order", origin="tools.json"), Tool(name="search", origin="tools.json")])
REASONS = dict(
    zip(
        STAGES,
        ["not_routed", "wrong_tool", "wrong_value", "denied", "tool_error", "missing_fact"],
        strict=True,
    )
)
VOTES = {
    "c": Vote(label="correct"),
    "i": Vote(label="incorrect", failed=["use_of_result"], explanation="It ignored the result."),
    "x": Vote(label="invalid"),
    "f": Vote(
        label="incorrect",
        findings=[
            VoteFinding(
                stage="grounding", kind="contradicted", quote="It shipped", against="shipped", why="No."
            )
        ],
    ),
}
DOUBT = Finding(
    reason="unsupported_value",
    explanation="a guess",
    level="doubt",
    by="heuristic",
    quote="shipped",
    clearable=True,
)


def scored(
    case_id="case",
    fail=None,
    *,
    repetition=1,
    skip=(),
    error=False,
    doubt=False,
    unchecked=False,
    signals=(),
    votes="",
    decides=False,
    confidence=None,
    threshold=None,
    model="local",
    labels=None,
    **turn,
):
    """A turn that passes but for the stage `fail`. A `doubt` and an `unchecked` label are grounding's.

    `votes` has a letter a vote: correct, incorrect, x for invalid, and f for a finding in the reply.
    """
    stages = {stage: Verdict(verdict="skip" if stage in skip else "pass") for stage in STAGES}
    if fail:
        finding = Finding(reason=REASONS[fail], explanation=f"{fail} went wrong")
        stages[fail] = stages[fail].with_findings([finding])
    if doubt:
        stages["grounding"] = stages["grounding"].with_findings([DOUBT])
    if unchecked:
        explanation = "reply_contains cannot be checked: no reply was recorded."
        stages["grounding"] = Verdict(verdict="skip", reason=UNCHECKED_LABEL, explanation=explanation)
    if error:
        stages = dict.fromkeys(STAGES, Verdict(verdict="error", explanation="the provider answered 503"))
        turn["ending"] = "error"
    tool = "search" if fail == "selection" else "get_order"
    step = Step(
        calls=[Call(id="call_1", name=tool, raw_arguments='{"id": "A-1"}', result=Result(text="shipped"))],
        usage=Usage(model=model, prompt_tokens=100, completion_tokens=10),
    )
    if confidence is not None:
        step.decision = Decision(
            router="embedding",
            choice=tool,
            confidence=confidence,
            probabilities={tool: 0.75, "no tool": 0.25},
            threshold=threshold,
            pin="tool_choice" if confidence >= (threshold or 0) else None,
            usage=Usage(model=model, prompt_tokens=40, seconds=0.25),
        )
    defaults = {
        "user": "Where is A-1?",
        "steps": [step],
        "reply": "It shipped.",
        "seconds": 1.0,
        "setup": SETUP,
    }
    return ScoredTurn(
        turn=Turn(case_id=case_id, repetition=repetition, **{**defaults, **turn}),
        case=Case(id=case_id, **{"expected_tool_call": ExpectedCall(name="get_order"), **(labels or {})}),
        checked=Scores(stages=stages, first_tool=fail != "selection", signals=list(signals)),
        judgement=Judgement(votes=[VOTES[letter] for letter in votes], decides=decides) if votes else None,
    )


def suite(cases, failing=(), *, stage="selection", repetitions=1, **options):
    """Turns for the cases c0, c1 ..., of which the numbers in `failing` fail at `stage`."""
    return [
        scored(f"c{number}", stage if number in failing else None, repetition=repetition, **options)
        for number in range(cases)
        for repetition in range(1, repetitions + 1)
    ]


def write_run(path, turns, provenance=None, cases=(), **info):
    defaults = {
        "suite": "shop",
        "variant": path.name,
        "name": path.name,
        "scoring": ScoringRules(fingerprint="same"),
    }
    run = Run.create(path, RunInfo(provenance=Provenance(**provenance or {}), **{**defaults, **info}), cases)
    for turn in turns:
        run.append(turn)
    return run
