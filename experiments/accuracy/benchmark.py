"""Measure the evaluators on public data: python -m experiments.accuracy.benchmark DATA [--part tuning]"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path
from random import Random

from evalkit.records import Scores, Turn
from evalkit.stages import score
from evalkit.stages.heuristics.wording import Reply
from evalkit.stages.heuristics.wording.acts import acts
from experiments.accuracy.corpus import PARTS, sample_replies, solved_turns
from experiments.accuracy.faults import FAULTS, WORDING, collides, labels

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
LIST_MARK = re.compile(r"^\W*\d+[.)] ", re.M)
ACTIONS = ("answer", "clarify", "refuse")


def sources(turn: Turn) -> str:
    texts = [turn.setup.system_prompt, *(exchange.reply or "" for exchange in turn.history)]
    for exchange in (*turn.history, turn):
        texts += [exchange.user, *(call.result.text for call in exchange.calls if call.result)]
    return " ".join(texts)


def breaks_verbatim_rule(turn: Turn) -> bool:
    """The baseline: every number in the reply, list marks apart, must appear verbatim in what came before."""
    known = set(NUMBER.findall(sources(turn)))
    return not known.issuperset(NUMBER.findall(LIST_MARK.sub("", turn.reply or "")))


def share(hits: int, total: int) -> dict:
    return {"count": hits, "of": total, "share": round(hits / total, 4)}


def false_alarms(scored: list[tuple[Turn, Scores]]) -> dict:
    flagged = [
        {"run": turn.case_id, "turn": turn.index, "stage": stage, "reason": verdict.reason}
        for turn, scores in scored
        for stage in ("arguments", "grounding")
        if (verdict := scores.stages[stage]).verdict in ("fail", "error")
    ]
    return {
        "evalkit": share(len({(flag["run"], flag["turn"]) for flag in flagged}), len(scored)),
        "verbatim_rule": share(sum(breaks_verbatim_rule(turn) for turn, _ in scored), len(scored)),
        "flagged": flagged,
    }


def planted_faults(turns: list[Turn]) -> dict:
    """Each kind of fault is planted once in every turn that has a place for it.

    The verbatim rule stands in for the grounding stage, with the other five stages as they are. It gets no
    credit for a turn that it flagged before the fault was planted.
    """
    counts: dict[str, Counter] = {}
    alarmed = [breaks_verbatim_rule(turn) for turn in turns]
    for fault in FAULTS:
        for turn, already in zip(turns, alarmed, strict=True):
            if planted := fault.plant(turn, Random(f"{fault.name}:{turn.case_id}:{turn.index}")):
                right = score(*planted).failed_stage == fault.stage
                by_rule = right
                if fault.stage == "grounding":
                    by_rule = breaks_verbatim_rule(planted[0]) and not already
                names = [fault.name, fault.group]
                if not (fault.name.endswith("in the reply") and collides(turn, planted[0], sources(turn))):
                    names += [f"{fault.group}, without collisions"] * (fault.group == WORDING)
                for name in names:
                    counts.setdefault(name, Counter()).update(total=1, evalkit=right, verbatim_rule=by_rule)
    return {
        name: {scorer: share(count[scorer], count["total"]) for scorer in ("evalkit", "verbatim_rule")}
        for name, count in counts.items()
    }


def reply_kinds(replies: list[tuple[str, str, str]]) -> dict:
    """A reply is told apart when it is accepted as its own kind and as neither of the other two."""
    confusion = Counter((kind, "+".join(accepted_as(reply))) for _, reply, kind in replies)
    return {
        "told_apart": share(sum(confusion[kind, kind] for kind in ACTIONS), len(replies)),
        "confusion": {
            f"{kind} taken for {taken or 'none'}": count for (kind, taken), count in sorted(confusion.items())
        },
    }


def accepted_as(text: str) -> list[str]:
    """The values of `expected_action` that the reply satisfies; the other grounding checks are left out."""
    reply = Reply.read(text, "en")
    return sorted(acts(reply)) if reply else []


def measure(data: Path, part: str) -> dict:
    scored = [(turn, score(turn, None)) for turn in solved_turns(data, part)]
    passing = [
        turn
        for turn, scores in scored
        if not scores.failed_stage and score(turn, labels(turn)).outcome == "pass"
    ]
    return {
        "part": part,
        "solved_runs": len({turn.case_id for turn, _ in scored}),
        "false_alarms": false_alarms(scored),
        "planted_faults": planted_faults(passing),
        "when2call": reply_kinds(list(sample_replies(data, part))),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds tau-bench, tau2-bench and when2call")
    parser.add_argument("--part", choices=PARTS, default="held-out")
    args = parser.parse_args()
    print(json.dumps(measure(args.data, args.part), indent=1))
