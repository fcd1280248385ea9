"""Running suites from Python. These functions block, also inside a notebook's event loop."""

import warnings
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from evalkit._util.text import hint
from evalkit._util.threads import wait_for
from evalkit.bridge import spec
from evalkit.records import BadInputError, IncompleteError, Json
from evalkit.routing import RoutingOptions
from evalkit.runs.arms import Arm, new_arms, reopened_arms, suites_of
from evalkit.runs.folder import Run
from evalkit.runs.runner import Ending, finish
from evalkit.runs.settings import ALL_VARIANTS, VariantName, checked_settings
from evalkit.suites import Suite

Agent = Callable[..., Any] | str | None
"""A function, or what `--agent` takes; None for the built-in loop."""
SuiteName = Suite | Path | str


class Options(TypedDict, total=False):
    """`evalkit experiment`'s flags. The judge and Phoenix are off unless asked for."""

    sample: int | Literal["all"]
    repetitions: int
    profile: str
    catalogue: str
    tool_count: int
    name: str
    router: str
    threshold: float
    routing: RoutingOptions | Json
    model: str
    api: Literal["chat", "responses"]
    temperature: float
    max_steps: int
    tool_timeout: float
    agent_timeout: float
    output_tools: list[str]
    judge: bool
    judge_model: str
    voter: Literal["evalkit", "phoenix"]
    concurrency: int
    request_timeout: float
    max_tokens: int
    max_cost: float
    phoenix: bool
    ray: str


def run(
    suite: SuiteName = "toy_store",
    agent: Agent = None,
    *,
    variant: VariantName = "as-shipped",
    out: Path | str | None = None,
    **options: Unpack[Options],
) -> Run:
    """Run and score one variant. Raises IncompleteError when `resume` has work to do."""
    return run_variants(suite, agent, variants=[variant], out=out, **options)[0]


def run_variants(
    suite: SuiteName = "toy_store",
    agent: Agent = None,
    *,
    variants: Sequence[VariantName] = ALL_VARIANTS,
    out: Path | str | None = None,
    **options: Unpack[Options],
) -> list[Run]:
    """A run for each variant, in order. Identical requests are sent once."""
    return _complete(*wait_for(play(suite, agent, variants, out, dict(options))))


def resume(folder: Path | str, agent: Agent = None, **options: Unpack[Options]) -> list[Run]:
    """Finish the runs in a folder. A function that cannot be imported has to be given again."""

    async def resumed() -> tuple[list[Run], Ending]:
        spec.given.set(agent if callable(agent) else None)
        checked_settings(dict(options))
        changes = {**options, "agent": agent} if isinstance(agent, str) else dict(options)
        return await _finish(reopened_arms(Path(folder), changes))

    return _complete(*wait_for(resumed()))


async def play(
    suite: SuiteName,
    agent: Agent,
    variants: Sequence[VariantName],
    out: Path | str | None,
    options: Json,
    only: Collection[str] | None = None,
) -> tuple[list[Run], Ending]:
    """`only` names the cases to run."""
    for name in options.keys() - Options.__annotations__.keys():
        raise BadInputError(f"there is no option {name!r}{hint(name, Options.__annotations__)}")
    if not variants or isinstance(variants, str):
        raise BadInputError("`variants` is a list of one or more names, such as ['as-shipped', 'gated']")
    spec.given.set(agent if callable(agent) else None)
    shared = {
        "suite": suite.path if isinstance(suite, Suite) else str(suite),
        "profile": suite.profile if isinstance(suite, Suite) else None,
        "agent": spec.name_of(agent) if callable(agent) else agent,
        "judge": False,
        "phoenix": False,
        **options,
    }
    wanted = [checked_settings({**shared, "variant": variant}) for variant in variants]
    if shared.get("name") and len(wanted) > 1:
        wanted = [each.but(name=f"{each.name}-{each.variant}") for each in wanted]
    if isinstance(suite, Suite) and suite.hashes != read_suite(suite.path, suite.profile, agent).hashes:
        raise BadInputError(f"this suite differs from its files in {suite.path}, which are what a run reads")
    arms = await new_arms(wanted, Path(out) if out else None, only=only)
    for warning in arms[0].suite.warnings[:10]:
        warnings.warn(warning, stacklevel=1)
    return await _finish(arms)


def read_suite(path: str, profile: str | None, agent: Agent) -> Suite:
    """The suite as a run of this agent would load it."""
    name = spec.name_of(agent) if callable(agent) else agent
    return suites_of([checked_settings({"suite": path, "profile": profile, "agent": name})])[0]


async def _finish(arms: list[Arm]) -> tuple[list[Run], Ending]:
    if arms[0].settings.phoenix:
        from evalkit.phoenix.following import finish_and_publish

        ending, _ = await finish_and_publish(arms)
    else:
        ending = await finish(arms)
    return [arm.run for arm in arms], ending


def _complete(runs: list[Run], ending: Ending) -> list[Run]:
    if ending.unfinished:
        folder = str(runs[0].path.parent if runs[1:] else runs[0].path)
        raise IncompleteError(
            f"{ending.unfinished}. Finished turns are saved; evalkit.resume({folder!r}) does the rest"
        )
    if ending.shortfall:
        raise IncompleteError(ending.shortfall)
    return runs
