"""Which arms an experiment has: those that a study file names, or every combination of some choices.

A study also holds pass criteria, so that they are fixed before the run.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from evalkit._util.text import hint
from evalkit.records import Json, Record
from evalkit.records.criteria import Criteria
from evalkit.runs.settings import Settings, checked_settings
from evalkit.suites.files import Problems, read_file, validate


class Study(Record):
    description: str = ""
    settings: Settings = Settings()
    """What the arms share."""
    arms: list[Settings] = Field(min_length=1)
    criteria: Criteria = Criteria()


def read_study(file: Path, changes: Json) -> tuple[list[Settings], Criteria]:
    """Each arm's settings. `changes`, from flags, outrank the shared settings but not an arm's own."""
    problems = Problems()
    node = read_file(file, problems)
    study = node and validate(Study, node, problems)
    problems.finish()
    assert node and study
    shared = _overlaid(_overlaid(Settings(), _given(study.settings, file)), changes)
    arms = [_overlaid(shared, _given(arm, file)) for arm in study.arms]
    labels = [arm.label for arm in arms]
    for position, criterion in enumerate(study.criteria.require):
        for field in ("arm", "no_worse_than", "better_than"):
            name = getattr(criterion, field)
            if name and name not in labels:
                problems.error(
                    node.at("criteria", "require", position, field),
                    f"no arm is named {name!r}{hint(name, labels)}",
                )
    problems.finish()
    return arms, study.criteria


def combinations(
    shared: Settings,
    variants: Sequence[str],
    profiles: Sequence[str] | None = None,
    tool_counts: Sequence[int] | None = None,
) -> list[Settings]:
    """One arm for each variant, profile and number of tools, named after what sets it apart.

    Several numbers of tools run both with and without the shortlist.
    """
    routings = [shared.routing]
    if tool_counts and len(tool_counts) > 1 and shared.routing.shortlist:
        routings.insert(0, shared.routing.but(shortlist=None, top_k=None, widen=False))
    choices: list[Sequence[Any]] = [
        variants,
        profiles or [shared.profile],
        tool_counts or [shared.tool_count],
        routings,
    ]
    arms = []
    for variant, profile, tool_count, routing in product(*choices):
        words = variant, profile, f"{tool_count}-tools", routing.shortlist
        differing = [word for word, options in zip(words, choices, strict=True) if len(options) > 1]
        name = "-".join(str(word) for word in (shared.name, *differing) if word)
        own = {"variant": variant, "profile": profile, "tool_count": tool_count, "routing": routing}
        arms.append(checked_settings(dict(shared) | own | {"name": name or None}))
    return arms


def _overlaid(settings: Settings, changes: Json) -> Settings:
    """Levels add up, check by check. Any other setting is replaced."""
    scoring = settings.scoring | changes.get("scoring", {})
    return settings.but(**changes | {"scoring": scoring})


def _given(settings: Settings, file: Path) -> Json:
    """The settings that the file spells out. A path in it is read from the file's folder."""
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    for name in ("suite", "catalogue"):
        if given.get(name) and (file.parent / given[name]).exists():
            given[name] = str(file.parent / given[name])
    return given
