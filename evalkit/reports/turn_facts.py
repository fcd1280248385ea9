"""Which turn this is: its name and verdict, and its ids, times and versions."""

from datetime import UTC, datetime

from evalkit.records import RunInfo, ScoredTurn
from evalkit.reports.blocks import Table
from evalkit.reports.chain import MARKS


def turn_title(scored: ScoredTurn, run_name: str) -> str:
    turn, scores = scored.turn, scored.scores
    where = f" at {scores.failed_stage}" if scores.outcome == "fail" else ""
    place = f", turn {turn.index}" if turn.index else ""
    return (
        f"{turn.case_id} in {run_name}, repetition {turn.repetition}{place}: {MARKS[scores.outcome]}{where}"
    )


def identity(scored: ScoredTurn, info: RunInfo) -> Table:
    turn, settings = scored.turn, info.provenance.data()
    hashes = {key.removesuffix("_hash"): settings.pop(key) for key in list(settings) if key.endswith("_hash")}
    started = (
        datetime.fromtimestamp(turn.started, UTC).strftime("%Y-%m-%d %H:%M:%S UTC") if turn.started else ""
    )
    facts = {
        "case": scored.case.description if scored.case else "",
        "run": f"{info.id} ({info.variant} on {info.suite})",
        "time": ", ".join(filter(None, (started, f"{turn.seconds:.2f} s" * bool(turn.seconds)))),
        **{
            name: ", ".join(f"{key} {value}" for key, value in values.items())
            for name, values in (("versions", settings), ("hashes", hashes), ("source", turn.source.data()))
        },
    }
    return Table([[name, text] for name, text in facts.items() if text])
