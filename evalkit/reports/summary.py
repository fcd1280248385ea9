"""What one run came to."""

from collections import Counter
from collections.abc import Iterator

from evalkit.analysis.agreement import Agreement
from evalkit.analysis.summary import Summary, missing_turns
from evalkit.records import STAGES, Outcome, RunInfo
from evalkit.reports.blocks import Block, Heading, Note, Table
from evalkit.reports.words import clip, count, percent, ratio, some

REASONS_SHOWN = 5
SIGNALS = {
    "unnecessary_call": "unnecessary call",
    "invalid_arguments": "invalid arguments",
    "repeated_request": "user repeated the request",
    "handoff": "handed to a person",
}
PINS = {
    "tool_choice": "by tool_choice",
    "constrained": "by constraining the output",
    "only_tool": "by offering that tool alone",
}


def run_title(info: RunInfo) -> str:
    details = [info.provenance.model, "recorded" if info.recorded else ""]
    shown = ", ".join(filter(None, details))
    return f"{info.name} on {info.suite}" + (f" ({shown})" if shown else "")


def summary_blocks(summary: Summary, title: str, info: RunInfo | None = None) -> list[Block]:
    heading = Heading(f"{title}: {count(summary.turns, 'turn')}", 1)
    if not summary.turns:
        return [heading]
    stages = [
        _stage_row(f"{number} {stage}", summary.stages[stage]) for number, stage in enumerate(STAGES, 1)
    ]
    header = ["stage", "passed/judged", "rate", "skipped", "errors"]
    blocks: list[Block] = [
        heading,
        Table([*stages, _stage_row("whole turn", summary.outcomes)], header, "lrrrr"),
        Table([*_quality(summary), *_work(summary), *_routing(summary)]),
    ]
    if commonest := sorted(summary.reasons.items(), key=lambda item: (-item[1], item[0])):
        rows = [
            [f"{times:,}", stage, reason, summary.examples[stage, reason]]
            for (stage, reason), times in commonest[:REASONS_SHOWN]
        ]
        blocks.append(Table(rows, ["failures", "stage", "commonest reasons", "for example"], "r"))
    return [*blocks, *_warnings(summary, info), *_gate_remarks(summary), *_narrowing_advice(summary.narrowed)]


def chance_remark(agreement: Agreement, reference: str) -> list[Note]:
    """A warning, unless the judge's agreement with the reference is beyond chance."""
    if not agreement.turns or agreement.beats_chance:
        return []
    if agreement.kappa is None:
        side = "failed" if agreement.failures else "passed"
        return [Note(f"The judge is untested here: {reference} {side} every turn that it decided.", "warn")]
    few = ", on so few cases" if agreement.kappa >= 0.4 else ""
    return [Note(f"The judge is no better than chance{few}: do not rely on its score.", "warn")]


def told_the_goal(whose: str) -> Note:
    return Note(f"{whose} evidence router was told the goal: each case lists the facts it needs.", "warn")


def _stage_row(name: str, counts: Counter[Outcome]) -> list[str]:
    passed, judged = counts["pass"], counts["pass"] + counts["fail"]
    rate = percent(passed / judged if judged else None)
    return [name, f"{passed:,}/{judged:,}", rate, f"{counts['skip']:,}", f"{counts['error']:,}"]


def _quality(summary: Summary) -> Iterator[list[str]]:
    if judge := summary.judge:
        score = ratio(judge["correct"], judge["correct"] + judge["incorrect"])
        failed = f" ({summary.judge_errors:,} by provider errors)" if summary.judge_errors else ""
        yield ["judge", f"{score} correct, {judge['undecided']:,} undecided{failed}"]
        if (agreement := summary.agreement).turns:
            kappa = "" if agreement.kappa is None else f", kappa {agreement.kappa:.2f}"
            yield ["", f"agrees with the label checks on {ratio(agreement.agreed, agreement.turns)}{kappa}"]
        if summary.invalid_votes:
            yield ["", f"{count(summary.invalid_votes, 'vote')} could not be read"]
        if notes := summary.judge_notes:
            yield ["", f"{count(notes, 'turn')} shortened for it or not voted on; see `evalkit audit`"]
    if summary.first_tool:
        yield ["first tool", f"{ratio(summary.first_tool[True], summary.first_tool.total())} as expected"]
    signals, cut_off = summary.signals, summary.endings.total() - summary.endings["finished"]
    replies = f"{signals['empty_reply']:,} empty, {signals['unfinished_reply']:,} unfinished"
    yield ["replies", replies + (f", {cut_off:,} cut off (step limit, time-out or crash)" if cut_off else "")]
    if seen := [f"{words}: {signals[signal]:,}" for signal, words in SIGNALS.items() if signals[signal]]:
        yield ["signals", ", ".join(seen)]


def _work(summary: Summary) -> Iterator[list[str]]:
    if seconds := sorted(summary.seconds):
        mean, slow = sum(seconds) / len(seconds), seconds[int(len(seconds) * 0.95)]
        included = ", router included" if summary.routers else ""
        yield ["latency", f"{mean:.2f} s a turn, 95th percentile {slow:.2f} s{included}"]
    if turns := summary.tokens["turns"]:
        prompt, completion, routing = (
            summary.tokens[key] / turns for key in ("prompt", "completion", "routing")
        )
        included = f", {routing:,.0f} of them for routing" if routing else ""
        yield [
            "tokens",
            f"{prompt + completion:,.0f} a turn ({prompt:,.0f} in, {completion:,.0f} out){included}",
        ]


def _routing(summary: Summary) -> Iterator[list[str]]:
    if pins := summary.pins:
        gate = "".join(f", threshold {threshold:g}" for threshold in sorted(summary.thresholds))
        yield ["router", ", ".join(sorted(summary.routers)) + gate]
        refused = f", {summary.refusals:,} because the router refused" if summary.refusals else ""
        yield ["fell back", f"{ratio(pins[None], pins.total())} of steps{refused}"]
        if held := [f"{pins[pin]:,} {words}" for pin, words in PINS.items() if pins[pin]]:
            yield ["pins held", ", ".join(held)]
    if narrowed := summary.narrowed:
        offered = narrowed["chosen"] + narrowed["misused"]
        yield ["offered", f"the right tool in {ratio(offered, narrowed.total())} of turns that need one"]
        yield ["chosen", f"{ratio(narrowed['chosen'], offered)} when the right tool was offered"]


def _warnings(summary: Summary, info: RunInfo | None) -> Iterator[Note]:
    if info and (missing := missing_turns(info, summary.turns)):
        yield Note(f"This run is incomplete: {count(missing, 'turn')} did not run.", "warn")
    if errors := summary.outcomes["error"]:
        first = clip(summary.first_error, 200)
        yield Note(f"Errors, left out of every rate: {count(errors, 'turn')}. First, {first}", "warn")
    yield from chance_remark(summary.agreement, "the label checks")
    if placeholders := summary.placeholders:
        yield Note(
            f"{count(placeholders.total(), 'call')} got a placeholder result, which counts as not observed "
            f"({some(placeholders)}). List the tool under `execute` or give it `tool_results`.",
            "warn",
        )
    if "evidence" in summary.routers or (info and info.provenance.router == "evidence"):
        yield told_the_goal("The")


def _gate_remarks(summary: Summary) -> Iterator[Note]:
    if not summary.thresholds:
        return
    if not summary.pins[None]:
        yield Note("The gate never fired: every pick held, as if always enforced.", "warn")
    elif summary.pins[None] == summary.pins.total():
        yield Note("The gate always fired: every step fell back, as if as-shipped.", "warn")


def _narrowing_advice(narrowed: Counter[str]) -> Iterator[Note]:
    missed, misused = narrowed["missed"], narrowed["misused"]
    if missed or misused:
        where = "Routing needs" if missed > misused else "Descriptions need"
        where = "Routing and descriptions both need" if missed == misused else where
        yield Note(
            f"{where} the work: the right tool "
            f"was not offered in {count(missed, 'turn')}, and offered but not chosen in {misused:,}."
        )
