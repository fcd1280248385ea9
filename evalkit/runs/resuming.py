"""Which stored conversations a resume plays again.

The agent's memory and the fixture's state end with the process, so a conversation is never taken up in the
middle. It starts again from its first turn, in a new session.
"""

from collections.abc import Iterable, Mapping

from evalkit._util.text import one_line
from evalkit.records import ScoredTurn, Turn
from evalkit.suites import Suite

Attempt = tuple[str, int]
"""A case's id, and the repetition."""
UNRECORDED = "any in the turn that was cut short"
"""Stands among an attempt's tools for those that may have run after its last stored turn."""


def unfinished(turns: Iterable[ScoredTurn]) -> dict[Attempt, list[str]]:
    """The attempts that met an error or were cut short, each with the tools that really ran in it.

    An agent's crash stands. So does a turn that went round the bridge.
    """
    ran: dict[Attempt, dict[str, None]] = {}
    ended, finished = set(), set()
    for scored in turns:
        turn = scored.turn
        attempt = turn.case_id, turn.repetition
        ran.setdefault(attempt, {}).update(dict.fromkeys(_tools_run(turn)))
        if not turn.continues:
            ended.add(attempt)
            if turn.ending != "error" or turn.bypassed:
                finished.add(attempt)
    for attempt in ran.keys() - ended:
        ran[attempt][UNRECORDED] = None
    return {attempt: list(tools) for attempt, tools in ran.items() if attempt not in finished}


def resume_warning(attempts: Mapping[Attempt, list[str]], suite: Suite) -> str | None:
    """What the user must know before these are played again; None when no real tool can run twice."""
    setup = suite.setup
    harmless = {tool.name for tool in setup.tools or [] if tool.read_only}
    if any(rule.side_effects for rule in setup.policy.values()):  # the suite says which tools write
        harmless = set(setup.tools_by_name)
    harmless -= {name for name, rule in setup.policy.items() if rule.side_effects}
    if suite.runnable <= harmless:
        return None
    repeated = []
    for (case_id, _), tools in attempts.items():
        if writes := [name for name in tools if name not in harmless]:
            repeated.append(f"{case_id} ({', '.join(writes)})")
    if not repeated:
        return None
    cases = one_line("; ".join(dict.fromkeys(repeated)), 400)
    return f"These cases start again from their first turn, so tools that had run may run again: {cases}."


def _tools_run(turn: Turn) -> list[str]:
    """A call whose result never came back may have run too."""
    return [call.name for call in turn.calls if call.result is None or call.result.source == "tool"]
