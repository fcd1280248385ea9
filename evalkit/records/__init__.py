"""The records that every other package reads and writes. This package imports nothing else of ours."""

from evalkit.records.base import Json, Record, digest
from evalkit.records.case import Case, ExpectedCall, Input
from evalkit.records.errors import BadInputError, EvalkitError, IncompleteError
from evalkit.records.home import home
from evalkit.records.run import Provenance, RunInfo
from evalkit.records.tool import Context, Group, Rule, Setup, Tool
from evalkit.records.turn import (
    NO_TOOL,
    Call,
    Conversation,
    Decision,
    Exchange,
    Narrowing,
    Result,
    Step,
    Turn,
    Usage,
)
from evalkit.records.verdict import (
    QUESTIONS,
    STAGES,
    Judgement,
    Outcome,
    Question,
    ScoredTurn,
    Scores,
    Stage,
    Verdict,
    Vote,
)

__all__ = [
    "NO_TOOL",
    "QUESTIONS",
    "STAGES",
    "BadInputError",
    "Call",
    "Case",
    "Context",
    "Conversation",
    "Decision",
    "EvalkitError",
    "Exchange",
    "ExpectedCall",
    "Group",
    "IncompleteError",
    "Input",
    "Json",
    "Judgement",
    "Narrowing",
    "Outcome",
    "Provenance",
    "Question",
    "Record",
    "Result",
    "Rule",
    "RunInfo",
    "ScoredTurn",
    "Scores",
    "Setup",
    "Stage",
    "Step",
    "Tool",
    "Turn",
    "Usage",
    "Verdict",
    "Vote",
    "digest",
    "home",
]
