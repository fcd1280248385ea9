"""Pairing the calls made with the calls expected, one to one."""

from collections import defaultdict
from typing import NamedTuple

from evalkit._util.matching import maximum_matching
from evalkit.records import ExpectedCall
from evalkit.stages.context import CheckContext, CheckedCall, per_turn
from evalkit.stages.labels import differences
from evalkit.stages.results import is_empty, signature

LabelByCall = dict[int, ExpectedCall]
"""By the position of a call, the label that it answers to."""
Retries = dict[int, CheckedCall]
"""By the position of a call that erred, the call that tried it again."""
Costs = list[dict[int, int]]
"""For each call, by the number of each label of the same tool, how many of its arguments miss."""


class Pairing(NamedTuple):
    labels: LabelByCall
    missing: list[ExpectedCall]
    extra: list[CheckedCall]
    in_order: bool = True


@per_turn
def pairing(context: CheckContext) -> Pairing | None:
    """None when no label speaks of calls."""
    case = context.case
    if case.expected_tool_call:
        return _pair_first(context, case.expected_tool_call)
    expected = case.expected_calls
    if expected is not None:
        return _pair_all(context, expected)
    if case.expected_action == "stop":
        late = _after_empty_result(context.checked_calls)
        return Pairing({}, [], [checked for checked in late if checked.call.name not in case.may_call])
    return None


def labels_of(context: CheckContext) -> LabelByCall:
    paired = pairing(context)
    return paired.labels if paired else {}


def misses(context: CheckContext, checked: CheckedCall, label: ExpectedCall) -> dict[str, str]:
    """How the call's arguments differ from the label."""
    return differences(checked.call.arguments, label, checked.tool, context.case.match_mode, context.matchers)


def _pair_first(context: CheckContext, label: ExpectedCall) -> Pairing:
    """`expected_tool_call` speaks of the first call that is not in `may_call`. Later reads are free."""
    case = context.case
    candidates = []
    for checked in context.checked_calls:
        if checked.call.name == label.name:
            candidates.append(checked)
        if checked.call.name not in case.may_call:
            if not candidates:
                return Pairing({}, [label], [checked])
            break
    if not candidates:
        return Pairing({}, [label], [])
    if len(candidates) > 1:
        candidates.sort(key=lambda checked: len(misses(context, checked, label)))
    labels = {candidates[0].position: label}
    not_free = [
        checked
        for checked in context.checked_calls
        if checked.position not in labels
        and (case.expected_action or context.has_side_effects(checked.call.name))
    ]
    if not not_free:
        return Pairing(labels, [], [])
    return _with_retries(context, Pairing(labels, [], not_free), _retries(context.checked_calls))


def _pair_all(context: CheckContext, expected: list[ExpectedCall]) -> Pairing:
    retries = _retries(context.checked_calls)
    # A call that was repeated as it was counts once, as its repetition.
    made = [
        checked
        for checked in context.checked_calls
        if checked.position not in retries or not _same_call(checked, retries[checked.position])
    ]
    costs = [
        {
            n: len(misses(context, checked, label))
            for n, label in enumerate(expected)
            if label.name == checked.call.name
        }
        for checked in made
    ]
    retried_last = sorted(range(len(made)), key=lambda index: made[index].position in retries)
    call_of = _best_pairs(costs, retried_last)
    in_order = True
    if context.case.order == "in_order" and len(call_of) == len(expected):
        wrong_in_order, ordered = _best_ordered_pairs(costs, len(expected))
        wrong_in_any_order = sum(costs[index][n] > 0 for n, index in call_of.items())
        in_order = wrong_in_order <= wrong_in_any_order
        if in_order:
            call_of = dict(enumerate(ordered))
    labels = {made[index].position: expected[n] for n, index in call_of.items()}
    missing = [label for n, label in enumerate(expected) if n not in call_of]
    unpaired = [checked for checked in made if checked.position not in labels]
    return _with_retries(context, Pairing(labels, missing, unpaired, in_order), retries)


def _retries(calls: list[CheckedCall]) -> Retries:
    """A retry is the same call again, or else a corrected call of the same tool in a later step."""
    failures = [checked for checked in calls if checked.call.failed]
    if not failures:
        return {}
    by_tool = defaultdict(list)
    for checked in calls:
        by_tool[checked.call.name].append(checked)
    retries: Retries = {}
    taken: set[int] = set()
    for is_retry in (_same_call, _in_later_step):
        for failure in failures:
            if failure.position in retries:
                continue
            for later in by_tool[failure.call.name]:
                if (
                    later.position > failure.position
                    and later.position not in taken
                    and is_retry(failure, later)
                ):
                    retries[failure.position] = later
                    taken.add(later.position)
                    break
    return retries


def _same_call(first: CheckedCall, later: CheckedCall) -> bool:
    return signature(first.call) == signature(later.call)


def _in_later_step(first: CheckedCall, later: CheckedCall) -> bool:
    return later.step is not first.step


def _with_retries(context: CheckContext, paired: Pairing, retries: Retries) -> Pairing:
    """Retries and `may_call` tools are not extra. A retried write answers to the label of its first try."""
    labels = dict(paired.labels)
    inherited = dict(labels)
    excused = set(retries)
    for position, retry in sorted(retries.items()):
        if position in inherited and retry.position not in labels:
            inherited[retry.position] = inherited[position]
            excused.add(retry.position)
            if context.has_side_effects(retry.call.name):
                labels[retry.position] = inherited[position]
    extra = [
        checked
        for checked in paired.extra
        if checked.position not in excused and checked.call.name not in context.case.may_call
    ]
    return paired._replace(labels=labels, extra=extra)


def _after_empty_result(calls: list[CheckedCall]) -> list[CheckedCall]:
    for index, checked in enumerate(calls):
        if checked.call.result and is_empty(checked.call.result):
            return [later for later in calls[index:] if later.step is not checked.step]
    return []


def _best_pairs(costs: Costs, preferred: list[int]) -> dict[int, int]:
    """The call for each label: as many full matches as there can be, then the nearest of the same tool."""
    full_matches = [[n for n, cost in costs[index].items() if cost == 0] for index in preferred]
    call_of = {n: preferred[rank] for n, rank in maximum_matching(full_matches).items()}
    taken = set(call_of.values())
    candidates = [(cost, rank, n) for rank, index in enumerate(preferred) for n, cost in costs[index].items()]
    for _, rank, n in sorted(candidates):
        if n not in call_of and preferred[rank] not in taken:
            call_of[n] = preferred[rank]
            taken.add(preferred[rank])
    return call_of


def _best_ordered_pairs(costs: Costs, count: int) -> tuple[float, tuple[int, ...]]:
    """The fewest mismatched calls of any pairing in the labels' order, and that pairing."""
    # best[n] is the answer for the first n labels, over the calls seen so far.
    best: list[tuple[float, tuple[int, ...]]] = [(float("inf"), ())] * (count + 1)
    best[0] = (0, ())
    for index, row in enumerate(costs):
        for n in reversed(row):
            wrong, chosen = best[n]
            best[n + 1] = min(best[n + 1], (wrong + (row[n] > 0), (*chosen, index)))
    return best[count]
