"""The turns that the large judge is measured on: public runs, some with a planted fault."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from evalkit._util.hashing import digest
from evalkit.judge.transcript import Transcript, render
from evalkit.logs import read_log, read_rows
from evalkit.records import History, Turn
from evalkit.records.base import Record

HERE = Path(__file__).parent
SEED = 10
D2T_OF_EACH = 17
"""Of each of three subjects, this many texts with a marked error and this many with none."""
GOOD = {"sgd": 20, "korean": 13, "chinese": 13, "coding": 9, "nemo": 4, "webdancer": 3, "tau2": 3}
TUNING = frozenset((HERE / "tuning.txt").read_text(encoding="utf-8").splitlines())
"""The turns that the prompt was tuned on. They are never drawn."""
LONGEST = 15_000
"""Characters of transcript. Longer turns are left out, to keep the benchmark cheap to answer."""


class Item(Record):
    name: str
    group: str
    """`d2t`, `good`, `planted` or `hard`."""
    source: str
    bad: bool
    fault: str = ""
    turn: Turn


def sample(shared: Path) -> list[Item]:
    """A turn with a planted fault never also appears as a good one, so the two cannot be compared."""
    data = shared / "data"
    recipes = yaml.safe_load((HERE / "planted.yaml").read_text(encoding="utf-8"))
    items = [*_d2t(data), *_hard(shared / "conformance/hard.jsonl")]
    for source, count in GOOD.items():
        turns = good_turns(data, source)
        for name in [name for name in turns if name not in recipes][:count]:
            items.append(Item(name=name, group="good", source=source, bad=False, turn=turns[name]))
        for name, recipe in recipes.items():
            if name.startswith(f"{source}/"):
                turn = _planted(turns[name], recipe)
                items.append(
                    Item(
                        name=name, group="planted", source=source, bad=True, fault=recipe["fault"], turn=turn
                    )
                )
    return items


def good_turns(data: Path, source: str) -> dict[str, Turn]:
    """By name and in seeded order, the turns with a call and a reply in runs that are not labelled bad."""
    rows = _tau2_rows(data) if source == "tau2" else _rows(data, source)
    good_rows = [row for row in rows if not row.get("gold", {}).get("bad")]
    turns = {}
    for turn, _ in read_rows(good_rows, source):
        if source == "coding":  # one very long conversation, shown here as a log that starts late would be
            turn = turn.but(history=History(turn.history[-1:]), unobserved=["earlier messages"])
        if turn.calls and turn.reply and length(turn) <= LONGEST:
            turns[f"{source}/{turn.case_id}/{turn.index}"] = turn
    ordered = sorted(turns, key=_draw)
    if source != "coding":  # one turn of a conversation, since a later turn shows the earlier ones
        ordered = sorted({turns[name].case_id: name for name in ordered}.values(), key=_draw_again)
    return {name: turns[name] for name in ordered if name not in TUNING}


def length(turn: Turn) -> int:
    shown = Transcript(turn)
    return len(render([*shown.instructions, *shown.tools, *shown.history, *shown.turn]))


def _draw(name: str) -> str:
    return digest([SEED, name])


def _draw_again(name: str) -> str:
    return digest([SEED, "again", name])


def _rows(data: Path, source: str) -> list[dict]:
    with gzip.open(data / f"agents/{source}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def _tau2_rows(data: Path) -> list[dict]:
    """The retail runs that earned the full reward, with the policy as their system prompt."""
    with gzip.open(data / "tau2-bench/retail_gpt-4.1.json.gz") as file:
        results = json.load(file)
    policy = {"role": "system", "content": results["info"]["environment_info"]["policy"]}
    return [
        {"id": f"{run['task_id']}.{run['trial']}", "messages": [policy, *run["messages"]]}
        for run in results["simulations"]
        if run["reward_info"]["reward"] == 1
    ]


def _d2t(data: Path) -> Iterator[Item]:
    """The label is the source's own: whether its first annotator marked an error."""
    rows = [row for row in _rows(data, "d2t") if f"d2t/{row['id']}" not in TUNING]
    rows.sort(key=lambda row: _draw(row["id"]))
    for subject in ("football", "gsmarena", "openweather"):
        for bad in (True, False):
            alike = [row for row in rows if row["id"].startswith(subject) and row["gold"]["bad"] == bad]
            for turn, _ in read_rows(alike[:D2T_OF_EACH], "d2t"):
                yield Item(name=f"d2t/{turn.case_id}", group="d2t", source=subject, bad=bad, turn=turn)


def _hard(file: Path) -> Iterator[Item]:
    last_turns = {turn.case_id: turn for turn, _ in read_log(file)}
    for name, turn in last_turns.items():
        yield Item(name=f"hard/{name}", group="hard", source="hard", bad=name.startswith("bad_"), turn=turn)


def _planted(turn: Turn, recipe: dict) -> Turn:
    """The turn after the recipe's edit. `planted.yaml` describes the forms."""
    changed = turn.but(steps=[step.model_copy(deep=True) for step in turn.steps])
    if "reply" in recipe:
        changed.reply = changed.steps[-1].text = changed.reply.replace(*recipe["reply"])
    for step in changed.steps:
        step.calls = [call for call in step.calls if call.name != recipe.get("drop")]
        if "arguments" in recipe:
            step.calls = [
                call.but(raw_arguments=call.raw_arguments.replace(*recipe["arguments"]))
                for call in step.calls
            ]
        for call in step.calls:
            if "result" in recipe and call.result:
                call.result.text = call.result.text.replace(*recipe["result"])
    changed.steps = [step for step in changed.steps if step.calls or step.text]
    if render(Transcript(changed).turn) == render(Transcript(turn).turn):
        raise ValueError(f"the recipe {recipe} changes nothing")
    return changed
