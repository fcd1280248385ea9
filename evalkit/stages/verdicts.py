"""Making verdicts."""

import json

from evalkit.records import Verdict


def passed(explanation: str = "") -> Verdict:
    return Verdict(verdict="pass", explanation=explanation)


def failed(reason: str, explanation: str) -> Verdict:
    """A failure, with its reason code and one sentence of evidence."""
    return Verdict(verdict="fail", reason=reason, explanation=explanation)


def skipped(explanation: str = "") -> Verdict:
    return Verdict(verdict="skip", explanation=explanation)


def erred(reason: str, explanation: str) -> Verdict:
    return Verdict(verdict="error", reason=reason, explanation=explanation)


def clip(text: str, limit: int = 160) -> str:
    """The text on one line, short enough for an explanation."""
    line = " ".join(text[: limit * 4].split()).encode(errors="replace").decode()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def quote(value: object) -> str:
    """A value as short JSON."""
    return clip(json.dumps(value, ensure_ascii=False, default=str))
