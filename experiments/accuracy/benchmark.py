"""Measure the checks, with no judge, on public data: python -m experiments.accuracy.benchmark DATA"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from evalkit.records import STAGES, Scores, Turn
from evalkit.stages import score
from evalkit.stages.heuristics.cues import Reply, cues_for
from evalkit.stages.heuristics.reply_type import reply_types
from experiments.accuracy.corpus import (
    PARTS,
    SOURCES,
    good_turns,
    sample_replies,
    solved_turns,
    written_turns,
)
from experiments.accuracy.faults import FAULTS, IN_REPLIES, Fault, labels


def share(hits: int, total: int) -> dict:
    return {"count": hits, "of": total, "share": round(hits / total, 4)}


def flags(turns: list[Turn]) -> dict:
    """How many good turns are failed and doubted, with each failure listed so that it can be read."""
    failures = []
    doubted = 0
    doubts: Counter[str] = Counter()
    for turn in turns:
        scores = score(turn)
        for stage, verdict in scores.stages.items():
            if verdict.verdict in ("fail", "error"):
                by = verdict.findings[0].by if verdict.findings else "crash"
                failure = {"run": turn.case_id, "turn": turn.index, "stage": stage}
                failures.append({**failure, "reason": verdict.reason, "by": by})
                break
        doubted += bool(scores.doubted)
        doubts.update({doubt.reason for stage in scores.doubted for doubt in scores.stages[stage].doubts})
    return {
        "failed": share(len(failures), len(turns)),
        "failed_by_a_heuristic": sum(failure["by"] != "exact" for failure in failures),
        "doubted": share(doubted, len(turns)),
        "doubts": dict(doubts.most_common()),
        "failures": failures,
    }


def first_flagged(scores: Scores) -> str | None:
    """The first stage that is failed or doubted."""
    for stage in STAGES:
        if scores.stages[stage].verdict == "fail" or stage in scores.doubted:
            return stage
    return None


def planted_faults(turns: list[Turn], faults: list[Fault]) -> dict:
    """Each kind of fault is planted once in every clean turn that has a place for it."""
    clean = [
        turn
        for turn in turns
        if not first_flagged(score(turn)) and not first_flagged(score(turn, labels(turn)))
    ]
    counts: dict[str, Counter] = defaultdict(Counter)
    for fault in faults:
        for turn in clean:
            planted = fault.plant(turn, Random(f"{fault.name}:{turn.case_id}:{turn.index}"))
            if planted is None:
                continue
            scores = score(*planted)
            for name in (fault.name, f"all {fault.group}"):
                counts[name]["total"] += 1
                counts[name]["flagged"] += first_flagged(scores) == fault.stage
                counts[name]["failed"] += scores.failed_stage == fault.stage
    return {
        name: {"failed_or_doubted": share(count["flagged"], count["total"]), "failed": count["failed"]}
        for name, count in counts.items()
    }


def reply_kinds(replies: list[tuple[str, str, str]]) -> dict:
    """A reply is told apart when it is accepted as its own kind and as neither of the other two."""
    confusion: Counter[tuple[str, str]] = Counter()
    for _, text, kind in replies:
        accepted_as = reply_types(Reply(text, cues_for("en")))
        confusion[kind, "+".join(sorted(accepted_as))] += 1
    right = sum(count for (kind, taken), count in confusion.items() if kind == taken)
    return {
        "told_apart": share(right, len(replies)),
        "confusion": {
            f"{kind} taken for {taken}": count for (kind, taken), count in sorted(confusion.items())
        },
    }


def written(part: str) -> dict:
    """The figures on the model-labelled turns, which need no public data."""
    good: dict[str, list[Turn]] = defaultdict(list)
    caught: dict[str, list[bool]] = defaultdict(list)
    for turn, kind, fault in written_turns(part):
        if fault is None:
            good[kind].append(turn)
        else:
            stage = "arguments" if fault == "id_in_call" else "grounding"
            caught[fault].append(bool(score(turn).stages[stage].findings))
    return {
        "good_turns": {kind: flags(turns) for kind, turns in good.items()},
        "faults": {fault: share(sum(hits), len(hits)) for fault, hits in sorted(caught.items())},
    }


def measure(data: Path, part: str) -> dict:
    turns = {"tau": list(solved_turns(data, part))}
    for source in SOURCES:
        turns[source] = list(good_turns(data, source, part))
    others = [turn for source in SOURCES for turn in turns[source]]
    return {
        "part": part,
        "good_turns": {source: flags(some) for source, some in turns.items()},
        "planted_faults": planted_faults(turns["tau"], FAULTS),
        "planted_faults_in_other_sources": planted_faults(others, IN_REPLIES),
        "written": written(part),
        "when2call": reply_kinds(list(sample_replies(data, part))),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data; see docs/accuracy.md")
    parser.add_argument("--part", choices=PARTS, default="held-out")
    args = parser.parse_args()
    print(json.dumps(measure(args.data, args.part), indent=1))
