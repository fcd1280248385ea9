"""Asking the judge about the turns of stored runs, such as one scored from a log."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from evalkit._util.secrets import Redactor
from evalkit._util.text import count
from evalkit.judge import Judge, estimate_requests
from evalkit.models.choice import LOCAL_JUDGE, is_local, provider_name
from evalkit.models.pool import Pool
from evalkit.records import IncompleteError, Judgement, ScoredTurn
from evalkit.runs.budget import Budget, work_through
from evalkit.runs.folder import Run
from evalkit.runs.settings import Settings, flag_of

HOSTED_CONCURRENCY = 16


async def judge_runs(runs: Sequence[Run], settings: Settings, tell: Callable[[str], None]) -> str | None:
    """Have the judge vote on each turn that lacks its votes, under one budget for all the runs.

    `tell` is given the estimate and the exam's result. Returns why turns are left unjudged, if any are.
    """
    budget = Budget(settings.max_tokens, settings.max_cost)
    concurrency = settings.concurrency or (1 if is_local(settings.judge_model) else HOSTED_CONCURRENCY)
    command = judge_command(runs, settings)
    async with Pool(concurrency, settings.request_timeout, budget.add) as pool:
        model = settings.judge_model or (LOCAL_JUDGE if is_local(None) else await pool.hosted_default())
        budget.check_prices([model])
        unjudged, undecided, on_stages, on_rubrics = _count_turns(runs)
        if not unjudged and not undecided:
            tell("Every turn has the judge's votes already.")
            return None
        if unjudged:
            requests = estimate_requests(model, on_stages, settings.voter, settings.trust_judge) + on_rubrics
            tell(f"{_estimate(model, unjudged, requests)} If this stops, `{command}` goes on.")
        for run in runs:
            with run.locked():
                run.info.provenance.judge_model = run.info.provenance.judge_model or model
                run.save_info()
        judge = Judge(await pool.provider(model), settings.voter, settings.trust_judge)
        try:
            if note := await judge.prepare(concurrency):
                tell(note)
            if undecided and judge.decides:
                tell(f"The earlier votes on {count(undecided, 'turn')} decide nothing, so it votes again.")
            wanted = unjudged + (undecided if judge.decides else 0)
            asked, failures = await _collect_votes(runs, judge, budget, concurrency)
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


async def _collect_votes(
    runs: Sequence[Run], judge: Judge, budget: Budget, concurrency: int
) -> tuple[int, list[Judgement]]:
    """Returns how many turns the judge was asked about, and the judgements that failed."""
    asked = 0
    failures = []
    redactor = Redactor()

    def wants_stages(scored: ScoredTurn) -> bool:
        return _lacks_votes(scored) or (judge.decides and _has_only_annotations(scored))

    def wanted(run: Run) -> Iterator[tuple[Run, ScoredTurn]]:
        for scored in run:
            if wants_stages(scored) or judge.wants_rubrics(scored):
                yield run, scored

    async def vote(item: tuple[Run, ScoredTurn]) -> None:
        nonlocal asked
        run, scored = item
        asked += 1
        judgement = redactor.data(await judge.judge(scored, wants_stages(scored)))
        if not judgement.votes or judgement.provider_error:
            failures.append(judgement)
        if not judgement.votes and scored.judgement and scored.judgement.votes:
            # A failure does not take the place of earlier votes.
            judgement = scored.judgement.but(rubrics=judgement.rubrics)
        run.append_judgement(scored.turn, judgement)

    for run in runs:
        with run.locked():
            await work_through(takewhile(lambda _: not budget.exhausted, wanted(run)), vote, concurrency)
    return asked, failures


def _count_turns(runs: Sequence[Run]) -> tuple[int, int, int, int]:
    """The turns that await the judge; the others with votes that decide nothing; and of the first, those
    that await it on their stages and on their rubrics.
    """
    unjudged = undecided = on_stages = on_rubrics = 0
    for run in runs:
        for scored in run:
            stages, rubrics = _lacks_votes(scored), scored.awaits_rubrics
            on_stages += stages
            on_rubrics += rubrics
            stored = scored.judgement.rubrics if scored.judgement else None
            if stages or rubrics:
                unjudged += 1
            elif _has_only_annotations(scored) or (scored.rubric_sentences and stored and not stored.decides):
                undecided += 1
    return unjudged, undecided, on_stages, on_rubrics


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
