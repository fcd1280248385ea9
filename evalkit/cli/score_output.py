"""What `evalkit score` prints: a line for each turn or a list of the failed ones, and the summary."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.analysis.summary import Summary
from evalkit.cli.sources import warn
from evalkit.cli.stdout import Stdout
from evalkit.records import BadInputError, ScoredTurn, Turn
from evalkit.reports.blocks import Heading, Note, Table
from evalkit.reports.terminal import log, print_totals, show
from evalkit.reports.words import clip, count, some
from evalkit.runs.scoring import Scorer

MAX_FAILED = 20
MAX_BROKEN = 100


class Output:
    def __init__(self, json_lines: Stdout | None = None) -> None:
        self._json_lines = json_lines
        self.broken = 0
        self.unjudged = 0

    def report_broken(self, message: str) -> None:
        self.broken += 1
        if self.broken <= MAX_BROKEN:
            show([Note(clip(message, 500), "bad")], log)

    @property
    def broken_summary(self) -> str:
        listed = f" (the first {MAX_BROKEN} are listed)" if self.broken > MAX_BROKEN else ""
        return f"{count(self.broken, 'record')} could not be read{listed}; the rest were scored"

    def note(self, text: str) -> None:
        show([Note(text, "quiet")])

    def show(
        self,
        turns: Iterable[ScoredTurn],
        title: str,
        scorer: Scorer | None = None,
        kept: Path | None = None,
        *,
        only_to_print: bool = False,
    ) -> None:
        """With `only_to_print` the turns serve nothing else, so this stops when the reader leaves."""
        summary, failed = Summary(), list[list[str]]()
        for scored in turns:
            summary.add(scored)
            if self._json_lines:
                self._json_lines.json(scored.line() | {"source": scored.turn.source.data()})
                if only_to_print and self._json_lines.reader_left:
                    return
            elif len(failed) < MAX_FAILED and scored.scores.outcome == "fail":
                failed.append(_failure(scored))
        if not summary.turns:
            raise BadInputError(f"nothing to score: found no turn in {title}")
        self.unjudged += summary.judge_errors
        print_totals(summary, title)
        if failed:
            table = Table(failed, ["turn", "stage", "reason", "why"])
            more = summary.outcomes["fail"] - len(failed)
            rest = [Note(f"{more:,} more failed; --json lists every turn.", "quiet")] if more else []
            show([Heading("Failed turns"), table, *rest])
        if scorer and (unused := scorer.unused_cases):
            warn([f"No conversation has the id of {count(len(unused), 'case')}: {some(unused)}"])
        if kept:
            self.note(f"The turns are in {kept}.")


def turn_name(turn: Turn) -> str:
    """Its id, with what `--repetition` and `--turn` need in order to find it."""
    repetition = f" repetition {turn.repetition}" if turn.repetition != 1 else ""
    return clip(turn.case_id, 60) + repetition + (f" turn {turn.index}" if turn.index else "")


def _failure(scored: ScoredTurn) -> list[str]:
    stage = scored.scores.failed_stage
    assert stage is not None
    verdict = scored.scores.stages[stage]
    return [turn_name(scored.turn), stage, verdict.reason or "", clip(verdict.explanation, 300)]
