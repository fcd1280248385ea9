"""Ask the judge about the turns of a stored run, such as one scored from a log."""

from evalkit.judge import Judge
from evalkit.models.pool import Pool
from evalkit.records import ScoredTurn
from evalkit.runs.defaults import Defaults
from evalkit.runs.folder import Run
from evalkit.runs.settings import Settings
from evalkit.runs.workers import work_through


async def judge_run(run: Run, model: str | None = None, voter: str | None = None) -> None:
    """Turns that already have a judgement keep it."""
    async with Pool() as pool:
        settings = await Defaults(pool).applied(Settings(model=model))
        judge = Judge(await pool.provider(str(settings.model)), voter or settings.voter)

        async def vote(scored: ScoredTurn) -> None:
            run.append_judgement(scored.turn, await judge.judge(scored))

        with run.locked():
            run.info.provenance.judge_model = run.info.provenance.judge_model or str(settings.model)
            run.save_info()
            await work_through(
                (scored for scored in run if scored.awaits_judge), vote, settings.concurrency or 1
            )
