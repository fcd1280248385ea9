"""Pairing the calls made with the calls expected, one to one."""

from typing import NamedTuple

from evalkit.records import ExpectedCall
from evalkit.stages.assignment import assign
from evalkit.stages.labels import differences
from evalkit.stages.results import is_empty, signature
from evalkit.stages.trial import Attempt, Trial


class Pairing(NamedTuple):
    missing: list[ExpectedCall]
    extra: list[Attempt]
    in_order: bool = True


def pair(trial: Trial) -> Pairing | None:
    """Give each attempt its label, and return what is left over; None when no label speaks of calls."""
    case = trial.case
    if case.expected_tool_call:
        return _pair_first(trial, case.expected_tool_call)
    if (expected := case.expected_calls) is not None:
        return _pair_all(trial, expected)
    if case.expected_action == "stop":
        return Pairing([], _not_excused(trial, _after_empty(trial.attempts), {}))
    return None


def _misses(trial: Trial, attempt: Attempt, label: ExpectedCall) -> int:
    return len(differences(attempt.call.arguments, label, attempt.tool, trial.case.match_mode))


def _retries(attempts: list[Attempt]) -> dict[Attempt, Attempt]:
    """For each call that erred and was tried again, that retry: the same call, or else a corrected one."""
    retries: dict[Attempt, Attempt] = {}
    failures = [place for place, attempt in enumerate(attempts) if attempt.call.failed]
    for same_arguments in (True, False):
        for place in failures:
            first = attempts[place]
            candidates = (
                later
                for later in attempts[place + 1 :]
                if later.call.name == first.call.name
                and (_same(first, later) if same_arguments else later.step is not first.step)
                and later not in retries.values()
            )
            if first not in retries and (retry := next(candidates, None)):
                retries[first] = retry
    return retries


def _same(one: Attempt, other: Attempt) -> bool:
    return signature(one.call) == signature(other.call)


def _not_excused(trial: Trial, unpaired: list[Attempt], retries: dict[Attempt, Attempt]) -> list[Attempt]:
    """Leave out `may_call` tools and retries. A retried write answers to the label of its first try."""
    excused = set(retries)
    labels = {attempt: attempt.label for attempt in trial.attempts if attempt.label}
    for attempt in trial.attempts:
        retry = retries.get(attempt)
        if retry and not retry.label and attempt in labels:
            labels[retry] = labels[attempt]
            excused.add(retry)
            if trial.has_side_effects(retry.call.name):
                retry.label = labels[attempt]
    free = trial.case.may_call
    return [attempt for attempt in unpaired if attempt not in excused and attempt.call.name not in free]


def _after_empty(attempts: list[Attempt]) -> list[Attempt]:
    for place, attempt in enumerate(attempts):
        if attempt.call.result and is_empty(attempt.call.result):
            return [later for later in attempts[place:] if later.step is not attempt.step]
    return []


def _pair_first(trial: Trial, label: ExpectedCall) -> Pairing:
    case = trial.case
    candidates = []
    for attempt in trial.attempts:
        if attempt.call.name == label.name:
            candidates.append(attempt)
        if attempt.call.name not in case.may_call:
            if not candidates:
                return Pairing([label], [attempt])
            break
    if not candidates:
        return Pairing([label], [])
    if len(candidates) > 1:
        candidates.sort(key=lambda attempt: _misses(trial, attempt, label))
    candidates[0].label = label
    bound = [
        attempt
        for attempt in trial.attempts
        if not attempt.label and (case.expected_action or trial.has_side_effects(attempt.call.name))
    ]
    return Pairing([], _not_excused(trial, bound, _retries(trial.attempts)) if bound else [])


def _pair_all(trial: Trial, labels: list[ExpectedCall]) -> Pairing:
    retries = _retries(trial.attempts)
    made = [one for one in trial.attempts if one not in retries or not _same(one, retries[one])]
    costs = [
        {n: _misses(trial, one, label) for n, label in enumerate(labels) if label.name == one.call.name}
        for one in made
    ]
    holders = _best_pairs(costs, sorted(range(len(made)), key=lambda place: made[place] in retries))
    in_order = True
    if trial.case.order == "in_order" and len(holders) == len(labels):
        wrong, ordered = _best_ordered_pairs(costs, len(labels))
        in_order = wrong <= sum(costs[place][n] > 0 for n, place in holders.items())
        holders = dict(enumerate(ordered)) if in_order else holders
    for n, place in holders.items():
        made[place].label = labels[n]
    missing = [label for n, label in enumerate(labels) if n not in holders]
    return Pairing(missing, _not_excused(trial, [one for one in made if not one.label], retries), in_order)


def _best_pairs(costs: list[dict[int, int]], preferred: list[int]) -> dict[int, int]:
    """The call for each label: as many full matches as there can be, then the nearest of the same name."""
    fits = [[n for n, cost in costs[place].items() if cost == 0] for place in preferred]
    holders = {n: preferred[taker] for n, taker in assign(fits).items()}
    taken = set(holders.values())
    rest = [(cost, rank, n) for rank, place in enumerate(preferred) for n, cost in costs[place].items()]
    for _, rank, n in sorted(rest):
        if n not in holders and preferred[rank] not in taken:
            holders[n] = preferred[rank]
            taken.add(preferred[rank])
    return holders


def _best_ordered_pairs(costs: list[dict[int, int]], count: int) -> tuple[float, tuple[int, ...]]:
    """The pairing in the labels' order with the fewest mismatched calls, and their number."""
    best: list[tuple[float, tuple[int, ...]]] = [(0, ()), *[(float("inf"), ())] * count]
    for place, row in enumerate(costs):
        for n in reversed(row):
            wrong, places = best[n]
            best[n + 1] = min(best[n + 1], (wrong + (row[n] > 0), (*places, place)))
    return best[count]
