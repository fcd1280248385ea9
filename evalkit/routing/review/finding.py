"""One fault in a catalogue, and the fix that it suggests."""

from typing import Literal

from evalkit.records import Record

Kind = Literal["confused", "alike", "vague", "persuasive", "no_boundary", "never_called"]
Fix = Literal["rename", "narrow", "merge", "reword", "hide"]


class Finding(Record):
    kind: Kind
    tools: list[str]
    evidence: str
    fix: Fix
    advice: str
