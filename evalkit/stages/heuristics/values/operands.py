"""The values in play in a conversation, from the nearest to the reply to the farthest."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from math import isfinite
from typing import Any

from evalkit.stages.heuristics.adapter import Trial
from evalkit.stages.heuristics.values.amounts import CENTS_KEY, QUANTITY_KEY, Amount, is_ordinal
from evalkit.stages.heuristics.values.arithmetic import follows
from evalkit.stages.heuristics.values.derived import is_derived
from evalkit.stages.heuristics.values.scan import Values
from evalkit.stages.heuristics.values.sources import spoken_texts
from evalkit.stages.heuristics.values.tables import with_records
from evalkit.stages.heuristics.wording import cues_for
from evalkit.stages.matchers import is_number
from evalkit.stages.results import parsed, result_text, walk

_RATE_KEY = re.compile(r"rate|tax|vat|discount|percent|pct", re.I)
_PERCENT = re.compile(r"(\d{1,3}(?:\.\d{1,4})?) ?(?:%|percent)")
_LIST_ITEM = re.compile(r"^[ \t]*(?:[-*•|]|\d+[.)])", re.M)
MAX_QUANTITY = 1000
MAX_COLUMNS = 8
MAX_TOTALS = 200
MAX_RATES = 6
SHORT_RESULT = 20_000
RECENT = 4
"""How many of the latest messages may state a quantity."""


class Operands:
    def __init__(self, trial: Trial, reply: Values, scan: Callable[[str], Values]) -> None:
        self.trial, self.reply, self.scan = trial, reply, scan
        self.spoken = spoken_texts(trial.turn)
        calls = [call for call in trial.recent_calls if not call.failed]
        self.results = [result_text(call) for call in reversed(calls)]
        self.fields = [list(walk(with_records(parsed(text)))) for text in self.results]

    def give(self, amount: Amount, shown: list[Amount]) -> bool:
        """Whether the amount follows from the reply's supported amounts and the conversation's values."""
        value = amount.readings[0]
        quantities = self.quantities - {value}
        if round(value, 2) in self.totals and len(self.totals) <= MAX_TOTALS:
            return True
        beside = self._beside(amount, shown)
        rates = self.rates | {one.readings[0] / 100 for one in beside[:MAX_RATES] if self._is_percent(one)}
        if follows(
            value,
            [[one.readings[0] for one in beside if one.money == amount.money]],
            self._counts(beside),
            rates,
        ):
            return True
        return follows(value, self._pools(amount.money, shown), quantities, rates)

    def derive(self, amount: Amount, shown: list[Amount], exact: bool) -> bool:
        return is_derived(amount, self._small_pools(amount, shown), self._is_percent(amount), exact)

    def _is_percent(self, amount: Amount) -> bool:
        return _PERCENT.match(self.reply.text, amount.start) is not None

    def _small_pools(self, amount: Amount, shown: list[Amount]) -> Iterator[list[float]]:
        """The last value shown with the one before or the largest, all shown, a field's, a result's."""
        plain = [one for one in shown if not self._is_percent(one)]
        near = [one.readings[0] for one in plain]
        before = [one.readings[0] for one in plain if one.start < amount.start]
        yield from (before[-2:], [*before[-1:], max(near, default=0)], near)
        asked = [one.readings[0] for one in self.scan(self.spoken[0]).amounts]
        for text, fields in zip(self.results[:8], self.fields, strict=False):
            if len(text) > SHORT_RESULT:
                continue
            numbers = [(key, abs(value)) for key, value in fields if _is_amount(value)]
            for name in list(dict(numbers))[:MAX_COLUMNS]:
                yield [value for key, value in numbers if key == name]
            returned = [value for _, value in numbers] or [one.readings[0] for one in self.scan(text).amounts]
            yield [*returned, *asked]
            yield [*returned, *asked, *near]

    def _beside(self, amount: Amount, shown: list[Amount]) -> list[Amount]:
        """The supported amounts on its own line, where a reply shows its working."""
        text = self.reply.text
        start, end = text.rfind("\n", 0, amount.start), text.find("\n", amount.start) % (len(text) + 1)
        return [one for one in shown if start < one.start < end]

    @staticmethod
    def _counts(amounts: list[Amount]) -> set[float]:
        return {one.readings[0] for one in amounts if not one.money and 0 < one.readings[0] <= MAX_QUANTITY}

    @cached_property
    def columns(self) -> list[list[float]]:
        """The numbers of the records that the reply names by their id, field by field."""
        named = {identifier for identifier, _ in self.reply.identifiers}
        columns: dict[str, dict[tuple[str, float], float]] = defaultdict(dict)
        for _, record in (field for fields in self.fields for field in fields) if named else ():
            cells = record.values() if isinstance(record, dict) else ()
            if name := next((cell for cell in cells if isinstance(cell, str) and cell in named), None):
                for path, cell in _numbers(record):
                    columns[path][name, cell] = cell
        return [list(cells.values()) for path, cells in columns.items() if not QUANTITY_KEY.search(path)]

    def _pools(self, money: bool, shown: list[Amount]) -> Iterator[list[float]]:
        def of_its_kind(amounts: list[Amount]) -> list[float]:
            return [one.readings[0] for one in amounts if one.money == money]

        yield (near := of_its_kind(shown))
        yield from self.columns[:MAX_COLUMNS]
        if money:
            cells = (field for fields in self.fields for field in fields)
            yield [value / 100 for key, value in cells if _is_amount(value) and CENTS_KEY.search(key)]
        said = set(near)
        for count, text in enumerate(self.spoken, 1):
            before = len(said)
            said.update(of_its_kind(self.scan(text).amounts))
            if len(said) > before and (count <= RECENT or len(said) < 40):
                yield list(said)
        near = list({*near, *of_its_kind(self.scan(self.spoken[0]).amounts)})
        returned: set[float] = set()
        for text in self.results[:8]:
            amounts = self.scan(text).priced if money else self.scan(text).amounts
            latest = [one.readings[0] for one in amounts]
            yield latest
            returned.update(latest)
            yield list(returned.union(near))
        yield [*returned.union(near, of_its_kind(self.scan(self.trial.turn.setup.system_prompt).amounts))]

    @cached_property
    def quantities(self) -> set[float]:
        """Counts that someone stated, in digits or in words, and those in fields such as `quantity`."""
        found: set[float] = set()
        cues = cues_for(self.trial.turn.setup.language)
        for text in (self.reply.text, *self.spoken[:RECENT]):
            values = self.scan(text)
            found.update(
                one.readings[0]
                for one in values.amounts
                if not one.money and not is_ordinal(one, values.text)
            )
            found.update(cues.numbers_in(text) if cues else ())
        found.update(cues.periods_in(f"{self.spoken[0]} {self.reply.text}") if cues else ())
        for fields in self.fields:
            found.update(value for key, value in fields if _is_amount(value) and QUANTITY_KEY.search(key))
        return {quantity for quantity in found if 0 < quantity <= MAX_QUANTITY and quantity != 1}

    @cached_property
    def rates(self) -> set[float]:
        texts = (*self.spoken[:RECENT], *self.results, self.trial.turn.setup.system_prompt)
        found = {
            float(percent) / 100
            for text in texts
            if "%" in text or "percent" in text
            for percent in _PERCENT.findall(text)
        }
        for key, value in (field for fields in self.fields for field in fields):
            if _is_amount(value) and 0 < value < 100 and _RATE_KEY.search(key):
                found.update({value} if value < 1 else {value, value / 100})
        return found if len(found) <= MAX_RATES else set()

    @cached_property
    def totals(self) -> set[float]:
        """The sums of each column of each list in the results, also weighted by the rows' quantities."""
        totals: dict[object, float] = defaultdict(float)
        for key, rows in (field for fields in self.fields for field in fields):
            for row in rows if isinstance(rows, list) else ():
                cells = row if isinstance(row, dict) else {key: row}
                numbers = {name: cell for name, cell in cells.items() if _is_amount(cell)}
                quantity = next((cell for name, cell in numbers.items() if QUANTITY_KEY.search(name)), 1)
                for name, cell in numbers.items():
                    totals[id(rows), name] += cell
                    totals[id(rows), name, "weighted"] += cell * quantity
        return {round(abs(total), 2) for total in totals.values()}

    def could_count(self, number: float) -> bool:
        """Whether the number may count some of a list's members, the calls, or the reply's own items."""
        lengths = [len(self.results), len(_LIST_ITEM.findall(self.reply.text)), len(self.reply.identifiers)]
        for text, fields in zip(self.results, self.fields, strict=True):
            sizes = [len(value) for _, value in fields if _is_collection(value)]
            totals = [value for key, value in fields if _is_amount(value) and key.startswith("total")]
            if number in sizes or any(total - number in sizes for total in totals[:4]):  # "the other 12"
                return True
            lengths += [*sizes, text.count("\n") + 1 if len(fields) == 1 else 0]
        return number <= min(max(lengths), 20)


def _numbers(record: dict[str, Any]) -> Iterator[tuple[str, float]]:
    """A record's numbers and those one level down, by path."""
    for key, value in record.items():
        cells = value.items() if isinstance(value, dict) else [("", value)]
        yield from ((f"{key}.{name}", cell) for name, cell in cells if _is_amount(cell))


def _is_amount(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e15 and isfinite(value)


def _is_collection(value: Any) -> bool:
    return isinstance(value, list) or (
        isinstance(value, dict) and all(isinstance(one, dict) for one in value.values())
    )
