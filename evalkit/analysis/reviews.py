"""Reading people's annotations as pass or fail."""

from collections.abc import Iterable
from typing import Protocol

LABELS = {
    **dict.fromkeys(("correct", "pass", "passed", "good", "positive", "thumbs_up", "👍"), True),
    **dict.fromkeys(("incorrect", "fail", "failed", "bad", "negative", "thumbs_down", "👎", "wrong"), False),
}


class Annotation(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str | None: ...
    @property
    def score(self) -> float | None: ...


def people_pass(annotations: Iterable[Annotation], name: str | None = None) -> bool | None:
    """The majority of those that can be read; None when there are none, or they tie.

    A bare score is read only from the annotation that the user names, since 1 may as well mean `toxic`.
    """
    balance = 0
    for annotation in annotations:
        if name in (None, annotation.name):
            said = LABELS.get((annotation.label or "").strip().lower())
            if said is None and name and annotation.score is not None and 0 <= annotation.score <= 1:
                said = annotation.score >= 0.5
            balance += 0 if said is None else 1 if said else -1
    return balance > 0 if balance else None
