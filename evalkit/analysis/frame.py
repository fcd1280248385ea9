"""Runs as a pandas DataFrame."""

import pandas as pd

from evalkit.analysis.metrics import METRICS
from evalkit.analysis.results import row_of
from evalkit.records import Json, ScoredTurn
from evalkit.runs.folder import Run


def to_frame(*runs: Run) -> pd.DataFrame:
    """A row for each turn and a column for each metric, which is NaN where the turn is outside its rate."""
    frame = pd.DataFrame([{"run": run.info.name, **_columns(scored)} for run in runs for scored in run])
    return frame if frame.empty else frame.astype(dict.fromkeys([*METRICS, "confidence"], float))


def _columns(scored: ScoredTurn) -> Json:
    turn, row, stage = scored.turn, row_of(scored), scored.scores.failed_stage
    failure = scored.scores.stages[stage] if stage else None
    expected, chosen = row.tools or (None, None)
    return {
        "variant": turn.variant,
        "case_id": turn.case_id,
        "repetition": turn.repetition,
        "turn": turn.index,
        "tags": scored.case.tags if scored.case else [],
        "outcome": row.outcome,
        "failed_stage": stage,
        "reason": failure and failure.reason,
        "explanation": failure and failure.explanation,
        **{name: row.values.get(name) for name in METRICS},
        "prompt_tokens": sum(usage.prompt_tokens for usage in turn.usages),
        "confidence": row.confidence,
        "steps": row.steps,
        "fallbacks": row.fallbacks,
        "expected_tool": expected,
        "chosen_tool": chosen,
        "user": turn.user,
        "reply": turn.reply,
    }
