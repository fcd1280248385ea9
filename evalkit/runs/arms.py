"""An arm is one variant with its suite and its run folder: made for a new experiment, or opened again."""

import platform
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

from evalkit._util.text import hint
from evalkit.models.choice import provider_name
from evalkit.records import BadInputError, Json, Provenance, RunInfo
from evalkit.runs.defaults import Defaults
from evalkit.runs.folder import Run, check_free, find_runs, fresh_folder
from evalkit.runs.settings import ADJUSTABLE, Settings
from evalkit.suites import Suite, load_suite, load_tools


@dataclass(frozen=True)
class Arm:
    settings: Settings
    suite: Suite
    run: Run


async def new_arms(
    wanted: Sequence[Settings],
    out: Path | None,
    criteria: Json | None = None,
    only: Collection[str] | None = None,
) -> list[Arm]:
    """Every mistake in a suite or a flag is reported before a model is asked or a folder is made.

    `only` names the cases to run.
    """
    wanted = _with_agents(wanted)
    suites = suites_of(wanted)
    for suite in suites:
        known = dict.fromkeys(case.id for case in suite.cases)
        if unknown := next((name for name in only or () if name not in known), None):
            raise BadInputError(f"{suite.name} has no case {unknown!r}{hint(unknown, known)}")
    out = out or fresh_folder(suites[0].name)
    labels = [settings.label for settings in wanted]
    for label in labels:
        if labels.count(label) > 1:
            raise BadInputError(f"two runs would both be named {label}; give each its own name")
        check_free(out / label)

    from evalkit.models.pool import Pool

    async with Pool(timeout=wanted[0].request_timeout) as pool:
        defaults = Defaults(pool)
        resolved = [await defaults.applied(settings) for settings in wanted]
    return [
        Arm(
            settings,
            suite,
            Run.create(out / settings.label, _info(settings, suite, criteria or {}, only), suite.cases),
        )
        for settings, suite in zip(resolved, suites, strict=True)
    ]


def reopened_arms(folder: Path, changes: Json) -> list[Arm]:
    """The arms in a folder, to be finished. Refuses when a result could differ from the first sitting's."""
    runs = find_runs([folder])
    if unrunnable := [run for run in runs if not run.info.suite_hashes]:
        raise BadInputError(f"{unrunnable[0].path} was scored from a log, so there is nothing to resume")
    stored = [Settings.model_validate(run.info.settings) for run in runs]
    for name, value in changes.items():
        if name == "agent" and any(str(settings.agent).endswith(f"&& {value}") for settings in stored):
            continue
        if name not in ADJUSTABLE and all(getattr(settings, name) != value for settings in stored):
            raise BadInputError(f"a resumed run keeps its {name.replace('_', ' ')}; leave that flag out")
    adjusted = [
        settings.but(**{name: changes[name] for name in ADJUSTABLE & changes.keys()}) for settings in stored
    ]
    arms = list(map(Arm, _with_agents(adjusted), suites_of(adjusted), runs))
    for arm in arms:
        _check_unchanged(arm)
    return arms


def suites_of(arms: Sequence[Settings]) -> list[Suite]:
    """Each arm's suite; arms that name the same one share it."""

    @cache
    def load(path: str, profile: str | None, catalogue: str | None, count: int | None) -> Suite:
        if (catalogue is None) != (count is None):
            raise BadInputError("padding needs both --catalogue and --tool-count")
        if catalogue and count:
            return load(path, profile, None, None).padded(load_tools(Path(catalogue)), count)
        return load_suite(path, profile)

    with ExitStack() as stack:
        if any(arm.agent for arm in arms):  # the tools' file may be the agent's, and make a client
            from evalkit.bridge.redirect import stand_in_environment

            stack.enter_context(stand_in_environment())
        suites = [load(arm.suite, arm.profile, arm.catalogue, arm.tool_count) for arm in arms]
    if len({suite.checks for suite in suites}) > 1:
        raise BadInputError("these runs' suites have different checks, so they cannot run in one command")
    return suites


def _with_agents(arms: Sequence[Settings]) -> list[Settings]:
    """Each user's agent is checked, and named in a way that holds from any directory."""
    if not any(arm.agent is not None for arm in arms):
        return list(arms)
    if any(arm.agent and (arm.profile or arm.tool_count) for arm in arms):
        raise BadInputError("your agent defines its own tools, so --profile and --tool-count do not apply")

    from evalkit.bridge.spec import load, located

    for agent in {arm.agent for arm in arms if arm.agent is not None}:
        load(agent).close()
    return [arm.but(agent=located(arm.agent)) if arm.agent else arm for arm in arms]


def _check_unchanged(arm: Arm) -> None:
    info = arm.run.info
    if changed := [part for part, now in arm.suite.hashes.items() if info.suite_hashes.get(part) != now]:
        raise BadInputError(
            f"{arm.run.path}: the suite {arm.suite.name} has changed since this run began "
            f"({', '.join(changed)}); restore it, or start a new run"
        )
    if (now := provider_name(arm.settings.model)) != info.provenance.provider:
        raise BadInputError(
            f"{arm.run.path}: this run used the provider {info.provenance.provider}, but the environment "
            f"now names {now}; set OPENAI_API_KEY and OPENAI_BASE_URL as they were"
        )


def _info(settings: Settings, suite: Suite, criteria: Json, only: Collection[str] | None) -> RunInfo:
    cases = suite.sample(settings.sample) if isinstance(settings.sample, int) else suite.cases
    provenance = Provenance(
        evalkit=version("evalkit"),
        host=platform.node(),
        provider=provider_name(settings.model),
        agent=(settings.agent or "").partition(" && ")[2],
        model=settings.model or "",
        judge_model=(settings.judge and settings.judge_model) or "",
        router=(settings.routed and settings.router) or "",
        threshold=settings.gate,
        shortlist=settings.routing.shortlist or "",
        profile=settings.profile or "",
        cases_hash=suite.hashes["cases"],
        prompt_hash="" if settings.agent else suite.hashes["prompt"],
        schema_hash="" if settings.agent else suite.hashes["tools"],
        policy_hash=suite.hashes["policy"],
    )
    catalogue = settings.catalogue and str(Path(settings.catalogue).absolute())
    return RunInfo(
        suite=suite.name,
        suite_path=suite.path,
        suite_hashes=suite.hashes,
        variant=settings.variant,
        name=settings.label,
        case_ids=[case.id for case in cases if only is None or case.id in only],
        repetitions=settings.repetitions or 1,
        provenance=provenance,
        settings=settings.but(suite=suite.path, catalogue=catalogue).model_dump(mode="json"),
        criteria=criteria,
    )
