"""A study file names the suite, the arms and the pass criteria, so that they are fixed before the run."""

from pathlib import Path

from pydantic import Field

from evalkit._util.text import hint
from evalkit.records import Json, Record
from evalkit.records.criteria import Criteria
from evalkit.runs.settings import Settings
from evalkit.suites.files import Report, read_file, validate


class Study(Record):
    description: str = ""
    settings: Settings = Settings()
    """What the arms share."""
    arms: list[Settings] = Field(min_length=1)
    criteria: Criteria = Criteria()


def read_study(file: Path, changes: Json) -> tuple[list[Settings], Criteria]:
    """Each arm's settings. `changes`, from flags, outrank the shared settings but not an arm's own."""
    report = Report()
    node = read_file(file, report)
    study = node and validate(Study, node, report)
    report.finish()
    assert node and study
    shared = study.settings.but(**_given(study.settings, file) | changes)
    arms = [shared.but(**_given(arm, file)) for arm in study.arms]
    labels = [arm.label for arm in arms]
    for place, criterion in enumerate(study.criteria.require):
        for field in ("arm", "no_worse_than", "better_than"):
            if (name := getattr(criterion, field)) and name not in labels:
                report.error(
                    node.at("criteria", "require", place, field),
                    f"no arm is named {name!r}{hint(name, labels)}",
                )
    report.finish()
    return arms, study.criteria


def _given(settings: Settings, file: Path) -> Json:
    """The settings that the file spells out. A path in it is read from the file's folder."""
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    for name in ("suite", "catalogue"):
        if given.get(name) and (beside := file.parent / given[name]).exists():
            given[name] = str(beside)
    return given
