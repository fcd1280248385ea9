"""The probability of each name, from the probabilities of the tokens that a model wrote or passed over."""

import math
import re
from collections import defaultdict

from evalkit.records import Json

_DECORATION = " \n\t`'\"*"


def name_probabilities(tokens: list[Json], names: list[str]) -> dict[str, float]:
    """Each name's probability. A branch that the model did not take is split among the names that it fits."""
    shares: dict[str, float] = defaultdict(float)
    written, fitting = "", names
    reach = 1.0  # the probability of what is written so far
    for token in tokens:
        others = {each["token"]: each["logprob"] for each in token.get("top_logprobs") or []}
        for text, logprob in others.items():
            if text != token["token"] and (written + text).strip(_DECORATION):
                found = _fitting(written + text, fitting)
                for name in found:
                    shares[name] += reach * math.exp(logprob) / len(found)
        written, reach = written + token["token"], reach * math.exp(token["logprob"])
        fitting = _fitting(written, fitting)
        if len(fitting) < 2:
            break
    answer = written.strip(_DECORATION).casefold()
    if answer:
        chosen = [name for name in fitting if name.casefold() == answer] or fitting
        for name in chosen:
            shares[name] += reach / len(chosen)
    return dict(shares)


def _fitting(written: str, names: list[str]) -> list[str]:
    """The names that start with what is written, or that it spells out in full before some other sign."""
    start = written.lstrip(_DECORATION).casefold()
    return [
        name
        for name in names
        if name.casefold().startswith(start)
        or (start.startswith(name.casefold()) and not re.match(r"[\w-]", start[len(name) :]))
    ]
