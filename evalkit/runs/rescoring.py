"""Scoring a stored run again after its labels changed. No model is asked, and no recorded turn is altered."""

from collections.abc import Iterator
from pathlib import Path

from evalkit import logs, stages
from evalkit.records import BadInputError, Case, ScoredTurn, Turn
from evalkit.runs.folder import Run
from evalkit.runs.scoring import File, cases_hash
from evalkit.suites import load_cases, load_suite


def rescore(run: Run, *, cases: File | None = None, checks: File | None = None) -> tuple[int, list[str]]:
    """Score by `cases`, else by the run's current labels. Returns how many turns changed, and warnings."""
    warnings: list[str] = []
    scorer, current, current_hash = _current_cases(run, cases, checks, warnings)
    labels = _merge(run, current, warnings)
    last = _labelled_turns(run) if run.info.variant == logs.LOG else None
    stored, changed = {case.id: case for case in run.cases}, 0
    with run.locked():
        for old in run:
            turn, case = old.turn, old.case
            applies = last is None or last[turn.case_id, turn.repetition] == turn.index
            is_inline = last is not None and case is not None and case != stored.get(case.id)
            if applies and turn.case_id in labels and (cases or not is_inline):
                case = labels[turn.case_id]
                turn = turn if last is None else turn.but(context=case.context)  # a live turn's is a fact
            scores = scorer.score(turn, case)
            changed += scores != old.checked
            if scores != old.checked or case != old.case:
                run.append(ScoredTurn(turn=turn, case=case, checked=scores, judgement=old.judgement))
        kept = list((stored | labels).values())
        if last is not None and cases:
            run.info.settings["cases"] = str(Path(cases).absolute())
        if kept != run.cases or cases:
            is_current = len(kept) == len(current) and all(labels[case.id] is case for case in current)
            run.info.provenance.cases_hash = current_hash if is_current else cases_hash(kept)
            if run.info.suite_hashes:
                run.info.suite_hashes["cases"] = run.info.provenance.cases_hash
            run.replace(run.info, current if is_current else kept, run)
    return changed, warnings


def apply_rules(run: Run, scorer: stages.Scorer) -> int:
    """Bring a run under this scorer's rules, all at once, and return how many turns changed their outcome.

    A run that is under them already is left alone. Labels stay as they are.
    """
    if run.info.scoring.fingerprint == scorer.rules.fingerprint:
        return 0
    changed = 0

    def rescored() -> Iterator[ScoredTurn]:
        nonlocal changed
        for old in run:
            new = old.but(checked=scorer.score(old.turn, old.case))
            changed += new.scores.outcome != old.scores.outcome
            yield new

    run.replace(run.info.but(scoring=scorer.rules), run.cases, rescored())
    return changed


def _current_cases(
    run: Run, cases: File | None, checks: File | None, warnings: list[str]
) -> tuple[stages.Scorer, list[Case], str]:
    """Loads the user's checks too, so that a turn that failed one does not now pass for want of it."""
    info, suite = run.info, None
    if info.suite_path:
        try:
            suite = load_suite(info.suite_path, info.provenance.profile or None)
        except BadInputError as error:
            if not cases:
                raise BadInputError(
                    f"{run.path}: its suite cannot be loaded, so give --cases.\n{error}"
                ) from None
            warnings.append(f"the suite {info.suite} cannot be loaded, so any checks of its own did not run")
    checks = checks or info.settings.get("checks")
    scorer = (suite.scorer if suite else stages.Scorer()).adjusted([checks] if checks else [])
    if not cases and (cases := info.settings.get("cases")) and not Path(cases).exists():
        warnings.append(f"{cases} is gone, so the stored labels were used")
    elif cases:
        tools = {tool.name: tool for setup in run.setups.values() for tool in setup.tools or []}
        found = load_cases(cases, list(tools.values()), warnings, scorer)
        return scorer, found, cases_hash(found)
    return (scorer, suite.cases, suite.hashes["cases"]) if suite else (scorer, [], "")


def _merge(run: Run, current: list[Case], warnings: list[str]) -> dict[str, Case]:
    """The labels to use. Those of a case that now asks something else do not describe the stored turn."""
    labels = {case.id: case for case in current}
    if run.info.variant == logs.LOG:
        return labels
    for old in run.cases:
        if (new := labels.get(old.id)) and not new.input.user_message:
            labels[old.id] = new.but(**{name: getattr(old, name) for name in _GIVEN})
        elif new and (differing := [name for name in _GIVEN if getattr(new, name) != getattr(old, name)]):
            labels[old.id] = old
            warnings.append(f"{old.id} keeps its old labels: its {differing[0]} changed, so run it again")
    return labels


_GIVEN = ("input", "context", "tools", "tool_results")
"""The parts of a case that the agent met, as opposed to its labels."""


def _labelled_turns(run: Run) -> dict[tuple[str, int], int]:
    """For each logged conversation, the turn that a case describes."""
    places: dict[tuple[str, int], int] = {}
    for scored in run:
        key = scored.turn.case_id, scored.turn.repetition
        places[key] = max(places.get(key, 0), _rank(scored.turn))
    return places


def _rank(turn: Turn) -> int:
    return 0 if turn.source.trace_id else turn.index  # a trace's own turn leads its sub-agents'
