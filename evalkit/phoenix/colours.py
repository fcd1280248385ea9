"""Annotation configs. They tell Phoenix which way is better, so that it colours the scores."""

from evalkit.phoenix.api import Api
from evalkit.phoenix.marks import STAGE_NAMES
from evalkit.records import Json

REVIEW = "review"
"""The annotation in which people give their own verdict on a turn."""


def _choice(description: str, good: str, bad: str, *neither: str) -> Json:
    values = [
        {"label": good, "score": 1},
        {"label": bad, "score": 0},
        *({"label": label} for label in neither),
    ]
    return {"type": "CATEGORICAL", "description": description, "values": values}


def _share(description: str) -> Json:
    return {"type": "CONTINUOUS", "description": description, "lower_bound": 0, "upper_bound": 1}


_CONFIGS = {
    **{
        name: _choice(f"The {stage} stage", "pass", "fail", "skip", "error")
        for stage, name in STAGE_NAMES.items()
    },
    "passed": _share("No stage failed"),
    "first_tool": _choice("The first tool called was the expected one", "pass", "fail"),
    "judge": _choice("The majority of the judge's three votes", "correct", "incorrect", "undecided"),
    "judge_vote": _choice("One of the judge's votes", "correct", "incorrect", "invalid"),
    "confidence": _share("The router's confidence in its pick"),
    REVIEW: _choice("Your own verdict on the turn, for `evalkit audit`", "correct", "incorrect"),
}


async def add_colours(api: Api, project_id: str) -> None:
    """Attaches the configs that the project lacks. One that exists under the same name is kept as it is."""
    path = f"/v1/projects/{project_id}/annotation_configs"
    attached = {row["name"] async for row in api.pages(path)}
    for name, config in _CONFIGS.items():
        if name not in attached and not await api.call("PUT", f"{path}/{name}", allow=404):
            body = {"name": name, "optimization_direction": "MAXIMIZE", **config}
            await api.call("POST", "/v1/annotation_configs", body, allow=409)
            await api.call("PUT", f"{path}/{name}")
