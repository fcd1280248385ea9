"""An audit of the judge, in words and tables."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalkit.analysis.audit import Audit, Disagreement, Reference
from evalkit.reports.blocks import Block, Heading, Note, Table
from evalkit.reports.summary import chance_remark
from evalkit.reports.words import clip, count, ratio


def audit_blocks(audit: Audit, title: str, limit: int | None) -> Iterator[Block]:
    judged = audit.verdicts.total()
    yield Heading(f"The judge of {title}: {count(judged, 'turn')}", 1)
    yield Table(
        [
            ["verdicts", _tally(audit.verdicts)],
            ["split votes", f"{ratio(audit.splits, judged)} of turns"],
            ["invalid votes", ratio(audit.votes["invalid"], audit.votes.total())],
        ]
    )
    yield from _reference(audit.labels, "the label checks", "No turn has both labels and a verdict.", limit)
    if audit.people:
        missing = "No judged turn has a readable annotation. In Phoenix, add `review` to a turn's root span."
        yield from _reference(audit.people, "people", missing, limit)
    if audit.notes:
        yield Heading(f"Shortened for the judge, or not voted on: {count(len(audit.notes), 'turn')}")
        yield Table([[case, note] for (case, _, _), note in audit.notes.items()][:limit])


def _reference(reference: Reference, name: str, missing: str, limit: int | None) -> Iterator[Block]:
    agreement = reference.agreement
    yield Heading(f"Against {name}")
    if not agreement.turns:
        yield Note(missing, "warn")
        return
    rows = {
        "agreement": ratio(agreement.agreed, agreement.turns),
        "Cohen's kappa": "-" if agreement.kappa is None else f"{agreement.kappa:z.2f}",
        "false passes": f"{ratio(agreement.false_passes, agreement.failures)} of turns that {name} fail",
        "  failed stage": _tally(reference.missed_stages),
        "false fails": f"{ratio(agreement.false_fails, agreement.passes)} of turns that {name} pass",
        "  failed question": _tally(reference.questions),
    }
    yield Table([[key, text] for key, text in rows.items() if text and not text.startswith("- ")])
    yield from chance_remark(agreement, name)
    if turns := sorted(reference.disagreements, key=lambda item: (item.case_id, item.repetition, item.turn)):
        listed = [
            [item.case_id, str(item.repetition), item.judge, _why(item, limit)] for item in turns[:limit]
        ]
        yield Table(listed, ["they disagree on", "rep", "judge", "why"], "lr")
        if len(listed) < len(turns):
            yield Note(f"{len(turns) - len(listed):,} more: add --all.", "quiet")


def _why(item: Disagreement, limit: int | None) -> str:
    place = f"turn {item.turn}: " * bool(item.turn)
    if item.judge == "correct":
        return place + (
            f"{item.failed_stage}/{item.reason} failed" if item.failed_stage else "no stage failed"
        )
    return f"{place}{', '.join(item.questions)}: {clip(item.explanation, limit and 120)}"


def _tally(counts: Counter[Any]) -> str:
    return ", ".join(f"{name} {times:,}" for name, times in counts.most_common())
