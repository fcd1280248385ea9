"""Asking the judge about the turns of stored runs, such as one scored from a log."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from evalkit._util.secrets import Redactor
from evalkit._util.text import count
from evalkit._util.threads import work_through
from evalkit.judge import Judge, estimate_requests
from evalkit.models.choice import LOCAL_JUDGE, is_local, provider_name
from evalkit.models.pool import Pool
from evalkit.records import BadInputError, IncompleteError, Judgement, ScoredTurn
from evalkit.runs.budget import Budget
from evalkit.runs.folder import Run
from evalkit.runs.settings import Settings, flag_of

HOSTED_CONCURRENCY = 16


class _JudgeName(NamedTuple):
    model: str
    voter: str


async def judge_runs(runs: Sequence[Run], settings: Settings, tell: Callable[[str], None]) -> str | None:
    """Have the judge vote on each turn that lacks its votes, under one budget for all the runs.

    The judge is the runs' own, unless the settings name another, which then votes on every turn anew.
    `tell` is given the estimate and the exam's result. Returns why turns are left unjudged, if any are.
    """
    settings = _with_own_judge(runs, settings)
    budget = Budget(settings.max_tokens, settings.max_cost)
    concurrency = settings.concurrency or (1 if is_local(settings.judge_model) else HOSTED_CONCURRENCY)
    command = judge_command(runs, settings)
    async with Pool(concurrency, settings.request_timeout, budget.add) as pool:
        model = settings.judge_model or (LOCAL_JUDGE if is_local(None) else await pool.hosted_default())
        budget.check_prices([model])
        name = _JudgeName(model, settings.voter)
        anew = [run for run in runs if _judge_of(run) != name and any(map(_has_votes, run))]
        unjudged, undecided, on_stages, on_rubrics = _count_turns(runs, anew)
        if not unjudged and not undecided:
            tell("Every turn has the judge's votes already.")
            return None
        for run in anew:
            tell(f"{run.shown} has another judge's votes, which the new ones replace.")
        if unjudged:
            requests = estimate_requests(model, on_stages, settings.voter, settings.trust_judge) + on_rubrics
            tell(f"{_estimate(model, unjudged, requests)} If this stops, `{command}` goes on.")
        for run in runs:
            if run not in anew:
                with run.locked():
                    _record_judge(run, name)
        judge = Judge(await pool.provider(model), settings.voter, settings.trust_judge)
        try:
            if note := await judge.prepare(concurrency):
                tell(note)
            if undecided and judge.decides:
                tell(f"The earlier votes on {count(undecided, 'turn')} decide nothing, so it votes again.")
            wanted = unjudged + (undecided if judge.decides else 0)
            asked, failures = await _collect_votes(runs, anew, judge, name, budget, concurrency)
        except IncompleteError as error:
            return f"{error}; `{command}` goes on"
    if asked < wanted:
        return f"{budget.exhausted}, with {count(wanted - asked, 'turn')} to judge; `{command}` goes on"
    if errors := [judgement.provider_error for judgement in failures if judgement.provider_error]:
        return f"the judge failed on {count(len(errors), 'turn')} ({errors[0]}); `{command}` asks again"
    if failures and len(failures) == asked:  # these would be refused again, so no command is advised
        return f"the judge voted on no turn that it was sent ({failures[0].note})"
    return None


def judge_command(runs: Sequence[Run], settings: Settings) -> str:
    """The command that has the same judge vote on the turns that are left, under the same limits."""
    words = ["evalkit", "score", *(str(run.shown) for run in runs), "--judge"]
    for name in ("judge_model", "voter", "max_tokens", "max_cost"):
        if name in settings.model_fields_set and getattr(settings, name):
            words += [flag_of(name), str(getattr(settings, name))]
    if settings.trust_judge:
        words.append("--trust-judge")
    return shlex.join(words)


def _with_own_judge(runs: Sequence[Run], settings: Settings) -> Settings:
    """The default judge may be hosted, and a run that a local one began must not be sent there unasked."""
    own = {_judge_of(run) for run in runs if run.info.provenance.judge_model}
    if settings.judge_model or not own:
        return settings
    if len(own) > 1:
        raise BadInputError(
            "these runs have different judges; score them one at a time, or name a --judge-model"
        )
    [(model, voter)] = own
    changes = {"judge_model": model}
    if "voter" not in settings.model_fields_set and voter != settings.voter:
        changes["voter"] = voter
    return settings.model_copy(update=changes)


def _judge_of(run: Run) -> _JudgeName:
    return _JudgeName(run.info.provenance.judge_model, run.info.settings.get("voter", "evalkit"))


def _record_judge(run: Run, name: _JudgeName) -> None:
    if _judge_of(run) == name:
        return
    run.info.provenance.judge_model = name.model
    run.info.settings |= {"judge_model": name.model, "voter": name.voter}
    run.save_info()


async def _collect_votes(
    runs: Sequence[Run], anew: list[Run], judge: Judge, name: _JudgeName, budget: Budget, concurrency: int
) -> tuple[int, list[Judgement]]:
    """Returns how many turns the judge was asked about, and the judgements that failed."""
    asked = 0
    failures = []
    redactor = Redactor()

    def wants_stages(scored: ScoredTurn) -> bool:
        return _lacks_votes(scored) or (judge.decides and _has_only_annotations(scored))

    def wanted(run: Run) -> Iterator[tuple[Run, ScoredTurn]]:
        for scored in _turns(run, anew):
            if wants_stages(scored) or judge.wants_rubrics(scored):
                yield run, scored

    async def vote(item: tuple[Run, ScoredTurn]) -> None:
        nonlocal asked
        run, scored = item
        asked += 1
        judgement = redactor.data(await judge.judge(scored, wants_stages(scored)))
        if not judgement.votes or judgement.provider_error:
            failures.append(judgement)
        # A failure does not take the place of earlier votes, whichever judge gave them.
        if _judge_of(run) != name:
            if not judgement.votes:
                return
            _withdraw_votes(run)
            _record_judge(run, name)
        elif not judgement.votes and scored.judgement and scored.judgement.votes:
            judgement = scored.judgement.but(rubrics=judgement.rubrics)
        run.append_judgement(scored.turn, judgement)

    for run in runs:
        with run.locked():
            await work_through(takewhile(lambda _: not budget.exhausted, wanted(run)), vote, concurrency)
    return asked, failures


def _withdraw_votes(run: Run) -> None:
    """So that a command which stops part of the way leaves no mixture of two judges."""
    for scored in run:
        if scored.judgement:
            run.append_judgement(scored.turn, Judgement(on_stages=False))


def _turns(run: Run, anew: list[Run]) -> Iterator[ScoredTurn]:
    for scored in run:
        if run in anew:
            scored.judgement = None
        yield scored


def _count_turns(runs: Sequence[Run], anew: list[Run]) -> tuple[int, int, int, int]:
    """The turns that await the judge; the others with votes that decide nothing; and of the first, those
    that await it on their stages and on their rubrics.
    """
    unjudged = undecided = on_stages = on_rubrics = 0
    for run in runs:
        for scored in _turns(run, anew):
            stages, rubrics = _lacks_votes(scored), scored.awaits_rubrics
            on_stages += stages
            on_rubrics += rubrics
            stored = scored.judgement.rubrics if scored.judgement else None
            if stages or rubrics:
                unjudged += 1
            elif _has_only_annotations(scored) or (scored.rubric_sentences and stored and not stored.decides):
                undecided += 1
    return unjudged, undecided, on_stages, on_rubrics


def _has_votes(scored: ScoredTurn) -> bool:
    return scored.judgement is not None and bool(scored.judgement.votes or scored.judgement.rubrics)


def _lacks_votes(scored: ScoredTurn) -> bool:
    """A turn that one judge refused counts too, since the next may be another model."""
    return scored.awaits_judge or (scored.judgement is not None and not scored.judgement.votes)


def _has_only_annotations(scored: ScoredTurn) -> bool:
    """A note says that the turn itself was the trouble, as when it is too long, so no judge would decide."""
    judgement = scored.stage_judgement
    return judgement is not None and not (judgement.decides or judgement.error or judgement.note)


def _estimate(model: str, turns: int, requests: int) -> str:
    if is_local(model):
        return f"{count(turns, 'turn')} to judge with {model}, on this machine."
    return (
        f"{count(turns, 'turn')} to judge with {model} at {provider_name(model)}: "
        f"about {count(requests, 'model request')}."
    )
