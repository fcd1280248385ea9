"""An audit of the judge, in words and tables."""

from collections import Counter
from collections.abc import Iterator

from evalkit._util.text import clip, count
from evalkit.analysis.audit import Audit, Disagreement, Reference
from evalkit.reports.blocks import Block, Heading, Note, Table
from evalkit.reports.words import ratio

CHECKS = "the label checks"
PEOPLE = "people"
EXPLANATION_SHOWN = 120
_NOTHING_TO_COMPARE = {
    CHECKS: "No turn has both labels and a verdict.",
    PEOPLE: "No judged turn has been reviewed. In Phoenix, give a turn the `review` annotation.",
}


def audit_blocks(audit: Audit, title: str, limit: int | None) -> Iterator[Block]:
    """`limit` is the number of turns to list in each table; None lists them all, with whole explanations."""
    judged = audit.verdicts.total()
    yield Heading(f"The judge of {title}: {count(judged, 'turn')}", 1)
    yield Table(
        [
            ["verdicts", _tally(audit.verdicts)],
            ["split votes", f"{ratio(audit.splits, judged)} of turns"],
            ["invalid votes", ratio(audit.votes["invalid"], audit.votes.total())],
        ]
    )
    yield from _against(audit.labels, CHECKS, limit)
    if audit.people:
        yield from _against(audit.people, PEOPLE, limit)
    if audit.notes:
        yield Heading(f"Shortened for the judge, or not voted on: {count(len(audit.notes), 'turn')}")
        yield Table([[case, note] for (case, _, _), note in audit.notes.items()][:limit])


def _against(reference: Reference, name: str, limit: int | None) -> Iterator[Block]:
    yield Heading(f"Against {name}")
    if not reference.agreement.turns:
        yield Note(_NOTHING_TO_COMPARE[name], "warn")
        return
    yield Table(list(_figures(reference, name)))
    caution = reference.agreement.caution(name)
    if caution:
        yield Note(caution, "warn")
    turns = sorted(reference.disagreements, key=lambda item: (item.case_id, item.repetition, item.turn))
    rows = [
        [item.case_id, str(item.repetition), item.judge, _why(item, name, limit)] for item in turns[:limit]
    ]
    if rows:
        yield Table(rows, ["they disagree on", "rep", "judge", "why"], "lr")
    if len(rows) < len(turns):
        yield Note(f"{len(turns) - len(rows):,} more: add --all.", "quiet")


def _figures(reference: Reference, name: str) -> Iterator[list[str]]:
    agreement = reference.agreement
    yield ["agreement", ratio(agreement.agreed, agreement.turns)]
    yield ["Cohen's kappa", "-" if agreement.kappa is None else f"{agreement.kappa:z.2f}"]
    if agreement.failures:
        yield [
            "false passes",
            f"{ratio(agreement.false_passes, agreement.failures)} of turns that {name} fail",
        ]
    if name == CHECKS and reference.missed_stages:
        yield ["  the judge missed", _tally(reference.missed_stages)]
    if agreement.passes:
        yield ["false fails", f"{ratio(agreement.false_fails, agreement.passes)} of turns that {name} pass"]
    if reference.questions:
        yield ["  the judge faulted", _tally(reference.questions)]


def _why(item: Disagreement, name: str, limit: int | None) -> str:
    """The reason of whichever side fails the turn."""
    if item.judge == "incorrect":
        explanation = clip(item.explanation, EXPLANATION_SHOWN if limit else None)
        names_them = all(f"{question}: " in item.explanation for question in item.questions)
        why = explanation if names_them else f"{', '.join(item.questions)}: {explanation}"
    elif name == PEOPLE:
        why = "people failed it"
    else:
        why = f"{item.failed_stage}/{item.reason} failed"
    return f"turn {item.turn}: {why}" if item.turn else why


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {times:,}" for name, times in counts.most_common())
